//! Between grey and colour.

use super::{Level, Shape};

/// The shares of red, green and blue in luma.
pub(crate) const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

/// BT.601 luma of the stored values of a grey or colour pixel.
#[inline(always)]
pub(crate) fn luma<T: Level>(pixel: &[T]) -> T {
    match *pixel {
        [red, green, blue, ..] => {
            T::nearest(LUMA[0] * red.value() + LUMA[1] * green.value() + LUMA[2] * blue.value())
        }
        _ => pixel[0],
    }
}

/// The pixels as grey (`colours` is 1) or as RGB (3), without alpha.
pub(crate) fn to_colours<T: Level>(shape: Shape, levels: &[T], colours: usize) -> Vec<T> {
    let pixels = levels.chunks_exact(shape.channels);
    match (colours, shape.has_colour()) {
        // With a known step this vectorises.
        (1, _) if shape.channels == 3 => {
            levels.as_chunks::<3>().0.iter().map(|pixel| luma(pixel)).collect()
        }
        (1, _) => pixels.map(luma).collect(),
        (_, true) => pixels.flat_map(|pixel| [pixel[0], pixel[1], pixel[2]]).collect(),
        (_, false) => pixels.flat_map(|pixel| [pixel[0]; 3]).collect(),
    }
}
