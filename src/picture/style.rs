//! The two styles of Lin and Tang's paper, which gives their names and no recipe.

use rayon::prelude::*;

use super::{Level, Shape, Stack, check_range, luma};
use crate::Result;

/// The tones that each colour of a poster has.
const TONES: f32 = 5.0;

/// A pixel gets ink as it goes from the first to the second of these below its surroundings.
const INK: [f32; 2] = [0.015, 0.045];

/// The order in which the pixels of a halftone turn white: a screen at 45 degrees.
const SCREEN: [[u8; 4]; 4] = [[7, 6, 0, 1], [4, 5, 3, 2], [0, 1, 7, 6], [3, 2, 4, 5]];

/// A filter that makes the other side of training pairs. It keeps size, channels and alpha.
///
/// ```
/// use couplet::{Shape, Stack, Style};
///
/// let dots = Style::Halftone.render(&Stack::new(Shape::grey(4, 1), vec![0.5; 4])?)?;
/// assert_eq!(dots.levels(), [0.0, 0.0, 1.0, 1.0]);
/// # Ok::<(), couplet::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Style {
    /// Five tones of each colour, with black ink on the dark side of edges.
    PosterEdge,
    /// Dots that keep the mean tone.
    Halftone,
}

impl Style {
    /// The name that `couplet render` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::PosterEdge => "poster-edge",
            Self::Halftone => "halftone",
        }
    }

    /// Each picture in this style.
    pub fn render<T: Level>(self, pictures: &Stack<T>) -> Result<Stack<T>> {
        check_range(pictures.levels())?;
        let mut results = pictures.clone();
        for picture in results.levels_mut().chunks_exact_mut(pictures.shape().len()) {
            self.render_in_place(pictures.shape(), picture);
        }
        Ok(results)
    }

    pub(crate) fn render_in_place<T: Level>(self, shape: Shape, picture: &mut [T]) {
        let pixels = picture.chunks_exact(shape.channels);
        let greys: Vec<T> =
            if self == Self::PosterEdge { pixels.map(luma).collect() } else { Vec::new() };
        let rows = picture.par_chunks_mut(shape.row_len()).with_min_len(64).enumerate();
        rows.for_each(|(y, row)| {
            let inks = if self == Self::PosterEdge { inks(shape, &greys, y) } else { Vec::new() };
            for (x, pixel) in row.chunks_exact_mut(shape.channels).enumerate() {
                for level in &mut pixel[..shape.colours()] {
                    let value = level.value() / T::WHITE;
                    let value = match self {
                        Self::PosterEdge => {
                            f32::from((value * (TONES - 1.0) + 0.5) as u8) / (TONES - 1.0)
                                * (1.0 - inks[x])
                        }
                        Self::Halftone => 8.0 * value - f32::from(SCREEN[y % 4][x % 4]),
                    };
                    *level = T::nearest(value * T::WHITE);
                }
            }
        });
    }
}

/// The ink on each pixel of a row: by how much its 3x3 binomial blur is darker than its 5x5 mean.
fn inks<T: Level>(Shape { width, height, .. }: Shape, greys: &[T], y: usize) -> Vec<f32> {
    let [a, b, c, d, e] =
        std::array::from_fn(|row| &greys[((y + row).clamp(2, height + 1) - 2) * width..][..width]);
    let columns = (0..width + 4).map(|x| {
        let [a, b, c, d, e] =
            [a, b, c, d, e].map(|row| row[x.clamp(2, width + 1) - 2].value() / T::WHITE);
        [(a + b + c + d + e) / 25.0, (b + 2.0 * c + d) / 16.0]
    });
    let ink = |[a, b, c, d, e]: &[[f32; 2]; 5]| {
        let darkness = a[0] + b[0] + c[0] + d[0] + e[0] - (b[1] + 2.0 * c[1] + d[1]);
        ((darkness - INK[0]) / (INK[1] - INK[0])).clamp(0.0, 1.0)
    };
    columns.collect::<Vec<_>>().array_windows().map(ink).collect()
}
