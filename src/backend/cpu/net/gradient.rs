//! A network's gradient. One thread takes a picture forwards and backwards, and the pictures'
//! gradients are added in order, so the sum does not depend on the number of threads.

use std::sync::Mutex;

use pulp::{Arch, Simd};
use rayon::prelude::*;

use super::field::{Pixels, Points, Tiling, add, collect_back};
use super::layer::Packed;
use super::products::{Group, Outer, Square, multiply, vectors};
use super::winograd::{self, PIXELS, POINTS};
use super::{NetProgram, Scratch, residual, unscaled};
use crate::backend::cpu::simd::vectorised;
use crate::backend::layers::{self, GROUP, Layer};
use crate::backend::{ERROR_FLOOR, Gradient};
use crate::lock;
use crate::picture::{Level, Pairs, Shape};
use crate::scratch::room;
use crate::stage::{GAIN, Net};

/// Blocks whose outer products are summed in registers. Their points fit the second-level cache.
const CHUNK: usize = 8;

/// What a step of training leaves for the next.
#[derive(Default)]
pub struct Workspace {
    program: NetProgram,
    /// Each layer's transpose.
    back: Vec<Packed>,
    /// One for each picture, laid out by [`layers::offsets`].
    gradients: Vec<Vec<Group>>,
    spare: Mutex<Vec<Tape>>,
}

/// What one thread keeps of a picture.
#[derive(Default)]
struct Tape {
    scratch: Scratch,
    /// The input of each layer, from the windows on.
    inputs: Vec<Vec<Pixels>>,
    /// The gradients of the detail, of a block's output, and of its hidden channels.
    slopes: [Vec<Pixels>; 3],
    sums: Vec<Square>,
}

impl Workspace {
    pub(in crate::backend::cpu) fn gradient(
        &mut self,
        arch: Arch,
        net: &Net,
        batch: &Pairs,
    ) -> Gradient {
        let layers: Vec<_> = net.layers().map(Layer::new).collect();
        self.program.pack(arch, net, &layers);
        self.back.resize_with(layers.len(), Packed::default);
        // Nothing goes back through the first layer.
        self.back[1..]
            .par_iter_mut()
            .zip(&layers[1..])
            .for_each(|(packed, layer)| packed.pack(arch, &layer.transposed()));

        let offsets: Vec<_> = layers::offsets(net).iter().map(|offset| offset / GROUP).collect();
        let (tiling, mut gradients) =
            (Tiling::new(net.grid(batch.source().shape())), std::mem::take(&mut self.gradients));
        let pairs: Vec<_> = batch.source().pictures().zip(batch.target().pictures()).collect();
        gradients.resize_with(pairs.len(), Vec::new);
        let errors = gradients.par_iter_mut().zip(pairs).map(|(gradient, (source, target))| {
            let mut tape = lock(&self.spare).pop().unwrap_or_default();
            let error =
                self.forwards(arch, (tiling, batch.source().shape()), [source, target], &mut tape);
            gradient.clear();
            gradient.resize(offsets[offsets.len() - 1], Group::ZERO);
            self.backwards(arch, tiling, &mut tape, &offsets, gradient);
            lock(&self.spare).push(tape);
            error
        });
        let errors = errors.collect();

        let (total, others) = gradients.split_at_mut(1);
        const PART: usize = 512;
        total[0].par_chunks_mut(PART).enumerate().for_each(|(part, total)| {
            vectorised!(arch, |simd| for other in &*others {
                for (total, other) in total.iter_mut().zip(&other[part * PART..]) {
                    total.add(simd, other);
                }
            })
        });
        let tensors = layers::unpadded(net, bytemuck::cast_slice(&total[0]));
        self.gradients = gradients;
        Gradient { errors, tensors }
    }

