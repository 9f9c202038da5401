//! Pictures whose channels are not the model's. What the model does not see goes around it.

use rayon::prelude::*;

use crate::Result;
use crate::backend::cpu::Resampler;
use crate::picture::{Level, Shape, luma, to_colours};

pub(super) struct Channels {
    /// What the model takes and gives.
    model: [Shape; 2],
    input: Shape,
    pub output: Shape,
    /// Whether the model maps luma, and the colour is carried over.
    chroma: bool,
}

impl Channels {
    pub fn new(model: [Shape; 2], input: Shape) -> Self {
        let [source, target] = model;
        let chroma = input.has_colour()
            && source.size() != target.size()
            && !source.has_colour()
            && !target.has_colour();
        let colours = if chroma { 3 } else { target.channels };
        Self {
            model,
            input,
            output: target.with_channels(colours + usize::from(input.has_alpha())),
            chroma,
        }
    }

    pub fn are_the_models(&self) -> bool {
        [self.input, self.output] == self.model
    }

    /// Converts, runs the model with `run`, and converts back, `batch` pictures at a time.
    pub fn apply<T: Level>(
        &self,
        input: &[T],
        output: &mut [T],
        batch: usize,
        run: impl Fn([Shape; 2], &[T], &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let [source, target] = self.model;
        let resampler = (self.output != target)
            .then(|| Resampler::bicubic([source.with_channels(self.output.channels), self.output]));
        let batches = input
            .par_chunks(batch * self.input.len())
            .zip(output.par_chunks_mut(batch * self.output.len()));
        batches.try_for_each(|(input, output)| {
            let seen = to_colours(self.input, input, source.channels);
            let Some(resampler) = &resampler else { return run(self.model, &seen, output) };
            let mut mapped = vec![T::zeroed(); input.len() / self.input.len() * target.len()];
            run(self.model, &seen, &mut mapped)?;
            resampler.run(
                &self.unseen(input),
                output,
                #[inline(always)]
                |start, unseen, row| {
                    let mapped = &mapped[start / self.output.channels * target.channels..];
                    match (target.channels, self.output.channels) {
                        (1, 2) => add::<T, 1, 2>(mapped, unseen, row),
                        (1, 3) => add::<T, 1, 3>(mapped, unseen, row),
                        (1, _) => add::<T, 1, 4>(mapped, unseen, row),
                        _ => add::<T, 3, 4>(mapped, unseen, row),
                    }
                },
            );
            Ok(())
        })
    }

    /// Each colour less the luma, or zero where the model makes the colours; then alpha.
    fn unseen<T: Level>(&self, input: &[T]) -> Vec<f32> {
        let mut unseen = vec![0.0; input.len() / self.input.channels * self.output.channels];
        for (unseen, pixel) in unseen
            .chunks_exact_mut(self.output.channels)
            .zip(input.chunks_exact(self.input.channels))
        {
            if self.chroma {
                let luma = luma(pixel).value();
                unseen
                    .iter_mut()
                    .zip(&pixel[..3])
                    .for_each(|(unseen, colour)| *unseen = colour.value() - luma);
            }
            if self.input.has_alpha() {
                unseen[self.output.channels - 1] = pixel[self.input.channels - 1].value();
            }
        }
        unseen
    }
}

/// Adds a row of the model's `MAPPED` channels to the colours among the `ALL` that went around it.
#[inline(always)]
fn add<T: Level, const MAPPED: usize, const ALL: usize>(
    mapped: &[T],
    unseen: &[f32],
    row: &mut [T],
) {
    // Spreading the model's channels first leaves a flat loop, which vectorises far better.
    const PIXELS: usize = 32;
    let mut spread = [[0.0; ALL]; PIXELS];
    let parts = mapped.as_chunks::<MAPPED>().0.chunks(PIXELS).zip(unseen.chunks(PIXELS * ALL));
    for (row, (mapped, unseen)) in row.chunks_mut(PIXELS * ALL).zip(parts) {
        for (spread, mapped) in spread.iter_mut().zip(mapped) {
            for channel in 0..ALL {
                let is_alpha = ALL.is_multiple_of(2) && channel == ALL - 1;
                spread[channel] = if is_alpha { 0.0 } else { mapped[channel % MAPPED].value() };
            }
        }
        for ((level, unseen), mapped) in row.iter_mut().zip(unseen).zip(spread.as_flattened()) {
            *level = T::nearest(unseen + mapped);
        }
    }
}
