//! The colour of pixels that cannot be seen.

use std::borrow::Cow;

use super::{Level, Shape};

/// Editors blank wholly transparent pixels to one colour, which resampling would draw into the
/// visible edge as a fringe. This gives them the colour of the nearest visible pixel. Pixels that
/// still hold a picture are left alone.
pub(crate) fn without_matte<T: Level>(shape: Shape, levels: &[T]) -> Cow<'_, [T]> {
    let mut levels = Cow::Borrowed(levels);
    let is_hidden = |pixel: &[T]| pixel[shape.channels - 1].value() == 0.0;
    for start in (0..levels.len()).step_by(shape.len()).take_while(|_| shape.has_alpha()) {
        let pixels = || levels[start..][..shape.len()].chunks_exact(shape.channels);
        let mut hidden = pixels().filter(|pixel| is_hidden(pixel)).peekable();
        if hidden
            .next()
            .is_some_and(|first| hidden.peek().is_some() && hidden.all(|other| other == first))
        {
            let blank = pixels().map(is_hidden).collect();
            spread(shape, blank, &mut levels.to_mut()[start..][..shape.len()]);
        }
    }
    levels
}

/// Fills the blank pixels ring by ring, from the others.
fn spread<T: Level>(Shape { width, channels, .. }: Shape, mut blank: Vec<bool>, levels: &mut [T]) {
    let area = blank.len();
    let neighbours = |pixel: usize| {
        let (x, sides) = (
            pixel % width,
            [pixel.wrapping_sub(1), pixel + 1, pixel.wrapping_sub(width), pixel + width],
        );
        let inside = [x > 0, x + 1 < width, pixel >= width, pixel + width < area];
        sides.into_iter().zip(inside).filter_map(|(side, inside)| inside.then_some(side))
    };
    let is_edge = |&pixel: &usize| !blank[pixel] && neighbours(pixel).any(|side| blank[side]);
    let mut ring: Vec<_> = (0..area).filter(is_edge).collect();
    while !ring.is_empty() {
        for pixel in std::mem::take(&mut ring) {
            for side in neighbours(pixel).filter(|&side| std::mem::take(&mut blank[side])) {
                levels.copy_within(pixel * channels..(pixel + 1) * channels - 1, side * channels);
                ring.push(side);
            }
        }
    }
}