    /// Fills the tape up to the gradient of the detail, and returns the picture's error.
    fn forwards(
        &self,
        arch: Arch,
        (tiling, shape): (Tiling, Shape),
        [source, target]: [&[u8]; 2],
        tape: &mut Tape,
    ) -> f32 {
        let (program, Tape { scratch, inputs, slopes: [slopes, ..], .. }) = (&self.program, tape);
        inputs.resize_with(program.layers.len(), Vec::new);
        for (input, layer) in inputs.iter_mut().zip(&program.layers) {
            room(input, tiling.blocks() * layer.inputs);
        }
        vectorised!(arch, |_simd| scratch.input.load(program.cell, shape, source));
        for (block, windows) in inputs[0].chunks_exact_mut(program.layers[0].inputs).enumerate() {
            scratch.input.windows(tiling, block, windows);
        }
        program.embed(arch, tiling, scratch, &mut inputs[1]);
        for (index, layers) in program.blocks().iter().enumerate() {
            let [from, hidden, to, ..] = &mut inputs[1 + 2 * index..] else { break };
            to.copy_from_slice(from);
            residual(arch, layers, tiling, scratch, hidden, to);
        }

        let (field, groups) = (&inputs[inputs.len() - 1], program.base.outputs);
        let (rows, len) = (program.cell.side, program.cell.row_len());
        let (slopes, mut squares) = (room(slopes, tiling.blocks() * groups), 0.0);
        // Where each channel's new pixel lies in the target, from the first.
        let places =
            (0..rows * len).map(|channel| channel / len * len * tiling.width + channel % len);
        let places: Vec<_> = places.collect();
        for (block, slopes) in slopes.chunks_exact_mut(groups).enumerate() {
            program.enlarge(arch, (tiling, field, block), scratch);
            for ((slopes, values), places) in
                slopes.iter_mut().zip(&scratch.enlarged).zip(places.chunks(GROUP))
            {
                tiling.for_pixels(block, |site, pixel, x, y| {
                    let levels = &target[(y * rows * tiling.width + x) * len..];
                    let (share, mut own) = (scratch.input.share(x, y), 0.0);
                    let channels = slopes[pixel][site].0.iter_mut().zip(&values[pixel][site].0);
                    for ((slope, &value), &place) in channels.zip(places) {
                        let error = unscaled(value) - levels[place].value() * (1.0 / u8::WHITE);
                        (*slope, own) = (share * error, own + error * error);
                    }
                    squares += f64::from(own);
                });
            }
        }
        let (len, error) = (target.len() as f32, (squares / target.len() as f64) as f32);
        let factor = 2.0 / (GAIN * len * (error + ERROR_FLOOR));
        bytemuck::cast_slice_mut::<_, f32>(slopes).iter_mut().for_each(|slope| *slope *= factor);
        error
    }

    fn backwards(
        &self,
        arch: Arch,
        tiling: Tiling,
        tape: &mut Tape,
        offsets: &[usize],
        gradient: &mut [Group],
    ) {
        let Tape { scratch, inputs, slopes: [detail, slopes, hidden], sums } = tape;
        let (groups, last) = (self.program.groups(), inputs.len() - 1);
        let [slopes, hidden] = [slopes, hidden].map(|field| room(field, tiling.blocks() * groups));
        slopes.fill(bytemuck::Zeroable::zeroed());
        // Layer 0 embeds; after it, odd layers are spatial and even ones pointwise.
        for (index, (input, back)) in inputs.iter().zip(&self.back).enumerate().rev() {
            let Scratch { points, enlarged, .. } = scratch;
            let gradient = &mut gradient[offsets[index]..offsets[index + 1]];
            if index % 2 == 1 {
                let output = if index == last { &detail[..] } else { &*hidden };
                sum_spatial(arch, tiling, [input, output], points, sums, gradient);
                let own = room(enlarged, groups);
                for (block, slopes) in slopes.chunks_exact_mut(groups).enumerate() {
                    back.convolve(arch, (tiling, output, block), f32::MIN, points, own);
                    vectorised!(arch, |simd| add(simd, own, &back.biases, slopes));
                    tiling.trim(block, slopes);
                }
                continue;
            }
            sum_pointwise(arch, tiling, [input, slopes], sums, gradient);
            if index > 0 {
                let blocks = slopes.chunks_exact(groups).zip(input.chunks_exact(groups));
                for ((slopes, input), hidden) in blocks.zip(hidden.chunks_exact_mut(groups)) {
                    multiply(arch, slopes, &back.weights, hidden);
                    vectorised!(arch, |_simd| mask(input, hidden));
                }
            }
        }

        let positions = &mut gradient[offsets[last + 1]..];
        for (block, slopes) in slopes.chunks_exact(groups).enumerate().take(positions.len()) {
            tiling.for_pixels(block, |site, pixel, x, y| {
                let positions = positions[(y * tiling.width + x) * groups..].iter_mut();
                positions.zip(slopes).for_each(|(position, slab)| *position = slab[pixel][site]);
            });
        }
    }
}

