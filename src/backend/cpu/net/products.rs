//! The two products of a network. Channels lie along the vector lanes, so one picture of any size
//! fills them.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use pulp::{Arch, Simd};

use crate::backend::cpu::simd::{add_outer, vectorised};
use crate::backend::layers::GROUP;

/// The tiles in a block, which are worked on together.
pub(super) const SITES: usize = 8;

/// Neighbouring channels of one pixel.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Group(pub [f32; GROUP]);

impl Group {
    pub const ZERO: Self = Self([0.0; GROUP]);

    /// Vector `index` of a row of groups, if it lies in this one.
    #[inline(always)]
    pub fn get<S: Simd>(&self, index: usize) -> S::f32s {
        S::as_simd_f32s(&self.0).0[index % vectors::<S>()]
    }

    #[inline(always)]
    pub fn set<S: Simd>(&mut self, index: usize, vector: S::f32s) {
        S::as_mut_simd_f32s(&mut self.0).0[index % vectors::<S>()] = vector;
    }

    /// Left to itself, a compiler vectorises across a loop of these, with gathers.
    #[inline(always)]
    pub fn add<S: Simd>(&mut self, simd: S, other: &Self) {
        for index in 0..vectors::<S>() {
            self.set::<S>(index, simd.add_f32s(self.get::<S>(index), other.get::<S>(index)));
        }
    }
}

/// The vectors in a [`Group`].
#[inline(always)]
pub(super) const fn vectors<S: Simd>() -> usize {
    GROUP / S::F32_LANES
}

/// One group of channels at each point of each tile of a block.
pub(super) type Slab<const POINTS: usize> = [[Group; SITES]; POINTS];

/// The weights from one group of channels to another, by input.
pub(super) type Square = [Group; GROUP];

/// A product that is made one register tile at a time. Columns count vectors.
trait Product {
    fn tile<S: Simd, const TALL: usize, const WIDE: usize>(
        &mut self,
        simd: S,
        row: usize,
        column: usize,
    );

    #[inline(always)]
    fn all<S: Simd>(&mut self, simd: S, rows: usize, groups: usize) {
        let (columns, tall) =
            (groups * vectors::<S>(), if S::REGISTER_COUNT >= 32 { 8 } else { 4 });
        for pair in 0..columns.div_ceil(2) {
            for part in 0..rows / tall {
                match (tall, columns - 2 * pair) {
                    (4, _) => self.tile::<S, 4, 2>(simd, 4 * part, 2 * pair),
                    (_, 1) => self.tile::<S, 8, 1>(simd, 8 * part, 2 * pair),
                    _ => self.tile::<S, 8, 2>(simd, 8 * part, 2 * pair),
                }
            }
        }
    }
}

/// `to = from * weights` at each point. The weights are `[point][to][from]`, or `[to][from]` if all
/// points share them.
pub(super) fn multiply<const POINTS: usize>(
    arch: Arch,
    from: &[Slab<POINTS>],
    weights: &[Square],
    to: &mut [Slab<POINTS>],
) {
    let (groups, len) = (to.len(), from.len() * to.len());
    let pitch = if weights.len() == len { 0 } else { len };
    vectorised!(arch, |simd| for point in 0..POINTS {
        Multiply { from, weights: &weights[point * pitch..], to, point }.all(simd, SITES, groups);
    });
}

struct Multiply<'a, const POINTS: usize> {
    from: &'a [Slab<POINTS>],
    weights: &'a [Square],
    to: &'a mut [Slab<POINTS>],
    point: usize,
}

impl<const POINTS: usize> Product for Multiply<'_, POINTS> {
    #[inline(always)]
    fn tile<S: Simd, const TALL: usize, const WIDE: usize>(
        &mut self,
        simd: S,
        row: usize,
        column: usize,
    ) {
        let zero = simd.splat_f32s(0.0);
        let mut sums = [[zero; WIDE]; TALL];
        for (input, slab) in self.from.iter().enumerate() {
            let (sites, mut squares) = (&slab[self.point][row..][..TALL], [&self.weights[0]; WIDE]);
            for (index, square) in squares.iter_mut().enumerate() {
                *square =
                    &self.weights[(column + index) / vectors::<S>() * self.from.len() + input];
            }
            for channel in 0..GROUP {
                let (mut values, mut weights) = ([0.0; TALL], [zero; WIDE]);
                for (value, site) in values.iter_mut().zip(sites) {
                    *value = site.0[channel];
                }
                for (index, (weights, square)) in weights.iter_mut().zip(&squares).enumerate() {
                    *weights = square[channel].get::<S>(column + index);
                }
                add_outer(simd, &mut sums, &values, &weights);
            }
        }
        for index in 0..WIDE {
            let sites = &mut self.to[(column + index) / vectors::<S>()][self.point][row..][..TALL];
            for (site, sums) in sites.iter_mut().zip(&sums) {
                site.set::<S>(column + index, sums[index]);
            }
        }
    }
}

/// The sums of `left * right^T` over some points of all tiles of some blocks, for one group of
/// `left`. Both hold all groups of one block after another.
pub(super) struct Outer<'a, const POINTS: usize> {
    pub left: &'a [Slab<POINTS>],
    pub left_groups: usize,
    pub group: usize,
    pub right: &'a [Slab<POINTS>],
    pub points: Range<usize>,
    /// One for each group of `right`.
    pub sums: &'a mut [Square],
}

impl<const POINTS: usize> Outer<'_, POINTS> {
    pub fn sum(mut self, arch: Arch) {
        let groups = self.sums.len();
        vectorised!(arch, |simd| self.all(simd, GROUP, groups));
    }
}

impl<const POINTS: usize> Product for Outer<'_, POINTS> {
    #[inline(always)]
    fn tile<S: Simd, const TALL: usize, const WIDE: usize>(
        &mut self,
        simd: S,
        row: usize,
        column: usize,
    ) {
        let zero = simd.splat_f32s(0.0);
        let (mut sums, mut left, mut right) = ([[zero; WIDE]; TALL], self.group, 0);
        while let Some(lefts) = self.left.get(left) {
            let mut rights = [lefts; WIDE];
            for (index, slab) in rights.iter_mut().enumerate() {
                *slab = &self.right[right + (column + index) / vectors::<S>()];
            }
            for point in self.points.clone() {
                for (site, channels) in lefts[point].iter().enumerate() {
                    let mut values = [zero; WIDE];
                    for (index, values) in values.iter_mut().enumerate() {
                        *values = rights[index][point][site].get::<S>(column + index);
                    }
                    add_outer(simd, &mut sums, &channels.0.as_chunks().0[row / TALL], &values);
                }
            }
            (left, right) = (left + self.left_groups, right + self.sums.len());
        }
        for index in 0..WIDE {
            let rows = &mut self.sums[(column + index) / vectors::<S>()][row..][..TALL];
            for (row, sums) in rows.iter_mut().zip(&sums) {
                row.set::<S>(column + index, sums[index]);
            }
        }
    }
}
