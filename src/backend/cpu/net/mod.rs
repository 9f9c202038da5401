//! Fused inference of a network. One thread takes a picture from levels to levels, and each block
//! of tiles goes through a whole residual block in the first-level cache.

mod field;
mod gradient;
mod input;
mod layer;
mod products;
mod winograd;

use std::sync::Mutex;

use pulp::{Arch, Simd};
use rayon::prelude::*;

use self::field::{Pixels, Points, Tiling, add};
pub use self::gradient::Workspace;
use self::input::Input;
use self::layer::Packed;
use self::products::{Group, SITES, multiply, vectors};
use self::winograd::PIXELS;
use super::simd::vectorised;
use crate::backend::layers::{self, Cell, GROUP, Layer};
use crate::lock;
use crate::picture::{Level, Shape};
use crate::scratch::room;
use crate::stage::{GAIN, MAX_CHANNELS, Net};

#[derive(Default)]
pub struct NetProgram {
    /// In the order of [`Net::layers`].
    layers: Vec<Packed>,
    base: Packed,
    positions: Vec<Group>,
    cell: Cell,
    /// What earlier pictures are done with.
    spare: Mutex<Vec<(Scratch, Vec<Pixels>)>>,
}

/// What one thread keeps of a picture, besides its fields.
#[derive(Default)]
struct Scratch {
    input: Input,
    points: Vec<Points>,
    /// One block's, but for leftovers outside the picture.
    windows: Vec<Pixels>,
    /// See [`residual`].
    waiting: Vec<Pixels>,
    /// One block's base, and its detail.
    enlarged: Vec<Pixels>,
}

impl NetProgram {
    pub(super) fn new(arch: Arch, net: &Net) -> Self {
        let mut program = Self::default();
        program.pack(arch, net, &net.layers().map(Layer::new).collect::<Vec<_>>());
        program
    }

    fn pack(&mut self, arch: Arch, net: &Net, layers: &[Layer]) {
        self.layers.resize_with(layers.len(), Packed::default);
        self.layers.par_iter_mut().zip(layers).for_each(|(packed, layer)| packed.pack(arch, layer));
        if self.base.weights.is_empty() {
            self.cell = Cell::of(net);
            self.base.pack(arch, &Layer::base(net));
        }
        self.positions = bytemuck::pod_collect_to_vec(&layers::positions(net));
    }

    /// The groups of channels of a field.
    fn groups(&self) -> usize {
        self.layers[0].outputs
    }

    /// The spatial and pointwise layer of each block.
    fn blocks(&self) -> &[[Packed; 2]] {
        self.layers[1..].as_chunks().0
    }

    pub(super) fn run<T: Level>(
        &self,
        arch: Arch,
        [from, to]: [Shape; 2],
        input: &[T],
        output: &mut [T],
    ) {
        let (tiling, groups) = (Tiling::new(self.cell.grid(to)), self.groups());
        let pictures = input.par_chunks(from.len()).zip(output.par_chunks_mut(to.len()));
        pictures.for_each(|(input, output)| {
            let (mut scratch, mut fields) = lock(&self.spare).pop().unwrap_or_default();
            let (field, hidden) = room(&mut fields, (tiling.blocks() + 1) * groups)
                .split_at_mut(tiling.blocks() * groups);
            vectorised!(arch, |_simd| scratch.input.load(self.cell, from, input));
            self.embed(arch, tiling, &mut scratch, field);
            for layers in self.blocks() {
                residual(arch, layers, tiling, &mut scratch, hidden, field);
            }
            let levels = &mut vec![T::zeroed(); self.base.outputs * PIXELS * SITES * GROUP];
            for block in 0..tiling.blocks() {
                let values = self.enlarge(arch, (tiling, field, block), &mut scratch);
                vectorised!(arch, |_simd| round(values, levels));
                // With a known scale, each row of new pixels is one move.
                match [self.cell.side, self.cell.row_len()] {
                    [4, 4] => store((tiling, block), [4, 4], levels, to, output),
                    [2, 2] => store((tiling, block), [2, 2], levels, to, output),
                    cell => store((tiling, block), cell, levels, to, output),
                }
            }
            lock(&self.spare).push((scratch, fields));
        });
    }

    /// From the scratch's input to the first field.
    fn embed(&self, arch: Arch, tiling: Tiling, scratch: &mut Scratch, field: &mut [Pixels]) {
        let layer = &self.layers[0];
        let windows = room(&mut scratch.windows, layer.inputs);
        for (block, slabs) in field.chunks_exact_mut(layer.outputs).enumerate() {
            scratch.input.windows(tiling, block, windows);
            multiply(arch, windows, &layer.weights, slabs);
            vectorised!(arch, |simd| add(simd, &[], &layer.biases, slabs));
            if !self.positions.is_empty() {
                vectorised!(arch, |simd| self.add_positions(simd, tiling, block, slabs));
            }
            tiling.trim(block, slabs);
        }
    }

