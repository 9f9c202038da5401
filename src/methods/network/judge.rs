//! Scores weights on fixed batches, beside the first weights.

use crate::Result;
use crate::backend::Gradient;
use crate::methods::Score;
use crate::methods::tuning::{psnr, squared_error};
use crate::picture::{Pairs, to_colours};

/// Runs a network with these weights on a batch.
type Run<'a> = &'a mut dyn FnMut(&[f32], &Pairs) -> Result<Gradient>;

pub(super) struct Judge {
    batches: Vec<Pairs>,
    /// The error of each crop, with the first weights.
    first: Vec<f32>,
}

impl Judge {
    /// The `first` weights add no detail.
    pub fn new(batches: Vec<Pairs>, first: &[f32], run: Run) -> Result<Self> {
        Ok(Self { first: errors(&batches, first, run)?, batches })
    }

    pub fn first(&self) -> f64 {
        psnr(&self.first)
    }

    /// The score of leaving pictures of one size as they are, both ways.
    pub fn unchanged(&self) -> f64 {
        let both_ways = self.batches.iter().flat_map(|batch| [batch.clone(), batch.swapped()]);
        let errors = both_ways.flat_map(|batch| {
            let [source, target] = batch.shapes();
            let same = to_colours(source, batch.source().levels(), target.channels);
            let pairs = same.chunks(target.len()).zip(batch.target().pictures());
            pairs.map(|(same, truth)| squared_error(same, truth)).collect::<Vec<_>>()
        });
        psnr(&errors.collect::<Vec<_>>())
    }

    /// With no batches, all weights gain nothing.
    pub fn score(&self, weights: &[f32], run: Run) -> Result<Score> {
        let errors = errors(&self.batches, weights, run)?;
        let gains =
            errors.iter().zip(&self.first).map(|(&own, &first)| psnr(&[own]) - psnr(&[first]));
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
