//! Separable resampling: across, then down, a strip of rows at a time. Each pass is a banded
//! matrix product, with neighbouring levels of the output along the lanes. That needs no gathers,
//! whatever the scale and the channels.

use std::ops::Range;

use pulp::{Arch, Simd};
use rayon::prelude::*;

use super::simd::{LANES, Lanes, affine, vectorised};
use crate::backend::panels::{Column, ROWS};
use crate::picture::{Filter, Level, Shape};
use crate::stage::Resample;

/// Output rows in one thread's strip.
const STRIP: usize = 32 * ROWS;

/// A strip is done so many [`Lanes`] across at a time, to stay in cache. That is a whole number of
/// pixels, with any channels.
const SPANS: usize = 24;

/// Resamples pictures of one shape.
pub(crate) struct Resampler {
    arch: Arch,
    shapes: [Shape; 2],
    /// For each [`LANES`] levels of an output row.
    across: Vec<Band<Lanes>>,
    /// For each [`ROWS`] output rows.
    down: Vec<Band<Column>>,
}

/// The weights of some neighbouring outputs, for each input from `start` on.
struct Band<Weights> {
    start: usize,
    weights: Vec<Weights>,
}

#[derive(Default)]
struct Scratch {
    /// [`ROWS`] input rows, interleaved.
    input: Vec<Column>,
    /// The strip's input rows at the output's width.
    narrow: Vec<Lanes>,
    /// [`ROWS`] output rows.
    output: Vec<Lanes>,
}

impl Resampler {
    pub(super) fn new(arch: Arch, stage: &Resample, shapes: [Shape; 2]) -> Self {
        let ([across, down], to) = (stage.taps(shapes[1]), shapes[1]);
        let across = (0..to.row_len()).step_by(LANES).map(|first| {
            let levels = first..to.row_len().min(first + LANES);
            let reach = across.reach(first / to.channels..levels.end.div_ceil(to.channels));
            let mut weights = vec![Lanes::ZERO; reach.len() * to.channels];
            for (lane, level) in levels.enumerate() {
                let (pixel, channel) = (level / to.channels, level % to.channels);
                for (input, &weight) in (across.starts[pixel] - reach.start..).zip(across.of(pixel))
                {
                    weights[input * to.channels + channel][lane] = weight;
                }
            }
            Band { start: reach.start * to.channels, weights }
        });
        let down = (0..to.height).step_by(ROWS).map(|first| {
            let rows = first..to.height.min(first + ROWS);
            let reach = down.reach(rows.clone());
            let mut weights = vec![[0.0; ROWS]; reach.len()];
            for row in rows {
                for (column, &weight) in
                    weights[down.starts[row] - reach.start..].iter_mut().zip(down.of(row))
                {
                    column[row - first] = weight;
                }
            }
            Band { start: reach.start, weights }
        });
        Self { arch, shapes, across: across.collect(), down: down.collect() }
    }

    /// From one size to another, with the widest vectors that there are.
    pub fn bicubic(shapes @ [from, to]: [Shape; 2]) -> Self {
        Self::new(Arch::new(), &Resample::between(Filter::Bicubic, from, to), shapes)
    }

    /// Resamples whole pictures to the nearest levels.
    pub fn run_rounded<T: Level>(&self, input: &[T], output: &mut [T]) {
        self.run(
            input,
            output,
            #[inline(always)]
            |_, values, row| {
                for (level, &value) in row.iter_mut().zip(values) {
                    *level = T::nearest(value);
                }
            },
        );
    }

    /// Resamples whole pictures. `finish(start, values, levels)` stores some pixels of a row, which
    /// lie from level `start` on among all outputs. It should be `#[inline(always)]`.
    pub fn run<T: Level, U: Send>(
        &self,
        input: &[T],
        output: &mut [U],
        finish: impl Fn(usize, &[f32], &mut [U]) + Sync,
    ) {
        let ([from, to], len) = (self.shapes, self.shapes[1].row_len());
        let pictures =
            input.par_chunks(from.len()).zip(output.par_chunks_mut(to.len())).enumerate();
        let strips = pictures.flat_map(|(picture, (input, output))| {
            let strips = output
                .par_chunks_mut(STRIP * len)
                .zip(self.down.par_chunks(STRIP / ROWS))
                .enumerate();
            strips.map(move |(strip, (output, bands))| {
                (picture * to.height + strip * STRIP, input, output, bands)
            })
        });
        strips.for_each_init(Scratch::default, |scratch, (index, input, output, bands)| {
            let last = &bands[bands.len() - 1];
            let reach = bands[0].start..last.start + last.weights.len();
            for (left, spans) in (0..).step_by(SPANS * LANES).zip(self.across.chunks(SPANS)) {
                let width = (len - left).min(SPANS * LANES);
                vectorised!(self.arch, |simd| {
                    self.sum_across(simd, input, (reach.clone(), spans), scratch);
                    let mut rows = output.chunks_exact_mut(len).zip(index..);
                    for band in bands {
                        sum_down(
                            simd,
                            band.start - reach.start,
                            (&band.weights, spans.len()),
                            scratch,
                        );
                        for (values, (row, index)) in
                            scratch.output.chunks_exact(spans.len()).zip(&mut rows)
                        {
                            finish(
                                index * len + left,
                                &bytemuck::cast_slice(values)[..width],
                                &mut row[left..][..width],
                            );
                        }
                    }
                });
            }
        });
    }

    #[inline(always)]
    fn sum_across<S: Simd, T: Level>(
        &self,
        simd: S,
        picture: &[T],
        (rows, bands): (Range<usize>, &[Band<Lanes>]),
        Scratch { input, narrow, .. }: &mut Scratch,
    ) {
        let (len, spans, last) = (self.shapes[0].row_len(), bands.len(), &bands[bands.len() - 1]);
        let (left, right) = (bands[0].start, last.start + last.weights.len());
        input.resize(right - left, [0.0; ROWS]);
        narrow.resize(rows.len().next_multiple_of(ROWS) * spans, Lanes::ZERO);
        let mut tile = [Lanes::ZERO; ROWS];
        for (first, narrow) in rows.clone().step_by(ROWS).zip(narrow.chunks_exact_mut(ROWS * spans))
        {
            let line =
                |line: usize| &picture[(first + line).min(rows.end - 1) * len..][left..right];
            for ((((column, a), b), c), d) in
                input.iter_mut().zip(line(0)).zip(line(1)).zip(line(2)).zip(line(3))
            {
                *column = [a.value(), b.value(), c.value(), d.value()];
            }
            for (span, band) in bands.iter().enumerate() {
                affine(
                    simd,
                    [0.0; ROWS],
                    &input[band.start - left..],
                    band.weights.iter(),
                    &mut tile,
                );
                for (line, sums) in tile.iter().enumerate() {
                    narrow[line * spans + span] = *sums;
                }
            }
        }
    }
}

#[inline(always)]
fn sum_down<S: Simd>(
    simd: S,
    first: usize,
    (weights, spans): (&[Column], usize),
    Scratch { narrow, output, .. }: &mut Scratch,
) {
    let mut tile = [Lanes::ZERO; ROWS];
    output.resize(ROWS * spans, Lanes::ZERO);
    for span in 0..spans {
        let rows = (first..first + weights.len()).map(|row| &narrow[row * spans + span]);
        affine(simd, [0.0; ROWS], weights, rows, &mut tile);
        for (line, sums) in tile.iter().enumerate() {
            output[line * spans + span] = *sums;
        }
    }
}
