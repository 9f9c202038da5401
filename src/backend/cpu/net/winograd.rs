//! The transforms of Winograd's F(4x4, 3x3), after A. Lavin and S. Gray, "Fast Algorithms for
//! Convolutional Neural Networks", CVPR 2016. A tile of 4x4 results is
//! `A^T ((G g G^T) * (B^T d B)) A`, which takes 36 multiplications where plain convolution takes 144.

use std::ops::{Add, Mul, Sub};

use pulp::Simd;

/// The side of a tile.
pub(super) const SIDE: usize = 4;

/// The pixels of a tile, and the points of its transform.
pub(super) const PIXELS: usize = SIDE * SIDE;
pub(super) const POINTS: usize = 36;

/// A vector with operators.
#[derive(Clone, Copy)]
pub(super) struct Vector<S: Simd>(pub S, pub S::f32s);

impl<S: Simd> Vector<S> {
    /// `self + factor * other`.
    #[inline(always)]
    fn plus(self, factor: f32, other: Self) -> Self {
        Self(self.0, self.0.mul_add_e_f32s(self.0.splat_f32s(factor), other.1, self.1))
    }
}

impl<S: Simd> Add for Vector<S> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0, self.0.add_f32s(self.1, other.1))
    }
}

impl<S: Simd> Sub for Vector<S> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0, self.0.sub_f32s(self.1, other.1))
    }
}

impl<S: Simd> Mul<f32> for Vector<S> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: f32) -> Self {
        Self(self.0, self.0.mul_f32s(self.1, self.0.splat_f32s(factor)))
    }
}

/// Declares a transform of a square by what it does to each line. The lines are spelled out,
/// since a loop that a compiler left rolled would keep the square out of registers.
macro_rules! transform {
    ($(#[$doc:meta])* $name:ident, $from:literal [$($row:literal)+] -> $to:literal [$($column:literal)+], |$line:pat_param| $body:expr) => {
        $(#[$doc])*
        /// It calls `read(row, column)` and `write(row, column, vector)`, which must be inlined.
        #[inline(always)]
        pub(super) fn $name<S: Simd>(
            simd: S,
            read: impl Fn(usize, usize) -> S::f32s,
            mut write: impl FnMut(usize, usize, S::f32s),
        ) {
            #[inline(always)]
            fn line<S: Simd>($line: [Vector<S>; $from]) -> [Vector<S>; $to] {
                $body
            }
            #[inline(always)]
            fn across<S: Simd>(simd: S, read: &impl Fn(usize, usize) -> S::f32s, row: usize) -> [Vector<S>; $to] {
                line([$(Vector(simd, read(row, $row))),+])
            }
            #[inline(always)]
            fn down<S: Simd>(rows: &[[Vector<S>; $to]; $from], write: &mut impl FnMut(usize, usize, S::f32s), column: usize) {
                let results = line([$(rows[$row][column]),+]);
                $(write($column, column, results[$column].1);)+
            }
            let rows = [$(across(simd, &read, $row)),+];
            $(down(&rows, &mut write, $column);)+
        }
    };
}

transform! {
    /// `B^T d B`: from a tile and the pixels around it to points.
    spread, 6 [0 1 2 3 4 5] -> 6 [0 1 2 3 4 5], |[a, b, c, d, e, f]| {
        let (near, far) = ((e.plus(-4.0, c), d.plus(-4.0, b)), (e - c, d - b));
        [
            far.0.plus(4.0, a - c),
            near.0 + near.1,
            near.0 - near.1,
            far.0.plus(2.0, far.1),
            far.0.plus(-2.0, far.1),
            (f - d).plus(-4.0, far.1),
        ]
    }
}

transform! {
    /// `A^T m A`: from points to a tile.
    collect, 6 [0 1 2 3 4 5] -> 4 [0 1 2 3], |[a, b, c, d, e, f]| {
        let (near, far) = ((b + c, b - c), (d + e, d - e));
        [a + near.0 + far.0, near.1.plus(2.0, far.1), near.0.plus(4.0, far.0), near.1.plus(8.0, far.1) + f]
    }
}

transform! {
    /// `A y A^T`: the transpose of [`collect`].
    collect_back, 4 [0 1 2 3] -> 6 [0 1 2 3 4 5], |[a, b, c, d]| {
        let (near, far) = ((a + c, b + d), (a.plus(4.0, c), b.plus(4.0, d)));
        [a, near.0 + near.1, near.0 - near.1, far.0.plus(2.0, far.1), far.0.plus(-2.0, far.1), d]
    }
}

transform! {
    /// `G g G^T`: from taps to points.
    filter, 3 [0 1 2] -> 6 [0 1 2 3 4 5], |[a, b, c]| {
        let (near, far) = ((a + c) * (-1.0 / 6.0), a.plus(4.0, c) * (1.0 / 24.0));
        [
            a * 0.25,
            near.plus(-1.0 / 6.0, b),
            near.plus(1.0 / 6.0, b),
            far.plus(1.0 / 12.0, b),
            far.plus(-1.0 / 12.0, b),
            c,
        ]
    }
}

transform! {
    /// `G^T u G`: the transpose of [`filter`].
    filter_back, 6 [0 1 2 3 4 5] -> 3 [0 1 2], |[a, b, c, d, e, f]| {
        let (near, far) = ((b + c) * (-1.0 / 6.0), d + e);
        [
            near.plus(0.25, a).plus(1.0 / 24.0, far),
            ((c - b) * (1.0 / 6.0)).plus(1.0 / 12.0, d - e),
            near.plus(1.0 / 6.0, far) + f,
        ]
    }
}
