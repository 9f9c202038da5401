//! Scores and posteriors of a mixture's components, for one block.

use pulp::Simd;

use super::simd::{LANES, Lanes, product};
use crate::backend::panels::{Column, Panels, ROWS};
use crate::picture::ROUNDER;
use crate::stage::{Gates, Tensor};

/// Posteriors this far below the best, in nats, are zero. Their products would be subnormal
/// numbers, which many processors handle a hundred times more slowly.
const NEGLIGIBLE: f32 = -20.0;

pub(super) struct PackedGates {
    offsets: Tensor,
    /// The panels of each component, without the zeros that end them, so that they stream.
    whitening: Vec<Column>,
    /// The columns of each panel of one.
    lens: Vec<usize>,
}

impl PackedGates {
    pub fn new(gates: &Gates) -> Self {
        let (mut whitening, dim) = (Panels::whitening(gates).columns, gates.dim());
        let lens: Vec<_> =
            (1..=dim.div_ceil(ROWS)).map(|group| 1 + dim.min(ROWS * group)).collect();
        let mut end = 0;
        for (start, len) in (0..whitening.len()).step_by(1 + dim).zip(lens.iter().cycle()) {
            whitening.copy_within(start..start + len, end);
            end += len;
        }
        whitening.truncate(end);
        whitening.shrink_to_fit();
        Self { offsets: gates.offsets.clone(), whitening, lens }
    }

    /// Adds each component's score of `codes` to its row of `scores`.
    #[inline(always)]
    pub fn add_scores<S: Simd>(
        &self,
        simd: S,
        patch: usize,
        codes: &[Lanes],
        scores: &mut [Lanes],
    ) {
        let first = patch * scores.len();
        let mut panels = &self.whitening[first * self.lens.iter().sum::<usize>()..];
        let mut white = [Lanes::ZERO; ROWS];
        for (map, score) in (first..).zip(scores) {
            let mut distance = Lanes::ZERO;
            for &len in &self.lens {
                product(simd, &panels[..len], codes.iter(), &mut white);
                panels = &panels[len..];
                for row in &white {
                    distance.add_product(simd, row, row);
                }
            }
            let offset = self.offsets.values()[map];
            for (score, distance) in score.iter_mut().zip(distance.iter()) {
                *score += offset - 0.5 * distance;
            }
        }
    }
}

/// The normaliser of a softmax: `exp(best) * total`.
pub(super) struct Evidence {
    best: Lanes,
    total: Lanes,
}

impl Evidence {
    /// The sum of the logarithms of the first `count` lanes.
    #[inline(always)]
    pub fn log_sum<S: Simd>(mut self, simd: S, count: usize) -> f64 {
        self.best[count..].fill(0.0);
        self.total[count..].fill(1.0);
        // Totals lie between 1 and K, so a product of all lanes fits, and takes one logarithm.
        let mut products = [1.0; 8];
        for totals in self.total.as_chunks::<8>().0 {
            for (product, &total) in products.iter_mut().zip(totals) {
                *product *= f64::from(total);
            }
        }
        f64::from(self.best.sum(simd)) + products.iter().product::<f64>().ln()
    }
}

/// Turns scores into posteriors.
#[inline(always)]
pub(super) fn softmax(scores: &mut [Lanes]) -> Evidence {
    let mut best = scores[0];
    for scores in &scores[1..] {
        for (best, &score) in best.iter_mut().zip(scores.iter()) {
            *best = if score > *best { score } else { *best };
        }
    }
    let mut total = Lanes::ZERO;
    for scores in scores.iter_mut() {
        for lane in 0..LANES {
            scores[lane] = exp(scores[lane] - best[lane]);
            total[lane] += scores[lane];
        }
    }
    let mut scale = total;
    for scale in scale.iter_mut() {
        *scale = scale.recip();
    }
    for scores in scores {
        for (score, scale) in scores.iter_mut().zip(scale.iter()) {
            *score *= scale;
        }
    }
    Evidence { best, total }
}

/// `e^x` for `x <= 0`, within 4e-6 of its value, in operations that vectorise.
#[inline(always)]
fn exp(x: f32) -> f32 {
    let counts = x > NEGLIGIBLE;
    let x = if counts { x } else { NEGLIGIBLE };
    let rounded = x * std::f32::consts::LOG2_E + ROUNDER;
    let r = x - (rounded - ROUNDER) * std::f32::consts::LN_2;
    let series =
        1.0 + r * (1.0 + r * (1.0 / 2.0 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0)))));
    let value = f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 23));
    if counts { value } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_is_close_and_ends_in_zero() {
        for step in 0..20_000 {
            let x = step as f32 * -0.001;
            assert!((exp(x) / x.exp() - 1.0).abs() < 4e-6, "at {x}");
        }
        assert_eq!([exp(0.0), exp(-21.0), exp(f32::MIN)], [1.0, 0.0, 0.0]);
    }
}
