//! Seeded pictures for the tests.

use couplet::{Shape, Stack};
use fastrand::Rng;

pub fn noise(shape: Shape, count: usize, seed: u64) -> Stack {
    let mut levels = vec![0; count * shape.len()];
    Rng::with_seed(seed).fill(&mut levels);
    Stack::new(shape, levels).unwrap()
}

/// Pictures that are aligned as faces are: the same sharp spots at random strengths, on a random
/// slope, with a little noise. A model can learn them, and interpolation cannot.
pub fn faces(shape: Shape, count: usize, seed: u64) -> Stack {
    let (mut layout, mut random) = (Rng::with_seed(99), Rng::with_seed(seed));
    let spots: Vec<[f32; 3]> =
        (0..12).map(|_| [layout.f32(), layout.f32(), 0.05 + 0.2 * layout.f32()]).collect();
    let mut levels = Vec::new();
    for _ in 0..count {
        let strengths: Vec<f32> = (0..spots.len() + 3).map(|_| random.f32() - 0.5).collect();
        for level in 0..shape.len() {
            let (x, y) = (level / shape.channels % shape.width, level / shape.row_len());
            let (x, y) = (x as f32 / shape.width as f32, y as f32 / shape.height as f32);
            let inside = spots
                .iter()
                .zip(&strengths[3..])
                .filter(|([left, top, size], _)| (x - left).hypot(y - top) < *size);
            let value = 0.3
                * (strengths[0]
                    + strengths[1] * x
                    + strengths[2] * y
                    + inside.map(|(_, strength)| strength).sum::<f32>());
            levels.push(
                (128.0 + 255.0 * value + 12.0 * (random.f32() - 0.5)) as u8
                    / (1 + (level % shape.channels) as u8),
            );
        }
    }
    Stack::new(shape, levels).unwrap()
}

/// The largest difference between two pictures, in levels.
pub fn largest_difference(a: &[u8], b: &[u8]) -> u8 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| a.abs_diff(*b)).max().unwrap()
}
