//! Scores weights on fixed batches, beside bicubic enlargement.

use crate::Result;
use crate::backend::Gradient;
use crate::methods::Score;
use crate::picture::Pairs;

/// Runs a network with these weights on a batch.
type Run<'a> = &'a mut dyn FnMut(&[f32], &Pairs) -> Result<Gradient>;

pub(super) struct Judge {
    batches: Vec<Pairs>,
    /// The error of each crop.
    bicubic: Vec<f32>,
}

impl Judge {
    /// The weights `bicubic` add no detail.
    pub fn new(batches: Vec<Pairs>, bicubic: &[f32], run: Run) -> Result<Self> {
        Ok(Self { bicubic: errors(&batches, bicubic, run)?, batches })
    }

    pub fn bicubic(&self) -> f64 {
        psnr(&self.bicubic)
    }

    /// With no batches, all weights gain nothing.
    pub fn score(&self, weights: &[f32], run: Run) -> Result<Score> {
        let errors = errors(&self.batches, weights, run)?;
        let gains = errors
            .iter()
            .zip(&self.bicubic)
            .map(|(&own, &bicubic)| psnr(&[own]) - psnr(&[bicubic]));
        let mut gains: Vec<_> = gains.collect();
        gains.sort_by(f64::total_cmp);
        let middle = &gains[gains.len() / 4..gains.len() - gains.len() / 4];
        Ok(Score {
            psnr: psnr(&errors),
            gain: middle.iter().sum::<f64>() / middle.len().max(1) as f64,
        })
    }
}

fn errors(batches: &[Pairs], weights: &[f32], run: Run) -> Result<Vec<f32>> {
    let errors = batches.iter().map(|batch| Ok(run(weights, batch)?.errors));
    Ok(errors.collect::<Result<Vec<_>>>()?.concat())
}

/// The mean PSNR of some mean squared errors. No crop counts for more than rounding to 8 bits allows.
pub(super) fn psnr(errors: &[f32]) -> f64 {
    let each = errors.iter().map(|error| -10.0 * f64::from(error + 1e-6).log10());
    each.sum::<f64>() / errors.len() as f64
}
