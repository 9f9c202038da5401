//! From a sharp picture to a small one, in the ways in which that really happens.

use std::f64::consts::PI;

use fastrand::Rng;

use crate::Result;
use crate::methods::shrinking::{Shrinking, rounded};
use crate::picture::{Depth, Filter, Format, Layout, Metadata, Shape, Taps, decode, encode};

/// One of the other ways to shrink, at random.
pub(super) fn other_shrinking(small: Shape, scale: usize, random: &mut Rng) -> Shrinking {
    let sinc = |t: f64| if t == 0.0 { 1.0 } else { (PI * t).sin() / (PI * t) };
    let (wide, sigma) = (scale as f64, 0.35 + 0.3 * random.f64());
    let (area, tent) =
        (|t: f64| f64::from(t > -0.5 && t <= 0.5), |t: f64| (1.0 - t.abs()).max(0.0));
    // A kernel, its radius, and the pixels in a unit of it. One of width 1 aliases.
    let (kernel, radius, width): (&dyn Fn(f64) -> f64, _, _) = match random.usize(..12) {
        0 | 1 => (&|t| if t.abs() < 3.0 { sinc(t) * sinc(t / 3.0) } else { 0.0 }, 3.0, wide),
        2 | 3 => (&area, 0.5, wide),
        4 => (&tent, 1.0, wide),
        5 => (&|t| (-0.5 * (t / sigma).powi(2)).exp(), 2.0, wide),
        6..=8 => (&|t| Filter::Bicubic.weight(t), 2.0, 1.0),
        9 | 10 => (&tent, 1.0, 1.0),
        _ => (&area, 0.5, 1.0),
    };
    small.size().map(|side| Taps::of_kernel(kernel, radius, width, [side * scale, side]))
}

/// Perhaps adds noise, and perhaps saves the picture as a JPEG.
pub(super) fn spoil(mut values: Vec<f32>, shape: Shape, random: &mut Rng) -> Result<Vec<u8>> {
    if random.f32() < 0.35 {
        // The sum of three even draws is near enough to a Gaussian, with a deviation of a half.
        let sigma = 1.0 + 8.0 * random.f32();
        for value in &mut values {
            *value += 2.0 * sigma * (random.f32() + random.f32() + random.f32() - 1.5);
        }
    }
    let levels = rounded(&values);
    if random.f32() >= 0.35 {
        return Ok(levels);
    }
    let (layout, mut file) = (Layout { shape, depth: Depth::U8 }, std::io::Cursor::new(Vec::new()));
    encode(layout, &levels, Metadata::default(), Format::Jpeg, random.u8(50..=95), &mut file)?;
    Ok(decode(file.get_ref(), &|_| Ok(()))?.0.bytes)
}
