//! Sums of outer products over samples. One thread sums a whole patch in a fixed order, so the
//! result does not depend on the number of threads.

use std::ops::Range;

use pulp::{Arch, Simd};
use rayon::prelude::*;

use super::samples::{Samples, Slab};
use super::simd::{Tile, dots, vectorised};
use crate::backend::panels::ROWS;
use crate::stage::Matrices;

/// Blocks that are summed in registers before their lanes are added up.
const CHUNK: usize = 16;

/// The blocks of some samples, a chunk at a time.
#[inline(always)]
pub(super) fn chunks(samples: &Samples) -> impl Iterator<Item = Range<usize>> + use<> {
    let blocks = samples.blocks();
    (0..blocks).step_by(CHUNK).map(move |first| first..blocks.min(first + CHUNK))
}

/// A matrix that is being summed.
pub(super) struct Sums<'a> {
    pub values: &'a mut [f32],
    pub pitch: usize,
    /// The rows and columns that take dot products.
    pub size: [usize; 2],
    /// Whether both operands are the same, so that the lower triangle is enough.
    pub symmetric: bool,
}

impl Sums<'_> {
    /// Adds the dot products of all of `left` with one group of rows, whose number is `column`.
    #[inline(always)]
    pub fn add<'a, S: Simd>(
        &mut self,
        simd: S,
        left: Slab<'a>,
        right: impl Iterator<Item = &'a Tile> + Clone,
        column: usize,
    ) {
        let [rows, columns] = self.size;
        let first = if self.symmetric { column } else { 0 };
        for group in first..rows.div_ceil(ROWS) {
            let dots = dots(simd, left.group(group).zip(right.clone()));
            for (row, dots) in (group * ROWS..rows).zip(dots) {
                let sums = &mut self.values[row * self.pitch..][column * ROWS..columns];
                match sums.first_chunk_mut::<ROWS>() {
                    Some(sums) => *sums = std::array::from_fn(|index| sums[index] + dots[index]),
                    None => sums.iter_mut().zip(dots).for_each(|(sum, dot)| *sum += dot),
                }
            }
        }
    }
}

/// Copies the lower triangle of a square matrix to the upper.
pub(super) fn mirror(values: &mut [f32], side: usize) {
    for row in 1..side {
        for column in 0..row {
            values[column * side + row] = values[row * side + column];
        }
    }
}

pub(super) fn moments(arch: Arch, left: &Samples, right: &Samples) -> Matrices {
    let mut moments = Matrices::zeros([left.patches, left.width, right.width]);
    let symmetric = std::ptr::eq(left, right);
    let patches = moments.values_mut().par_chunks_mut(left.width * right.width).enumerate();
    patches.for_each_init(
        <[Vec<Tile>; 2]>::default,
        |[left_scratch, right_scratch], (patch, values)| {
            let mut sums =
                Sums { values, pitch: right.width, size: [left.width, right.width], symmetric };
            vectorised!(arch, |simd| {
                for blocks in chunks(left) {
                    let rows = left.slab(patch, blocks.clone(), 0..left.groups(), left_scratch);
                    for column in 0..right.groups() {
                        let columns =
                            right.slab(patch, blocks.clone(), column..column + 1, right_scratch);
                        sums.add(simd, rows, columns.group(0), column);
                    }
                }
            });
            if symmetric {
                mirror(values, left.width);
            }
        },
    );
    moments
}
