//! A model's last product in 16-bit integers, for results that are rounded to 8 bits anyway. One
//! instruction then multiplies twice as many numbers, and half as many bytes are loaded.
//!
//! A row of weights meets the codes of one or more patches. The row is scaled so that the norms of
//! its parts add up to [`RADIUS`], and a picture's codes so that the longest has that norm. By
//! Cauchy and Schwarz no sum then overflows, whatever the input.
//!
//! Two integers lie in the bits of one `f32`, so the tiles and the loop are those of `simd.rs`.

use pulp::{Arch, Simd};

use super::simd::{Lanes, Tile, streamed, summed};
use crate::backend::panels::{Column, ROWS};
use crate::picture::{Level, ROUNDER};

/// Rounding at most doubles a row's norm, and twice the square of this leaves room in an `i32`.
const RADIUS: f32 = 32_000.0;

/// A picture is made again in floats if the standard deviation of a level's error may be above
/// this share of white. That takes roundings as independent, as those of learned weights are.
const TOLERANCE: f32 = 0.1 / 255.0;

/// An instruction set's product of pairs.
pub(super) trait Pairwise: Simd {
    /// `sum + a[0] * b[0] + a[1] * b[1]` in each lane, of pairs of `i16` and sums in `i32`.
    #[inline(always)]
    fn add_pairs(self, a: Self::f32s, b: Self::f32s, mut sum: Self::f32s) -> Self::f32s {
        let (a, b) = ([a], [b]);
        let [a, b] = [&a, &b].map(|own| bytemuck::cast_slice::<_, [i16; 2]>(own));
        let sums = bytemuck::cast_slice_mut::<_, i32>(std::slice::from_mut(&mut sum));
        for ((sum, a), b) in sums.iter_mut().zip(a).zip(b) {
            for half in 0..2 {
                *sum = sum.wrapping_add(i32::from(a[half]) * i32::from(b[half]));
            }
        }
        sum
    }
}

impl Pairwise for pulp::Scalar {}

#[cfg(target_arch = "aarch64")]
impl Pairwise for pulp::aarch64::Neon {}

macro_rules! x86_pairwise {
    ($set:ident, $multiply:ident, $add:ident) => {
        #[cfg(target_arch = "x86_64")]
        impl Pairwise for pulp::x86::$set {
            #[inline(always)]
            fn add_pairs(self, a: Self::f32s, b: Self::f32s, sum: Self::f32s) -> Self::f32s {
                use bytemuck::cast;
                cast(self.$add(cast(sum), self.$multiply(cast(a), cast(b))))
            }
        }
    };
}
x86_pairwise!(V3, multiply_wrapping_add_adjacent_i16x16, wrapping_add_i32x8);
x86_pairwise!(V4, multiply_wrapping_add_adjacent_i16x32, wrapping_add_i32x16);

/// Whether integers are fine enough for levels of `T`, and quicker than floats.
pub(super) fn suits<T: Level>(arch: Arch) -> bool {
    size_of::<T>() == 1 && cfg!(target_arch = "x86_64") && !matches!(arch, Arch::Scalar)
}

#[inline(always)]
fn pair(low: f32, high: f32) -> f32 {
    f32::from_bits((low + ROUNDER).to_bits() & 0xffff | (high + ROUNDER).to_bits() << 16)
}

/// What 1 stands for, among numbers whose norm is to be [`RADIUS`].
#[inline(always)]
fn unit(norm: f32) -> f32 {
    // Squares of smaller numbers may have vanished from the norm.
    (norm + 1e-15) * (1.0 / RADIUS)
}

/// Panels of pairs. Each is its bias, its rows' units, and then its columns.
#[derive(Default)]
pub(super) struct Weights {
    pub columns: Vec<Column>,
    /// The most error that a unit of the codes brings to a result, as a standard deviation.
    pub noise: f32,
}

impl Weights {
    /// Adds a panel of floats, which has `dim` columns for each patch.
    pub fn push(&mut self, panel: &[Column], dim: usize) {
        let parts = panel[1..].chunks_exact(dim);
        let norm = |part: &[Column], row: usize| {
            part.iter().map(|column| column[row] * column[row]).sum::<f32>().sqrt()
        };
        let units: Column =
            std::array::from_fn(|row| unit(parts.clone().map(|part| norm(part, row)).sum()));
        // Each rounding has a variance of 1/12. The row's meet every part's code.
        let spread = RADIUS * ((1 + parts.len()) as f32 / 12.0).sqrt();
        self.noise = units.iter().fold(self.noise, |most, unit| most.max(unit * spread));
        let gains = units.map(f32::recip);
        self.columns.extend([panel[0], units]);
        self.columns.extend(parts.flat_map(|part| part.chunks(2)).map(|two| {
            let high = two.get(1).unwrap_or(&[0.0; ROWS]);
            std::array::from_fn(|row| pair(two[0][row] * gains[row], high[row] * gains[row]))
        }));
    }
}

