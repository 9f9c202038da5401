//! A search among examples, for one block. Examples come a few at a time and the softmax is taken
//! online, so queries, scores and sums all stay in the first-level cache.

use pulp::Simd;

use super::gates::{exp, highest};
use super::simd::{LANES, Lanes, Tile, gathered, prefetched};
use crate::backend::panels::{Column, ROWS};
use crate::backend::steps::{Places, examples_row, key_biases};
use crate::stage::Search;

/// The columns of four examples in one round.
const ROUND: usize = 16;

pub(super) struct Searcher {
    search: Search,
    keys: Places,
    values: Places,
    biases: Vec<Column>,
}

/// A softmax-weighted sum, relative to the best score so far.
struct Sums {
    best: Lanes,
    total: Lanes,
    values: Vec<Tile>,
}

impl Searcher {
    pub fn new(search: &Search) -> Self {
        let [keys, values] = [&search.keys, &search.values].map(|own| Places::new(&own.windows));
        Self { search: search.clone(), keys, values, biases: key_biases(search) }
    }

    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, [from, to]: &[Places; 2], table: &mut [Lanes]) {
        let Search { keys, values, count, sharpness, .. } = &self.search;
        let (mut scores, mut tile) = ([[Lanes::ZERO; ROWS]; ROUND], [Lanes::ZERO; ROWS]);
        let mut sums = Sums {
            best: Lanes::ZERO,
            total: Lanes::ZERO,
            values: bytemuck::zeroed_vec(to.offsets.len().div_ceil(ROWS)),
        };
        for (site, biases) in self.biases.chunks_exact(count.div_ceil(ROWS)).enumerate() {
            let query: Vec<_> = from.of(site).map(|row| table[row]).collect();
            let keys: Vec<_> = self.keys.of(site).map(|row| examples_row(keys, row)).collect();
            // Rows past the last repeat the first, and their sums are dropped.
            let values = self.values.of(site).cycle().map(|row| values.table.matrix(row));
            let values: Vec<_> = values.take(ROWS * sums.values.len()).collect();
            (sums.best, sums.total) = (Lanes([f32::MIN; LANES]), Lanes::ZERO);
            sums.values.fill([Lanes::ZERO; ROWS]);

            for (first, biases) in (0..).step_by(ROUND).zip(biases.chunks(ROUND)) {
                for (column, (bias, scores)) in (first..).zip(biases.iter().zip(&mut scores)) {
                    let keys = keys.iter().map(|row| prefetched(&row[column], ROUND).each_ref());
                    gathered::<S, LANES>(simd, *bias, keys, query.iter(), scores);
                }
                let examples = ROWS * first..(ROWS * (first + ROUND)).min(*count);
                let weights = &mut scores.as_flattened_mut()[..examples.len()];
                let old = sums.weigh(simd, weights, 2.0 * sharpness);
                for (rows, sums) in values.as_chunks::<ROWS>().0.iter().zip(&mut sums.values) {
                    let [a, b, c, d] = [0, 1, 2, 3].map(|row| &rows[row][examples.clone()]);
                    for row in [a, b, c, d] {
                        // One for each cache line.
                        row.iter()
                            .step_by(16)
                            .for_each(|value| _ = prefetched(value, ROWS * ROUND));
                    }
                    let columns = (0..weights.len())
                        .map(|index| [&a[index], &b[index], &c[index], &d[index]]);
                    gathered::<S, LANES>(simd, [0.0; ROWS], columns, weights.iter(), &mut tile);
                    for (sum, new) in sums.iter_mut().zip(&mut tile) {
                        new.add_product::<S, LANES>(simd, sum, &old);
                        *sum = *new;
                    }
                }
            }
            for (row, values) in to.of(site).zip(sums.values.as_flattened()) {
                for ((result, value), total) in
                    table[row].iter_mut().zip(values.iter()).zip(sums.total.iter())
                {
                    *result = value / total;
                }
            }
        }
    }
}

impl Sums {
    /// Turns a round's scores into weights, and gives the factor on all earlier ones.
    #[inline(always)]
    fn weigh<S: Simd>(&mut self, simd: S, scores: &mut [Lanes], gain: f32) -> Lanes {
        let (gain, mut factors) = (simd.splat_f32s(gain), Lanes::ZERO);
        for (index, factor) in factors.vectors_mut::<S>().iter_mut().enumerate() {
            let before = self.best.vectors::<S>()[index];
            let best = highest(simd, before, scores, index);
            *factor = exp(simd, simd.mul_f32s(simd.sub_f32s(before, best), gain));
            let mut total = simd.mul_f32s(self.total.vectors::<S>()[index], *factor);
            for scores in scores.iter_mut() {
                let score = &mut scores.vectors_mut::<S>()[index];
                *score = exp(simd, simd.mul_f32s(simd.sub_f32s(*score, best), gain));
                total = simd.add_f32s(total, *score);
            }
            (self.best.vectors_mut::<S>()[index], self.total.vectors_mut::<S>()[index]) =
                (best, total);
        }
        factors
    }
}
