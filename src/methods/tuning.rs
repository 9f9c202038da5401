//! Chooses a setting by the error of each candidate on pairs that its model did not learn from.

use std::fmt::Debug;

use crate::Result;
use crate::backend::{Backend, Program};
use crate::picture::{Pairs, Stack};
use crate::stage::{Pipeline, Stage};

/// One pair in so many is held out, up to about [`MOST`].
const EVERY: usize = 6;
const MOST: usize = 128;

/// With fewer pairs, none can be spared.
const ENOUGH: usize = 12;

/// Pairs to learn from, and others to judge by.
pub(super) struct Trial {
    pub seen: Pairs,
    unseen: Pairs,
}

impl Trial {
    pub fn new(pairs: &Pairs) -> Result<Option<Self>> {
        let every = EVERY.max(pairs.count().div_ceil(MOST));
        let part = |held: bool| pairs.select(|index| (index % every == every / 2) == held);
        (pairs.count() >= ENOUGH)
            .then(|| Ok(Self { seen: part(false)?, unseen: part(true)? }))
            .transpose()
    }

    /// The mean PSNR of some stages on the unseen pairs: from source to target, or else back.
    pub fn score(&self, backend: &impl Backend, stages: &[Stage], reverse: bool) -> Result<f64> {
        let pairs = if reverse { self.unseen.swapped() } else { self.unseen.clone() };
        let (input, truth) = (pairs.source(), pairs.target());
        let mut results = Stack::<u8>::black(truth.shape(), truth.count())?;
        let program = backend.load(&Pipeline::new(stages)?)?;
        program.run([input.shape(), truth.shape()], input.levels(), results.levels_mut())?;
        let errors =
            results.pictures().zip(truth.pictures()).map(|(own, truth)| squared_error(own, truth));
        Ok(psnr(&errors.collect::<Vec<_>>()))
    }

    /// The candidate whose stages score best.
    pub fn best<T: Copy + Debug>(
        &self,
        backend: &impl Backend,
        candidates: &[T],
        mut stages: impl FnMut(T) -> Result<Vec<Stage>>,
    ) -> Result<T> {
        match candidates {
            [only] => Ok(*only),
            _ => {
                Ok(best(candidates, |candidate| self.score(backend, &stages(candidate)?, false))?.0)
            }
        }
    }
}

/// Goes along candidates that are in order, until their score falls. Gives the best, with its score.
pub(super) fn best<T: Copy + Debug>(
    candidates: &[T],
    mut score: impl FnMut(T) -> Result<f64>,
) -> Result<(T, f64)> {
    let mut best = (candidates[0], f64::MIN);
    for &candidate in candidates {
        let own = score(candidate)?;
        log::info!("{candidate:?} scores {own:.3} dB on held-out pairs");
        if own < best.1 {
            break;
        }
        best = (candidate, own);
    }
    Ok(best)
}

/// The mean, on the scale of 0 to 1.
pub(super) fn squared_error(result: &[u8], truth: &[u8]) -> f32 {
    let squares: u64 =
        result.iter().zip(truth).map(|(a, b)| u64::from(a.abs_diff(*b)).pow(2)).sum();
    (squares as f64 / (255 * 255 * truth.len()) as f64) as f32
}

/// The mean PSNR of some mean squared errors. None counts for more than rounding to 8 bits allows.
pub(super) fn psnr(errors: &[f32]) -> f64 {
    let each = errors.iter().map(|error| -10.0 * f64::from(error + 1e-6).log10());
    each.sum::<f64>() / errors.len() as f64
}
