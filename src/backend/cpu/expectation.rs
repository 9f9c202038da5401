//! The expectation step. A chunk of one patch's codes stays in cache from scores to moments.

use std::ops::Range;

use pulp::{Arch, Simd};
use rayon::prelude::*;

use super::gates::{PackedGates, softmax};
use super::moments::{Sums, chunks, mirror};
use super::samples::{Samples, Slab};
use super::simd::{LANES, Lanes, Tile, vectorised};
use crate::backend::panels::ROWS;
use crate::backend::{Expectation, Side};
use crate::stage::Matrices;

pub(super) fn expectation(
    arch: Arch,
    sides: [Side<'_, Samples>; 2],
    wanted: &[[usize; 2]],
) -> Expectation {
    let (samples, gates) = sides[0];
    let (components, side) = (gates.components(), gates.dim() + 1);
    let step =
        Step { sides, gates: sides.map(|(_, gates)| PackedGates::new(gates)), wanted, components };

    let mut moments: Vec<_> = wanted
        .iter()
        .map(|_| Matrices::zeros([samples.patches * components, side, side]))
        .collect();
    let mut by_patch: Vec<Vec<&mut [f32]>> = (0..samples.patches).map(|_| Vec::new()).collect();
    for moments in &mut moments {
        let parts = moments.values_mut().chunks_mut(components * side * side);
        by_patch.iter_mut().zip(parts).for_each(|(patch, part)| patch.push(part));
    }
    let patches = by_patch.into_par_iter().enumerate().map_init(
        Scratch::default,
        |scratch, (patch, mut sums)| {
            let likelihood = vectorised!(arch, |simd| step.patch(simd, patch, scratch, &mut sums));
            for (sums, _) in sums.iter_mut().zip(wanted).filter(|(_, [left, right])| left == right)
            {
                sums.chunks_mut(side * side).for_each(|sums| mirror(sums, side));
            }
            likelihood
        },
    );
    let log_likelihood = patches.collect::<Vec<f64>>().iter().sum();
    Expectation { moments, log_likelihood }
}

struct Step<'a> {
    sides: [Side<'a, Samples>; 2],
    gates: [PackedGates; 2],
    wanted: &'a [[usize; 2]],
    components: usize,
}

#[derive(Default)]
struct Scratch {
    codes: [Vec<Tile>; 2],
    /// The square roots of the posteriors, by block and component.
    roots: Vec<Lanes>,
    weighted: [Weighted; 2],
}

impl Step<'_> {
    #[inline(always)]
    fn patch<S: Simd>(
        &self,
        simd: S,
        patch: usize,
        scratch: &mut Scratch,
        sums: &mut [&mut [f32]],
    ) -> f64 {
        let Scratch { codes: [first, second], roots, weighted } = scratch;
        let [(u, _), (v, _)] = self.sides;
        let mut likelihood = 0.0;
        for blocks in chunks(u) {
            let codes = [
                u.slab(patch, blocks.clone(), 0..u.groups(), first),
                v.slab(patch, blocks.clone(), 0..v.groups(), second),
            ];
            likelihood += self.posteriors(simd, patch, blocks, codes, roots);
            for component in 0..self.components {
                let roots = roots[component..].iter().step_by(self.components);
                for (side, weighted) in weighted.iter_mut().enumerate() {
                    weighted.fill(
                        simd,
                        codes[side],
                        self.sides[side].1.centres.row(patch, component),
                        roots.clone(),
                    );
                }
                for (&[left, right], sums) in self.wanted.iter().zip(sums.iter_mut()) {
                    let len = sums.len() / self.components;
                    weighted[left].add_moments(
                        simd,
                        &weighted[right],
                        &mut sums[component * len..][..len],
                    );
                }
            }
        }
        likelihood
    }

    #[inline(always)]
    fn posteriors<S: Simd>(
        &self,
        simd: S,
        patch: usize,
        blocks: Range<usize>,
        codes: [Slab; 2],
        roots: &mut Vec<Lanes>,
    ) -> f64 {
        roots.clear();
        roots.resize(blocks.len() * self.components, Lanes::ZERO);
        let mut likelihood = 0.0;
        for (index, scores) in roots.chunks_exact_mut(self.components).enumerate() {
            let filled = self.sides[0].0.filled(blocks.start + index);
            for (gates, codes) in self.gates.iter().zip(codes) {
                gates.add_scores::<S, LANES>(simd, patch, codes.block(index), scores);
            }
            likelihood += softmax::<S, LANES>(simd, scores).log_sum(simd, filled);
            for posteriors in scores {
                for (lane, posterior) in posteriors.iter_mut().enumerate() {
                    *posterior = if lane < filled { posterior.sqrt() } else { 0.0 };
                }
            }
        }
        likelihood
    }
}

/// One side's `sqrt(posterior) * (code - centre)`, whose plain moments are the weighted ones.
#[derive(Default)]
struct Weighted {
    tiles: Vec<Tile>,
    /// The sums of `posterior * [code - centre; 1]`.
    first_moments: Vec<f32>,
}

impl Weighted {
    #[inline(always)]
    fn fill<'a, S: Simd>(
        &mut self,
        simd: S,
        codes: Slab,
        centre: &[f32],
        roots: impl Iterator<Item = &'a Lanes> + Clone,
    ) {
        self.tiles.resize(codes.tiles.len(), [Lanes::ZERO; ROWS]);
        self.first_moments.clear();
        for (group, centre) in centre.chunks(ROWS).enumerate() {
            // Rows past the end are zero, and stay so.
            let mut centres = [simd.splat_f32s(0.0); ROWS];
            for (vector, &centre) in centres.iter_mut().zip(centre) {
                *vector = simd.splat_f32s(centre);
            }
            let mut sums = [simd.splat_f32s(0.0); ROWS];
            for (block, roots) in roots.clone().enumerate() {
                let (from, to) = (
                    &codes.tiles[block * codes.pitch + group],
                    &mut self.tiles[block * codes.pitch + group],
                );
                for (index, &root) in roots.vectors::<S>().iter().enumerate() {
                    for row in 0..ROWS {
                        let weighted = simd.mul_f32s(
                            simd.sub_f32s(from[row].vectors::<S>()[index], centres[row]),
                            root,
                        );
                        sums[row] = simd.mul_add_e_f32s(weighted, root, sums[row]);
                        to[row].vectors_mut::<S>()[index] = weighted;
                    }
                }
            }
            let mut totals = [0.0; ROWS];
            for (total, sum) in totals.iter_mut().zip(sums) {
                *total = simd.reduce_sum_f32s(sum);
            }
            self.first_moments.extend_from_slice(&totals[..centre.len()]);
        }
        let mut mass = Lanes::ZERO;
        for root in roots {
            mass.add_product::<S, LANES>(simd, root, root);
        }
        self.first_moments.push(mass.sum(simd));
    }

    #[inline(always)]
    fn add_moments<S: Simd>(&self, simd: S, right: &Self, values: &mut [f32]) {
        let dim = self.first_moments.len() - 1;
        let pitch = dim.div_ceil(ROWS);
        let mut sums =
            Sums { values, pitch: dim + 1, size: [dim; 2], symmetric: std::ptr::eq(self, right) };
        for column in 0..pitch {
            let columns = Slab { tiles: &right.tiles, pitch }.group(column);
            sums.add(simd, Slab { tiles: &self.tiles, pitch }, columns, column);
        }
        for index in 0..dim {
            values[index * (dim + 1) + dim] += self.first_moments[index];
            values[dim * (dim + 1) + index] += right.first_moments[index];
        }
        values[dim * (dim + 2)] += self.first_moments[dim];
    }
}
