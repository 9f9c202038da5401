//! Scores and posteriors of a mixture's components, for one block.

use pulp::Simd;

use super::simd::{Lanes, product_in};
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
    pub fn add_scores<S: Simd, const USED: usize>(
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
                product_in::<S, USED>(simd, &panels[..len], codes.iter(), &mut white);
                panels = &panels[len..];
                for row in &white {
                    distance.add_product::<S, USED>(simd, row, row);
                }
            }
            let offset = self.offsets.values()[map];
            for (score, distance) in score[..USED].iter_mut().zip(distance.iter()) {
                // A distance that overflowed would make every posterior NaN.
                *score += offset - 0.5 * if *distance < 1e37 { *distance } else { 1e37 };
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

/// Turns scores into posteriors, in the first `USED` lanes.
#[inline(always)]
pub(super) fn softmax<S: Simd, const USED: usize>(simd: S, scores: &mut [Lanes]) -> Evidence {
    let mut evidence = Evidence { best: scores[0], total: Lanes::ZERO };
    for index in 0..USED / S::F32_LANES {
        let (best, mut total) = (
            highest(simd, evidence.best.vectors::<S>()[index], scores, index),
            simd.splat_f32s(0.0),
        );
        for scores in scores.iter_mut() {
            let score = &mut scores.vectors_mut::<S>()[index];
            *score = exp(simd, simd.sub_f32s(*score, best));
            total = simd.add_f32s(total, *score);
        }
        let scale = simd.div_f32s(simd.splat_f32s(1.0), total);
        for scores in scores.iter_mut() {
            let score = &mut scores.vectors_mut::<S>()[index];
            *score = simd.mul_f32s(*score, scale);
        }
        (evidence.best.vectors_mut::<S>()[index], evidence.total.vectors_mut::<S>()[index]) =
            (best, total);
    }
    evidence
}

/// The highest of `best` and one vector of each row.
#[inline(always)]
pub(super) fn highest<S: Simd>(
    simd: S,
    mut best: S::f32s,
    rows: &[Lanes],
    index: usize,
) -> S::f32s {
    for row in rows {
        best = simd.max_f32s(best, row.vectors::<S>()[index]);
    }
    best
}

/// `e^x` for `x <= 0`, within 4e-6 of its value.
#[inline(always)]
pub(super) fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    use std::f32::consts::{LN_2, LOG2_E};
    let rounder = simd.splat_f32s(ROUNDER);
    // What a negligible x makes of these steps is dropped at the end.
    let counts = simd.greater_than_f32s(x, simd.splat_f32s(NEGLIGIBLE));
    let rounded = simd.mul_add_e_f32s(x, simd.splat_f32s(LOG2_E), rounder);
    let r = simd.mul_add_e_f32s(simd.sub_f32s(rounded, rounder), simd.splat_f32s(-LN_2), x);
    let mut series = simd.splat_f32s(1.0 / 120.0);
    for term in [1.0 / 24.0, 1.0 / 6.0, 1.0 / 2.0, 1.0, 1.0] {
        series = simd.mul_add_e_f32s(series, r, simd.splat_f32s(term));
    }
    let power = simd.wrapping_dyn_shl_u32s(simd.transmute_u32s_f32s(rounded), simd.splat_u32s(23));
    let value = simd.transmute_f32s_u32s(simd.add_u32s(simd.transmute_u32s_f32s(series), power));
    simd.select_f32s(counts, value, simd.splat_f32s(0.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_is_close_and_ends_in_zero() {
        let exp = |x| exp(pulp::Scalar::new(), x);
        for step in 0..20_000 {
            let x = step as f32 * -0.001;
            assert!((exp(x) / x.exp() - 1.0).abs() < 4e-6, "at {x}");
        }
        assert_eq!([exp(0.0), exp(-21.0), exp(f32::MIN)], [1.0, 0.0, 0.0]);
    }
}
