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

use self::field::{Pixels, Points, Tiling, add, room};
pub use self::gradient::Workspace;
use self::input::Input;
use self::layer::Packed;
use self::products::{Group, multiply};
use super::simd::vectorised;
use crate::backend::layers::{self, GROUP, Layer};
use crate::lock;
use crate::picture::{Level, Shape};
use crate::stage::{GAIN, Net};

#[derive(Default)]
pub struct NetProgram {
    /// In the order of [`Net::layers`].
    layers: Vec<Packed>,
    bicubic: Packed,
    positions: Vec<Group>,
    scale: usize,
    /// What earlier pictures are done with.
    spare: Mutex<Vec<(Scratch, Vec<Pixels>)>>,
}

/// What one thread keeps of a picture, besides its fields.
#[derive(Default)]
struct Scratch {
    input: Input,
    points: Vec<Points>,
    /// Of one block. Their padding stays zero.
    windows: Vec<Pixels>,
    /// One block's bicubic enlargement, and its detail.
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
        let packed = self.layers.par_iter_mut().zip(layers);
        packed.for_each(|(packed, layer)| vectorised!(arch, |simd| packed.pack(simd, layer)));
        self.scale = net.enlarge.scale;
        self.bicubic.pack(pulp::Scalar::new(), &Layer::bicubic(self.scale));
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
        let (tiling, groups) = (Tiling::new(from), self.groups());
        let pictures = input.par_chunks(from.len()).zip(output.par_chunks_mut(to.len()));
        pictures.for_each(|(input, output)| {
            let (mut scratch, mut fields) = lock(&self.spare).pop().unwrap_or_default();
            let len = tiling.blocks() * groups;
            let (mut field, rest) = room(&mut fields, 2 * len + groups).split_at_mut(len);
            let (mut next, hidden) = rest.split_at_mut(len);
            vectorised!(arch, |simd| self.embed(simd, tiling, input, &mut scratch, field));
            for layers in self.blocks() {
                vectorised!(arch, |simd| residual(
                    simd,
                    layers,
                    tiling,
                    field,
                    &mut scratch,
                    hidden,
                    next
                ));
                std::mem::swap(&mut field, &mut next);
            }
            vectorised!(arch, |simd| for block in 0..tiling.blocks() {
                let values = self.enlarge(simd, (tiling, field, block), &mut scratch);
                // With a known scale, each row of new pixels is one move.
                match self.scale {
                    4 => store(tiling, block, 4, values, output),
                    2 => store(tiling, block, 2, values, output),
                    scale => store(tiling, block, scale, values, output),
                }
            });
            lock(&self.spare).push((scratch, fields));
        });
    }

    #[inline(always)]
    fn embed<S: Simd, T: Level>(
        &self,
        simd: S,
        tiling: Tiling,
        picture: &[T],
        scratch: &mut Scratch,
        field: &mut [Pixels],
    ) {
        let (layer, input) = (&self.layers[0], &mut scratch.input);
        let windows = room(&mut scratch.windows, layer.inputs);
        input.load(tiling, picture);
        for (block, slabs) in field.chunks_exact_mut(layer.outputs).enumerate() {
            input.windows(tiling, block, windows);
            multiply(simd, windows, &layer.weights, slabs);
            add(&[], &layer.biases, slabs);
            if !self.positions.is_empty() {
                tiling.for_pixels(
                    block,
                    #[inline(always)]
                    |site, pixel, x, y| {
                        let biases = &self.positions[(y * tiling.width + x) * layer.outputs..];
                        for (slab, biases) in slabs.iter_mut().zip(biases) {
                            slab[pixel][site].add(biases);
                        }
                    },
                );
            }
            tiling.trim(block, slabs);
        }
    }

    /// The new pixels of one block, from 0 to 1, as channels.
    #[inline(always)]
    fn enlarge<'a, S: Simd>(
        &self,
        simd: S,
        source: (Tiling, &[Pixels], usize),
        scratch: &'a mut Scratch,
    ) -> &'a [Pixels] {
        let Scratch { input, points, windows, enlarged } = scratch;
        let (layer, (tiling, _, block)) = (&self.layers[self.layers.len() - 1], source);
        let (values, detail) = room(enlarged, 2 * layer.outputs).split_at_mut(layer.outputs);
        input.windows(tiling, block, windows);
        multiply(simd, windows, &self.bicubic.weights, values);
        layer.convolve(simd, source, f32::MIN, points, detail);
        tiling.for_pixels(
            block,
            #[inline(always)]
            |site, pixel, x, y| {
                let share = input.share(x, y);
                for (values, detail) in values.iter_mut().zip(&*detail) {
                    let (mut own, detail) = (values[pixel][site], detail[pixel][site]);
                    for (value, detail) in own.0.iter_mut().zip(detail.0) {
                        *value = (*value + share * detail) * (1.0 / GAIN) + 0.5;
                    }
                    values[pixel][site] = own;
                }
            },
        );
        values
    }
}

/// One residual block, from field to field. `hidden` is a field too, or else room for one block.
#[inline(always)]
fn residual<S: Simd>(
    simd: S,
    [spatial, pointwise]: &[Packed; 2],
    tiling: Tiling,
    from: &[Pixels],
    scratch: &mut Scratch,
    hidden: &mut [Pixels],
    to: &mut [Pixels],
) {
    let (groups, room) = (spatial.outputs, hidden.len());
    for (block, slabs) in to.chunks_exact_mut(groups).enumerate() {
        let hidden = &mut hidden[block * groups % room..][..groups];
        spatial.convolve(simd, (tiling, from, block), 0.0, &mut scratch.points, hidden);
        multiply(simd, hidden, &pointwise.weights, slabs);
        add(&from[block * groups..], &pointwise.biases, slabs);
        tiling.trim(block, slabs);
    }
}

/// Rounds a block's new pixels, and puts them in their places.
#[inline(always)]
fn store<T: Level>(
    tiling: Tiling,
    block: usize,
    scale: usize,
    values: &[Pixels],
    picture: &mut [T],
) {
    let mut levels = [[T::zeroed(); GROUP]; crate::stage::MAX_NET_SCALE.pow(2) / GROUP];
    tiling.for_pixels(
        block,
        #[inline(always)]
        |site, pixel, x, y| {
            for (levels, values) in levels.iter_mut().zip(values) {
                for (level, value) in levels.iter_mut().zip(values[pixel][site].0) {
                    *level = T::nearest(value * T::WHITE);
                }
            }
            for row in 0..scale {
                picture[((y * scale + row) * tiling.width + x) * scale..][..scale]
                    .copy_from_slice(&levels.as_flattened()[row * scale..][..scale]);
            }
        },
    );
}
