//! A picture's channels, as tiles of 4x4 pixels in blocks. A *field* holds all groups of channels
//! of one block after another, and is zero outside the picture.

use pulp::{Arch, Simd};

use super::products::{Group, SITES, Slab, vectors};
use super::winograd::{self, PIXELS, POINTS, SIDE};
use crate::backend::cpu::simd::vectorised;
use crate::picture::Shape;

pub(super) type Pixels = Slab<PIXELS>;
pub(super) type Points = Slab<POINTS>;

static OUTSIDE: Pixels = [[Group::ZERO; SITES]; PIXELS];

/// Where the tiles of a picture lie. They are numbered by rows.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    pub width: usize,
    pub height: usize,
    across: usize,
    down: usize,
}

/// The part of a tile that lies in the picture.
pub(super) struct Tile {
    pub left: usize,
    pub top: usize,
    pub width: usize,
    pub height: usize,
}

impl Tiling {
    pub fn new(Shape { width, height, .. }: Shape) -> Self {
        Self { width, height, across: width.div_ceil(SIDE), down: height.div_ceil(SIDE) }
    }

    pub fn blocks(self) -> usize {
        (self.across * self.down).div_ceil(SITES)
    }

    /// The most blocks from a tile to one that touches it.
    pub fn farthest_neighbour(self) -> usize {
        (self.across + 1).div_ceil(SITES)
    }

    #[inline(always)]
    pub fn tile(self, block: usize, site: usize) -> Tile {
        let index = block * SITES + site;
        let (left, top) = (index % self.across * SIDE, index / self.across * SIDE);
        let (width, height) = (self.width - left, self.height.saturating_sub(top));
        Tile { left, top, width: width.min(SIDE), height: height.min(SIDE) }
    }

    /// Calls `visit(site, pixel, x, y)`, which must be inlined, for a block's part of the picture.
    #[inline(always)]
    pub fn for_pixels(self, block: usize, mut visit: impl FnMut(usize, usize, usize, usize)) {
        for site in 0..SITES {
            let Tile { left, top, width, height } = self.tile(block, site);
            for y in 0..height {
                for x in 0..width {
                    visit(site, y * SIDE + x, left + x, top + y);
                }
            }
        }
    }

    /// Zeroes what lies outside the picture.
    pub fn trim(self, block: usize, slabs: &mut [Pixels]) {
        for site in 0..SITES {
            let Tile { width, height, .. } = self.tile(block, site);
            if width * height < PIXELS {
                for pixel in
                    (0..PIXELS).filter(|pixel| pixel % SIDE >= width || pixel / SIDE >= height)
                {
                    slabs.iter_mut().for_each(|slab| slab[pixel][site] = Group::ZERO);
                }
            }
        }
    }

    /// Transforms each tile of a block, with the pixels around it.
    pub fn spread(self, arch: Arch, field: &[Pixels], block: usize, to: &mut [Points]) {
        vectorised!(arch, |simd| self.spread_with(simd, field, block, to));
    }

    #[inline(always)]
    fn spread_with<S: Simd>(self, simd: S, field: &[Pixels], block: usize, to: &mut [Points]) {
        let groups = to.len();
        for site in 0..SITES {
            let index = block * SITES + site;
            let (column, row) = (index % self.across, index / self.across);
            let mut around = [(&[][..], 0); 9];
            for (place, tile) in around.iter_mut().enumerate() {
                let (x, y) =
                    ((column + place % 3).wrapping_sub(1), (row + place / 3).wrapping_sub(1));
                if x < self.across && y < self.down {
                    let index = y * self.across + x;
                    *tile = (&field[index / SITES * groups..], index % SITES);
                }
            }
            for (group, points) in to.iter_mut().enumerate() {
                for vector in 0..vectors::<S>() {
                    winograd::spread(
                        simd,
                        #[inline(always)]
                        |y, x| {
                            let (x, y) = (x + SIDE - 1, y + SIDE - 1);
                            let (slabs, index) = around[y / SIDE * 3 + x / SIDE];
                            let slab = slabs.get(group).unwrap_or(&OUTSIDE);
                            slab[y % SIDE * SIDE + x % SIDE][index % SITES].get::<S>(vector)
                        },
                        #[inline(always)]
                        |y, x, value| points[6 * y + x][site].set::<S>(vector, value),
                    );
                }
            }
        }
    }
}

/// From points to pixels, plus the biases, and no less than `floor`.
#[inline(always)]
pub(super) fn collect<S: Simd>(
    simd: S,
    from: &[Points],
    biases: &[Group],
    floor: f32,
    to: &mut [Pixels],
) {
    for ((points, biases), pixels) in from.iter().zip(biases).zip(to) {
        for index in 0..SITES * vectors::<S>() {
            let (site, bias) = (index / vectors::<S>(), biases.get::<S>(index));
            winograd::collect(
                simd,
                #[inline(always)]
                |y, x| points[6 * y + x][site].get::<S>(index),
                #[inline(always)]
                |y, x, value| {
                    let value = simd.max_f32s(simd.splat_f32s(floor), simd.add_f32s(value, bias));
                    pixels[SIDE * y + x][site].set::<S>(index, value);
                },
            );
        }
    }
}

/// The transpose of [`collect`], without its biases and floor.
#[inline(always)]
pub(super) fn collect_back<S: Simd>(simd: S, from: &[Pixels], to: &mut [Points]) {
    for (pixels, points) in from.iter().zip(to) {
        for index in 0..SITES * vectors::<S>() {
            let site = index / vectors::<S>();
            winograd::collect_back(
                simd,
                #[inline(always)]
                |y, x| pixels[SIDE * y + x][site].get::<S>(index),
                #[inline(always)]
                |y, x, value| points[6 * y + x][site].set::<S>(index, value),
            );
        }
    }
}

/// `to += from + biases`. Without `from`, it adds the biases alone.
#[inline(always)]
pub(super) fn add<S: Simd>(simd: S, from: &[Pixels], biases: &[Group], to: &mut [Pixels]) {
    for (group, (to, bias)) in to.iter_mut().zip(biases).enumerate() {
        for (to, from) in
            to.as_flattened_mut().iter_mut().zip(from.get(group).unwrap_or(&OUTSIDE).as_flattened())
        {
            let mut sum = *bias;
            sum.add(simd, from);
            to.add(simd, &sum);
        }
    }
}
