//! Separable resampling: across, then down, a strip of rows at a time.

use std::ops::Range;

use pulp::Arch;
use rayon::prelude::*;

use super::simd::vectorised;
use crate::picture::{Level, Shape, Taps};
use crate::stage::Resample;

/// Neighbouring levels of an output row that are summed together.
const SPAN: usize = 16;

/// Input rows that share each load of weights.
const TOGETHER: usize = 4;

/// Output rows in one thread's strip.
const STRIP: usize = 128;

/// Resamples pictures of one shape.
pub(crate) struct Resampler {
    arch: Arch,
    shapes: [Shape; 2],
    /// For each span of an output row, the first input level that it reads, and a column of
    /// weights for each. A banded matrix needs no gathers, whatever the scale and the channels.
    across: Vec<(usize, Vec<[f32; SPAN]>)>,
    down: Taps,
}

#[derive(Default)]
struct Scratch {
    input: Vec<[f32; TOGETHER]>,
    narrow: Vec<[f32; SPAN]>,
    row: Vec<[f32; SPAN]>,
}

impl Resampler {
    pub(super) fn new(arch: Arch, stage: &Resample, shapes: [Shape; 2]) -> Self {
        let ([across, down], channels, len) =
            (stage.taps(shapes[1]), shapes[1].channels, shapes[1].row_len());
        let span = |first: usize| {
            let levels = first..len.min(first + SPAN);
            let reach = across.reach(first / channels..levels.end.div_ceil(channels));
            let mut columns = vec![[0.0; SPAN]; reach.len() * channels];
            for (lane, level) in levels.enumerate() {
                let (pixel, channel) = (level / channels, level % channels);
                for (input, &weight) in (across.starts[pixel] - reach.start..).zip(across.of(pixel))
                {
                    columns[input * channels + channel][lane] = weight;
                }
            }
            (reach.start * channels, columns)
        };
        Self { arch, shapes, across: (0..len).step_by(SPAN).map(span).collect(), down }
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

    /// Resamples whole pictures. `finish(index, values, row)` stores the output row of that index,
    /// counted through all pictures. It should be `#[inline(always)]`.
    pub fn run<T: Level, U: Send>(
        &self,
        input: &[T],
        output: &mut [U],
        finish: impl Fn(usize, &[f32], &mut [U]) + Sync,
    ) {
        let ([from, to], row_len) = (self.shapes, self.shapes[1].row_len());
        let pictures =
            input.par_chunks(from.len()).zip(output.par_chunks_mut(to.len())).enumerate();
        let strips = pictures.flat_map(|(picture, (input, output))| {
            output
                .par_chunks_mut(STRIP * row_len)
                .enumerate()
                .map(move |(strip, output)| (picture, strip * STRIP, input, output))
        });
        strips.for_each_init(Scratch::default, |scratch, (picture, first, input, output)| {
            vectorised!(self.arch, |_simd| {
                let reach = self.down.reach(first..first + output.len() / row_len);
                self.sum_across(input, reach.clone(), scratch);
                for (y, output) in (first..).zip(output.chunks_exact_mut(row_len)) {
                    self.sum_down(self.down.starts[y] - reach.start, self.down.of(y), scratch);
                    finish(picture * to.height + y, &scratch.row.as_flattened()[..row_len], output);
                }
            });
        });
    }

    #[inline(always)]
    fn sum_across<T: Level>(
        &self,
        picture: &[T],
        rows: Range<usize>,
        Scratch { input, narrow, .. }: &mut Scratch,
    ) {
        let (len, spans) = (self.shapes[0].row_len(), self.across.len());
        input.resize(len, [0.0; TOGETHER]);
        narrow.resize(rows.len().next_multiple_of(TOGETHER) * spans, [0.0; SPAN]);
        for (first, narrow) in
            rows.clone().step_by(TOGETHER).zip(narrow.chunks_exact_mut(TOGETHER * spans))
        {
            let lines: [&[T]; TOGETHER] = std::array::from_fn(|line| {
                &picture[(first + line).min(rows.end - 1) * len..][..len]
            });
            for (x, values) in input[..len].iter_mut().enumerate() {
                for (value, line) in values.iter_mut().zip(lines) {
                    *value = line[x].value();
                }
            }
            for (span, (start, columns)) in self.across.iter().enumerate() {
                let mut sums = [[0.0; SPAN]; TOGETHER];
                for (column, values) in columns.iter().zip(&input[*start..]) {
                    for (sums, &value) in sums.iter_mut().zip(values) {
                        add_scaled(sums, column, value);
                    }
                }
                for (line, sums) in sums.into_iter().enumerate() {
                    narrow[line * spans + span] = sums;
                }
            }
        }
    }

    #[inline(always)]
    fn sum_down(&self, first: usize, weights: &[f32], Scratch { narrow, row, .. }: &mut Scratch) {
        let spans = self.across.len();
        row.resize(spans, [0.0; SPAN]);
        for (span, output) in row.iter_mut().enumerate() {
            let mut sums = [0.0; SPAN];
            for (line, &weight) in (first..).zip(weights) {
                add_scaled(&mut sums, &narrow[line * spans + span], weight);
            }
            *output = sums;
        }
    }
}

#[inline(always)]
fn add_scaled(sums: &mut [f32; SPAN], values: &[f32; SPAN], scale: f32) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value * scale;
    }
}
