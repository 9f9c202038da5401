//! Between whole pictures and blocks, where each row holds one level of every picture.

use super::simd::{LANES, Lanes};
use crate::picture::Level;

/// One level of each picture of a block.
pub(super) type Row<T> = [T; LANES];

/// So many pictures are written more quickly level by level than through a square.
const ONE_BY_ONE: usize = 4;

/// Room to transpose a square of levels in the first-level cache.
#[repr(align(64))]
pub(super) struct Square<T>([[Row<T>; LANES]; 2]);

impl<T: Level> Square<T> {
    pub fn new() -> Box<Self> {
        Box::new(Self([[[T::zeroed(); LANES]; LANES]; 2]))
    }

    /// A riffle rotates the bits of each level's index by one, so six swap row and column.
    /// Compilers turn a riffle into the interleaving instructions that every vector unit has.
    #[inline(always)]
    fn transpose(&mut self) {
        let [square, spare] = &mut self.0;
        for _ in 0..LANES.ilog2() / 2 {
            riffle(square, spare);
            riffle(spare, square);
        }
    }

    /// Reads up to [`LANES`] pictures of `len` levels into `rows`, from level `first` on. Spare
    /// lanes hold leftovers.
    #[inline(always)]
    pub fn gather(&mut self, pictures: &[T], first: usize, len: usize, rows: &mut [Row<T>]) {
        for (index, rows) in rows.chunks_mut(LANES).enumerate() {
            for (row, picture) in self.0[0].iter_mut().zip(pictures.chunks_exact(len)) {
                copy(&picture[first + index * LANES..][..rows.len()], row);
            }
            self.transpose();
            rows.copy_from_slice(&self.0[0][..rows.len()]);
        }
    }

    /// Writes `rows` into up to [`LANES`] pictures of `len` levels, from level `first` on.
    #[inline(always)]
    pub fn scatter(&mut self, rows: &[Row<T>], first: usize, len: usize, pictures: &mut [T]) {
        if pictures.len() <= ONE_BY_ONE * len {
            for (lane, picture) in pictures.chunks_exact_mut(len).enumerate() {
                picture[first..].iter_mut().zip(rows).for_each(|(level, row)| *level = row[lane]);
            }
            return;
        }
        for (index, rows) in rows.chunks(LANES).enumerate() {
            self.0[0][..rows.len()].copy_from_slice(rows);
            self.transpose();
            for (row, picture) in self.0[0].iter().zip(pictures.chunks_exact_mut(len)) {
                copy(&row[..rows.len()], &mut picture[first + index * LANES..]);
            }
        }
    }
}

#[inline(always)]
fn riffle<T: Copy>(from: &[Row<T>; LANES], to: &mut [Row<T>; LANES]) {
    let (top, bottom) = from.as_flattened().split_at(LANES * LANES / 2);
    for (index, pair) in to.as_flattened_mut().as_chunks_mut().0.iter_mut().enumerate() {
        *pair = [top[index], bottom[index]];
    }
}

/// Copies a full row without a call.
#[inline(always)]
fn copy<T: Copy>(from: &[T], to: &mut [T]) {
    match (from.first_chunk::<LANES>(), to.first_chunk_mut()) {
        (Some(from), Some(to)) => *to = *from,
        _ => to[..from.len()].copy_from_slice(from),
    }
}

/// Takes levels to the scale of 0 to 1, less their mean.
#[inline(always)]
pub(super) fn centre<T: Level>(levels: &Row<T>, mean: f32, lanes: &mut Lanes) {
    for (lane, level) in lanes.iter_mut().zip(levels) {
        *lane = level.value() * (1.0 / T::WHITE) - mean;
    }
}

/// Room for rows of any level type.
#[inline(always)]
pub(super) fn as_rows<T: Level>(lanes: &mut [Lanes]) -> &mut [Row<T>] {
    bytemuck::cast_slice_mut(lanes)
}