/// Turns each `pitch` rows of `codes` into a code of pairs, in place: the pair of rows `2i` and
/// `2i + 1` takes row `2i`. Gives each lane's unit.
#[inline(always)]
pub(super) fn pack<S: Simd, const USED: usize>(
    simd: S,
    codes: &mut [Lanes],
    pitch: usize,
) -> Lanes {
    let (mut units, mut gains) = (Lanes::ZERO, Lanes::ZERO);
    for code in codes.chunks_exact(pitch) {
        let mut squares = Lanes::ZERO;
        for row in code {
            squares.add_product::<S, USED>(simd, row, row);
        }
        for (most, &square) in units[..USED].iter_mut().zip(squares.iter()) {
            // The bits of squares rank as they do, and those of NaN above them all.
            *most = f32::from_bits(most.to_bits().max(square.to_bits()));
        }
    }
    for (own, gain) in units[..USED].iter_mut().zip(gains.iter_mut()) {
        *own = unit(own.sqrt());
        *gain = own.recip();
    }
    for [low, high] in codes.as_chunks_mut().0 {
        for lane in 0..USED {
            low[lane] = pair(low[lane] * gains[lane], high[lane] * gains[lane]);
        }
    }
    units
}

/// `tile = bias + columns * rows`, for a panel of [`Weights`] and what [`pack`] made.
#[inline(always)]
pub(super) fn product<'a, S: Pairwise, const USED: usize>(
    simd: S,
    panel: &[Column],
    (rows, units): (impl Iterator<Item = &'a Lanes> + Clone, &Lanes),
    tile: &mut Tile,
) {
    summed::<S, USED>(
        simd,
        #[inline(always)]
        |a, b, sum| simd.add_pairs(a, b, sum),
        [0.0; ROWS],
        streamed(&panel[2..]),
        rows,
        tile,
    );
    for (row, sums) in tile.iter_mut().enumerate() {
        for (sum, unit) in sums[..USED].iter_mut().zip(units.iter()) {
            *sum = (sum.to_bits() as i32 as f32 * unit).mul_add(panel[1][row], panel[0][row]);
        }
    }
}

/// Mends the pictures of a block for which integers were too coarse. `floats` makes all of them.
pub(super) fn mend<T: Level>(
    (units, noise): (&Lanes, f32),
    output: &mut [T],
    len: usize,
    floats: impl FnOnce(&mut [T]),
) {
    let fine = units[..output.len() / len].iter().map(|unit| unit * noise <= TOLERANCE);
    if fine.clone().all(|fine| fine) {
        return;
    }
    let mut exact = output.to_vec();
    floats(&mut exact);
    for ((picture, exact), fine) in output.chunks_mut(len).zip(exact.chunks(len)).zip(fine) {
        if !fine {
            picture.copy_from_slice(exact);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Cpu;
    use super::super::simd::{LANES, vectorised};
    use super::*;

    /// A row that is parallel to the code gives the largest sum, and one entry the largest integer.
    #[test]
    fn the_largest_sums_do_not_overflow() {
        for (cpu, dim, parts) in
            Cpu::all().into_iter().flat_map(|cpu| [(cpu, 2, 1), (cpu, 4096, 1), (cpu, 16, 3000)])
        {
            let mut panel = vec![[1.0, -1.0, 0.0, 0.0]; 1 + dim * parts];
            (panel[0], panel[1][2]) = ([0.0, 0.0, 0.0, 7.0], 1.0);
            let (mut weights, mut tile) = (Weights::default(), [Lanes::ZERO; ROWS]);
            weights.push(&panel, dim);
            let mut codes = vec![Lanes([-3.0; LANES]); dim * parts];
            vectorised!(cpu.0, |simd| {
                let units = pack::<_, LANES>(simd, &mut codes, dim);
                let codes = (codes.iter().step_by(2), &units);
                product::<_, LANES>(simd, &weights.columns, codes, &mut tile);
            });
            let sum = 3.0 * (dim * parts) as f32;
            for (found, expected) in tile.iter().zip([-sum, sum, -3.0, 7.0]) {
                assert!((found[LANES - 1] / expected - 1.0).abs() < 0.13, "{dim}: {}", found[0]);
            }
        }
    }
}
