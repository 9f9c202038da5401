//! The two products that the CPU back end stands on, written once for every instruction set.
//!
//! Samples lie along the vector lanes, [`LANES`] to a block. So the shapes of a model decide only
//! how long loops run, never how full the vectors are, and a sample's result cannot depend on its
//! neighbours.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

use crate::backend::panels::{Column, ROWS};

/// The samples in a block.
pub(crate) const LANES: usize = 64;

/// The lanes of a block with few samples: one of the widest vectors. A lane's arithmetic is the same.
pub(super) const FEW: usize = 16;

/// One value of each sample of a block.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Lanes(pub [f32; LANES]);

impl Lanes {
    pub const ZERO: Self = Self([0.0; LANES]);

    #[inline(always)]
    pub fn vectors<S: Simd>(&self) -> &[S::f32s] {
        S::as_simd_f32s(&self.0).0
    }

    #[inline(always)]
    pub fn vectors_mut<S: Simd>(&mut self) -> &mut [S::f32s] {
        S::as_mut_simd_f32s(&mut self.0).0
    }

    /// `self += a * b`, in the first `USED` lanes.
    #[inline(always)]
    pub fn add_product<S: Simd, const USED: usize>(&mut self, simd: S, a: &Self, b: &Self) {
        for (index, sum) in self.vectors_mut::<S>()[..USED / S::F32_LANES].iter_mut().enumerate() {
            *sum = simd.mul_add_e_f32s(a.vectors::<S>()[index], b.vectors::<S>()[index], *sum);
        }
    }

    #[inline(always)]
    pub fn sum<S: Simd>(&self, simd: S) -> f32 {
        let mut sum = simd.splat_f32s(0.0);
        for &vector in self.vectors::<S>() {
            sum = simd.add_f32s(sum, vector);
        }
        simd.reduce_sum_f32s(sum)
    }
}