/// Zeroes the slopes where the rectified values are zero.
#[inline(always)]
fn mask(values: &[Pixels], slopes: &mut [Pixels]) {
    let values: &[f32] = bytemuck::cast_slice(values);
    for (slope, &value) in bytemuck::cast_slice_mut::<_, f32>(slopes).iter_mut().zip(values) {
        *slope = if value > 0.0 { *slope } else { 0.0 };
    }
}

/// Adds the gradient of a pointwise layer, given its input and the gradient of its output.
fn sum_pointwise(
    arch: Arch,
    tiling: Tiling,
    [left, right]: [&[Pixels]; 2],
    sums: &mut Vec<Square>,
    gradient: &mut [Group],
) {
    let (left_groups, outputs) = (left.len() / tiling.blocks(), right.len() / tiling.blocks());
    let sums = room(sums, outputs);
    for (left, right) in left.chunks(CHUNK * left_groups).zip(right.chunks(CHUNK * outputs)) {
        for group in 0..left_groups {
            Outer { left, left_groups, group, right, points: 0..PIXELS, sums }.sum(arch);
            vectorised!(arch, |simd| for (output, square) in sums.iter().enumerate() {
                for (input, sum) in (group * GROUP..).zip(square) {
                    gradient[input * outputs + output].add(simd, sum);
                }
            });
        }
    }
    vectorised!(arch, |simd| sum_biases(simd, right, outputs, gradient));
}

/// The same for nine taps. The outer products are summed at Winograd's points.
fn sum_spatial(
    arch: Arch,
    tiling: Tiling,
    [input, output]: [&[Pixels]; 2],
    points: &mut Vec<Points>,
    sums: &mut Vec<Square>,
    gradient: &mut [Group],
) {
    let (left_groups, outputs) = (input.len() / tiling.blocks(), output.len() / tiling.blocks());
    let (sums, pitch) = (room(sums, POINTS * outputs), left_groups * GROUP * outputs);
    for (chunk, output) in output.chunks(CHUNK * outputs).enumerate() {
        let len = output.len() / outputs * left_groups;
        let (left, right) = room(points, len + output.len()).split_at_mut(len);
        for (block, left) in (chunk * CHUNK..).zip(left.chunks_exact_mut(left_groups)) {
            tiling.spread(arch, input, block, left);
        }
        vectorised!(arch, |simd| collect_back(simd, output, right));
        for group in 0..left_groups {
            for (point, sums) in sums.chunks_exact_mut(outputs).enumerate() {
                Outer { left, left_groups, group, right, points: point..point + 1, sums }.sum(arch);
            }
            let gradient = &mut gradient[group * GROUP * outputs..];
            vectorised!(arch, |simd| add_taps(simd, sums, pitch, gradient));
        }
    }
    vectorised!(arch, |simd| sum_biases(simd, output, outputs, gradient));
}

/// Takes one group of inputs' sums from points to taps, which lie `pitch` apart in the gradient.
#[inline(always)]
fn add_taps<S: Simd>(simd: S, sums: &[Square], pitch: usize, gradient: &mut [Group]) {
    let outputs = sums.len() / POINTS;
    for output in 0..outputs {
        for index in 0..GROUP * vectors::<S>() {
            let input = index / vectors::<S>();
            winograd::filter_back(
                simd,
                #[inline(always)]
                |y, x| sums[(6 * y + x) * outputs + output][input].get::<S>(index),
                #[inline(always)]
                |y, x, sum| {
                    let total = &mut gradient[(3 * y + x) * pitch + input * outputs + output];
                    total.set::<S>(index, simd.add_f32s(total.get::<S>(index), sum));
                },
            );
        }
    }
}

#[inline(always)]
fn sum_biases<S: Simd>(simd: S, slopes: &[Pixels], groups: usize, gradient: &mut [Group]) {
    let first = gradient.len() - groups;
    for (index, slab) in slopes.iter().enumerate() {
        // A sum for each site keeps the additions independent.
        let mut sums = slab[0];
        for sites in &slab[1..] {
            for (sum, site) in sums.iter_mut().zip(sites) {
                sum.add(simd, site);
            }
        }
        for sum in &sums {
            gradient[first + index % groups].add(simd, sum);
        }
    }
}
