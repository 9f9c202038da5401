//! Training pictures on a back end, and the limits on what is learned from them.

use rayon::prelude::*;

use crate::backend::Backend;
use crate::error::{Result, ensure};
use crate::model::MAX_BYTES;
use crate::picture::{Level, Shape, Stack};
use crate::stage::{Grid, Matrices, Tensor};

/// Whole pictures, less their mean, as the samples of one patch.
pub(super) struct Centred<B: Backend> {
    pub shape: Shape,
    pub mean: Tensor,
    pub samples: B::Samples,
}

impl<B: Backend> Centred<B> {
    pub fn new(backend: &B, pictures: &Stack) -> Result<Self> {
        let (shape, mean) = (pictures.shape(), mean(pictures));
        let whole = Grid { picture: shape, patch: shape.size(), count: [1, 1] };
        Ok(Self { shape, samples: backend.windows(pictures, &mean, &whole)?, mean: mean.into() })
    }
}

/// The mean picture. Whole numbers add up exactly, in any order.
pub(super) fn mean(pictures: &Stack) -> Matrices {
    /// So many bytes add up within 16 bits.
    const TOGETHER: usize = 256;
    let shape = pictures.shape();
    let parts = pictures.levels().par_chunks(TOGETHER * shape.len()).map(|pictures| {
        let mut sums = vec![0_u16; shape.len()];
        for picture in pictures.chunks_exact(shape.len()) {
            sums.iter_mut().zip(picture).for_each(|(sum, &level)| *sum += u16::from(level));
        }
        sums
    });
    let parts: Vec<_> = parts.collect();
    let total = |level: usize| parts.iter().map(|sums| f64::from(sums[level])).sum::<f64>();
    let scale = f64::from(u8::WHITE) * pictures.count() as f64;
    let values = (0..shape.len()).map(|level| (total(level) / scale) as f32).collect();
    Matrices::new([shape.height, shape.width, shape.channels], values)
}

/// The pictures less their mean, as `[height, levels in a row, pictures]`.
pub(super) fn by_level(pictures: &Stack, mean: &Matrices) -> Matrices {
    let (shape, count) = (pictures.shape(), pictures.count());
    let mut levels = Matrices::zeros([shape.height, shape.row_len(), count]);
    let rows = levels.values_mut().par_chunks_mut(shape.row_len() * count).enumerate();
    rows.for_each(|(y, row)| {
        // One row of all pictures stays in cache, and the results are written in order.
        let len = shape.row_len();
        let lines = pictures
            .pictures()
            .map(|picture| &picture[y * len..][..len])
            .collect::<Vec<_>>()
            .concat();
        for (x, (values, mean)) in row.chunks_exact_mut(count).zip(mean.matrix(y)).enumerate() {
            for (value, line) in values.iter_mut().zip(lines.chunks_exact(len)) {
                *value = line[x].value() * (1.0 / u8::WHITE) - mean;
            }
        }
    });
    levels
}

/// Refuses a model of so many numbers if no file could hold it. `remedy` ends the message.
pub(super) fn check_weights(weights: usize, remedy: &str) -> Result<()> {
    ensure!(
        weights < MAX_BYTES / 4,
        "the model would take {} MiB, past the limit of {} MiB: {remedy}",
        weights >> 18,
        MAX_BYTES >> 20
    );
    Ok(())
}