impl Deref for Lanes {
    type Target = [f32; LANES];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Lanes {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// Compiles `$body` for each instruction set and runs it for `$arch`. Only code that is inlined
/// into it gains, which is why kernels are `#[inline(always)]` and loop without closures.
macro_rules! vectorised {
    ($arch:expr, |$simd:ident| $body:expr) => {
        match $arch {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4($simd) => $crate::backend::cpu::simd::enter(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3($simd) => $crate::backend::cpu::simd::enter(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon($simd) => $crate::backend::cpu::simd::enter(
                $simd,
                #[inline(always)]
                || $body,
            ),
            _ => {
                let $simd = pulp::Scalar::new();
                $body
            }
        }
    };
}
pub(super) use vectorised;

/// The bound makes `body` a plain `FnOnce`. Any other closure is called through a shim that is
/// not inlined, and then neither is any vector instruction in it.
#[inline(always)]
pub(super) fn enter<S: Simd, R>(simd: S, body: impl FnOnce() -> R) -> R {
    simd.vectorize(body)
}

/// `sums += scalars * vectors^T`: one step of a product whose sums are in registers.
#[inline(always)]
pub(super) fn add_outer<S: Simd, const TALL: usize, const WIDE: usize>(
    simd: S,
    sums: &mut [[S::f32s; WIDE]; TALL],
    scalars: &[f32; TALL],
    vectors: &[S::f32s; WIDE],
) {
    add_outer_with(simd, fused(simd), sums, scalars, vectors);
}

/// `a * b + sum`, in some kind of number.
pub(super) trait MultiplyAdd<S: Simd>:
    Fn(S::f32s, S::f32s, S::f32s) -> S::f32s + Copy
{
}
impl<S: Simd, F: Fn(S::f32s, S::f32s, S::f32s) -> S::f32s + Copy> MultiplyAdd<S> for F {}

#[inline(always)]
fn fused<S: Simd>(simd: S) -> impl MultiplyAdd<S> {
    #[inline(always)]
    move |a, b, sum| simd.mul_add_e_f32s(a, b, sum)
}

#[inline(always)]
fn add_outer_with<S: Simd, const TALL: usize, const WIDE: usize>(
    simd: S,
    multiply_add: impl MultiplyAdd<S>,
    sums: &mut [[S::f32s; WIDE]; TALL],
    scalars: &[f32; TALL],
    vectors: &[S::f32s; WIDE],
) {
    for (sums, &scalar) in sums.iter_mut().zip(scalars) {
        for (sum, &vector) in sums.iter_mut().zip(vectors) {
            *sum = multiply_add(simd.splat_f32s(scalar), vector, *sum);
        }
    }
}

/// [`ROWS`] rows of results for one block.
pub(super) type Tile = [Lanes; ROWS];

/// [`affine`] for one panel, whose first column is its bias.
#[inline(always)]
pub(super) fn product<'a, S: Simd>(
    simd: S,
    panel: &[Column],
    rows: impl Iterator<Item = &'a Lanes> + Clone,
    tile: &mut Tile,
) {
    product_in::<S, LANES>(simd, panel, rows, tile);
}

/// The same in the first `USED` lanes alone: [`LANES`] or [`FEW`].
#[inline(always)]
pub(super) fn product_in<'a, S: Simd, const USED: usize>(
    simd: S,
    panel: &[Column],
    rows: impl Iterator<Item = &'a Lanes> + Clone,
    tile: &mut Tile,
) {
    gathered::<S, USED>(simd, panel[0], streamed(&panel[1..]), rows, tile);
}

/// `tile = bias + columns * rows`. It ends with the shorter of the two.
#[inline(always)]
pub(super) fn affine<'a, S: Simd>(
    simd: S,
    bias: Column,
    columns: &[Column],
    rows: impl Iterator<Item = &'a Lanes> + Clone,
    tile: &mut Tile,
) {
    gathered::<S, LANES>(simd, bias, streamed(columns), rows, tile);
}

/// Panels lie in the order in which they are used, and a large model's come from main memory. So
/// a product asks for the column that is this far on.
const AHEAD: usize = 256;

#[inline(always)]
pub(super) fn streamed(columns: &[Column]) -> impl Iterator<Item = [&f32; ROWS]> + Clone {
    columns.iter().map(|column| prefetched(column, AHEAD).each_ref())
}

/// Asks the cache for what lies so many items further on.
#[inline(always)]
pub(super) fn prefetched<T>(item: &T, _ahead: usize) -> &T {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is a part of x86-64, and a prefetch is only a hint: any address will do.
    #[allow(unsafe_code)]
    unsafe {
        let address = std::ptr::from_ref(item).wrapping_add(_ahead);
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    item
}

/// [`affine`], for weights that lie anywhere.
#[inline(always)]
pub(super) fn gathered<'a, 'b, S: Simd, const USED: usize>(
    simd: S,
    bias: Column,
    columns: impl Iterator<Item = [&'b f32; ROWS]> + Clone,
    rows: impl Iterator<Item = &'a Lanes> + Clone,
    tile: &mut Tile,
) {
    summed::<S, USED>(simd, fused(simd), bias, columns, rows, tile);
}

/// The same, in any kind of number.
#[inline(always)]
pub(super) fn summed<'a, 'b, S: Simd, const USED: usize>(
    simd: S,
    multiply_add: impl MultiplyAdd<S>,
    bias: Column,
    columns: impl Iterator<Item = [&'b f32; ROWS]> + Clone,
    rows: impl Iterator<Item = &'a Lanes> + Clone,
    tile: &mut Tile,
) {
    let vectors = USED / S::F32_LANES;
    match vectors.min(if S::REGISTER_COUNT >= 32 { 4 } else { 2 }) {
        4 => summed_by::<S, 4>(simd, multiply_add, vectors, bias, columns, rows, tile),
        2 => summed_by::<S, 2>(simd, multiply_add, vectors, bias, columns, rows, tile),
        _ => summed_by::<S, 1>(simd, multiply_add, vectors, bias, columns, rows, tile),
    }
}

/// Keeps `ROWS` by `WIDE` vectors of sums in registers.
#[inline(always)]
fn summed_by<'a, 'b, S: Simd, const WIDE: usize>(
    simd: S,
    multiply_add: impl MultiplyAdd<S>,
    vectors: usize,
    bias: Column,
    columns: impl Iterator<Item = [&'b f32; ROWS]> + Clone,
    rows: impl Iterator<Item = &'a Lanes> + Clone,
    tile: &mut Tile,
) {
    for part in 0..vectors / WIDE {
        let mut sums = [[simd.splat_f32s(0.0); WIDE]; ROWS];
        for (sums, bias) in sums.iter_mut().zip(bias) {
            *sums = [simd.splat_f32s(bias); WIDE];
        }
        for ([a, b, c, d], row) in columns.clone().zip(rows.clone()) {
            add_outer_with(
                simd,
                multiply_add,
                &mut sums,
                &[*a, *b, *c, *d],
                &row.vectors::<S>().as_chunks::<WIDE>().0[part],
            );
        }
        for (row, sums) in tile.iter_mut().zip(sums) {
            row.vectors_mut::<S>().as_chunks_mut::<WIDE>().0[part] = sums;
        }
    }
}

/// The dot product of each row on the left with each on the right, over all their blocks.
#[inline(always)]
pub(super) fn dots<'a, S: Simd>(
    simd: S,
    blocks: impl Iterator<Item = (&'a Tile, &'a Tile)> + Clone,
) -> [[f32; ROWS]; ROWS] {
    if S::REGISTER_COUNT >= 32 {
        dots_by::<S, 4>(simd, blocks)
    } else {
        dots_by::<S, 2>(simd, blocks)
    }
}

/// Keeps `ROWS` by `WIDE` vectors of sums in registers, and adds their lanes at the end.
#[inline(always)]
fn dots_by<'a, S: Simd, const WIDE: usize>(
    simd: S,
    blocks: impl Iterator<Item = (&'a Tile, &'a Tile)> + Clone,
) -> [[f32; ROWS]; ROWS] {
    let mut dots = [[0.0; ROWS]; ROWS];
    for part in 0..ROWS / WIDE {
        let mut sums = [[simd.splat_f32s(0.0); WIDE]; ROWS];
        for (left, right) in blocks.clone() {
            let right = &right.as_chunks::<WIDE>().0[part];
            for index in 0..LANES / S::F32_LANES {
                for (sums, left) in sums.iter_mut().zip(left) {
                    for (sum, right) in sums.iter_mut().zip(right) {
                        *sum = simd.mul_add_e_f32s(
                            left.vectors::<S>()[index],
                            right.vectors::<S>()[index],
                            *sum,
                        );
                    }
                }
            }
        }
        for (dots, sums) in dots.iter_mut().zip(sums) {
            for (dot, sum) in dots[part * WIDE..].iter_mut().zip(sums) {
                *dot = simd.reduce_sum_f32s(sum);
            }
        }
    }
    dots
}