    #[inline(always)]
    fn add_positions<S: Simd>(&self, simd: S, tiling: Tiling, block: usize, slabs: &mut [Pixels]) {
        tiling.for_pixels(
            block,
            #[inline(always)]
            |site, pixel, x, y| {
                let biases = &self.positions[(y * tiling.width + x) * slabs.len()..];
                for (slab, biases) in slabs.iter_mut().zip(biases) {
                    slab[pixel][site].add(simd, biases);
                }
            },
        );
    }

    /// The new pixels of one block, as channels on the network's scale.
    fn enlarge<'a>(
        &self,
        arch: Arch,
        source: (Tiling, &[Pixels], usize),
        scratch: &'a mut Scratch,
    ) -> &'a [Pixels] {
        let Scratch { input, points, windows, enlarged, .. } = scratch;
        let (layer, (tiling, _, block)) = (&self.layers[self.layers.len() - 1], source);
        let (values, detail) = room(enlarged, 2 * layer.outputs).split_at_mut(layer.outputs);
        input.windows(tiling, block, windows);
        multiply(arch, windows, &self.base.weights, values);
        layer.convolve(arch, source, f32::MIN, points, detail);
        for (values, detail) in values.iter_mut().zip(&*detail) {
            vectorised!(arch, |simd| add_detail(simd, (tiling, block), input, detail, values));
        }
        values
    }
}

#[inline(always)]
fn add_detail<S: Simd>(
    simd: S,
    (tiling, block): (Tiling, usize),
    input: &Input,
    detail: &Pixels,
    values: &mut Pixels,
) {
    tiling.for_pixels(
        block,
        #[inline(always)]
        |site, pixel, x, y| {
            let (share, values) = (simd.splat_f32s(input.share(x, y)), &mut values[pixel][site]);
            for index in 0..vectors::<S>() {
                let detail = detail[pixel][site].get::<S>(index);
                values.set::<S>(index, simd.mul_add_e_f32s(share, detail, values.get::<S>(index)));
            }
        },
    );
}

/// One residual block, in place. `hidden` is a field too, or else room for one block.
///
/// What a block of tiles gains waits in a ring until the last of its neighbours has read it.
fn residual(
    arch: Arch,
    [spatial, pointwise]: &[Packed; 2],
    tiling: Tiling,
    Scratch { points, waiting, .. }: &mut Scratch,
    hidden: &mut [Pixels],
    field: &mut [Pixels],
) {
    let (groups, lag, len) = (spatial.outputs, tiling.farthest_neighbour(), hidden.len());
    let waiting = room(waiting, (lag + 1) * groups);
    let slot = |block: usize| block % (lag + 1) * groups..(block % (lag + 1) + 1) * groups;
    for block in 0..tiling.blocks() + lag {
        if block < tiling.blocks() {
            let hidden = &mut hidden[block * groups % len..][..groups];
            spatial.convolve(arch, (tiling, field, block), 0.0, points, hidden);
            multiply(arch, hidden, &pointwise.weights, &mut waiting[slot(block)]);
        }
        if let Some(done) = block.checked_sub(lag) {
            let slabs = &mut field[done * groups..][..groups];
            vectorised!(arch, |simd| add(simd, &waiting[slot(done)], &pointwise.biases, slabs));
            tiling.trim(done, slabs);
        }
    }
}

/// From the network's scale to that of 0 to 1.
#[inline(always)]
fn unscaled(value: f32) -> f32 {
    value * (1.0 / GAIN) + 0.5
}

#[inline(always)]
fn round<T: Level>(values: &[Pixels], levels: &mut [T]) {
    for (level, &value) in levels.iter_mut().zip(bytemuck::cast_slice::<_, f32>(values)) {
        *level = T::nearest(unscaled(value) * T::WHITE);
    }
}

/// Puts a block's new levels in the picture: `rows` rows of `len` for each place, as far as they fit.
#[inline(always)]
fn store<T: Level>(
    (tiling, block): (Tiling, usize),
    [rows, len]: [usize; 2],
    levels: &[T],
    shape: Shape,
    picture: &mut [T],
) {
    let (groups, mut own) =
        (levels.as_chunks::<GROUP>().0, [[T::zeroed(); GROUP]; MAX_CHANNELS / GROUP]);
    tiling.for_pixels(
        block,
        #[inline(always)]
        |site, pixel, x, y| {
            for group in 0..(rows * len).div_ceil(GROUP) {
                own[group] = groups[(group * PIXELS + pixel) * SITES + site];
            }
            let (own, room) = (own.as_flattened(), shape.row_len() - x * len);
            for row in 0..rows.min(shape.height - y * rows) {
                let to = &mut picture[(y * rows + row) * shape.row_len() + x * len..];
                if room >= len {
                    to[..len].copy_from_slice(&own[row * len..][..len]);
                } else {
                    to[..room].copy_from_slice(&own[row * len..][..room]);
                }
            }
        },
    );
}
