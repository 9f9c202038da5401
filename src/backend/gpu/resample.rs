//! Resampling in two dispatches a batch. A stack is treated as one tall picture and cut into
//! strips, so a batch may hold thousands of faces or a part of one photograph.

use wgpu::Buffer;

use super::device::{Device, Launch, params};
use super::profile::Cost;
use super::stream::{Batch, Kernels, Slot};
use super::{Gpu, Shader};
use crate::Result;
use crate::picture::{Level, Shape, Taps};
use crate::stage::Resample;

struct Resampler {
    /// Across and down: the weights on the device, and their number for each output.
    taps: [(Buffer, usize); 2],
    level_bytes: usize,
}

/// The levels of a strip: before, between and after the two kernels.
struct Plan([usize; 3]);

pub(super) fn run<T: Level>(
    gpu: &Gpu,
    stage: &Resample,
    [from, to]: [Shape; 2],
    input: &[T],
    output: &mut [T],
) -> Result<()> {
    let ([across, down], level_bytes) = (stage.taps(to), size_of::<T>());
    let taps =
        gpu.device.guarded(|| Ok([upload(&gpu.device, &across)?, upload(&gpu.device, &down)?]))?;

    let input_bytes = from.height * (from.row_len() * level_bytes + 4 * to.row_len());
    let rows =
        (gpu.batch_bytes() / 4 / (input_bytes.div_ceil(to.height) + to.row_len() * level_bytes))
            .max(1);
    let batches =
        (0..).step_by(rows).zip(output.chunks_mut(rows * to.row_len())).map(|(first, output)| {
            let (output_rows, len) = (output.len() / to.row_len(), size_of_val(output));
            let top = |row: usize| row / to.height * from.height + down.starts[row % to.height];
            let reach = top(first)..top(first + output_rows - 1) + down.len;
            let input = &input[reach.start * from.row_len()..reach.end * from.row_len()];
            let levels = [input.len(), reach.len() * to.row_len(), output.len()];
            Batch {
                params: params(&[
                    from.row_len(),
                    from.height,
                    to.row_len(),
                    to.height,
                    reach.start % from.height,
                    reach.len(),
                    first % to.height,
                    output_rows,
                    from.channels,
                    across.len,
                    down.len,
                ]),
                input: bytemuck::cast_slice(input),
                output: bytemuck::cast_slice_mut(output),
                pieces: (len, len),
                room: [4 * levels[1], 0, 0, levels[2].next_multiple_of(4) * level_bytes],
                plan: Plan(levels),
            }
        });
    gpu.slots.stream(&gpu.device, &Resampler { taps, level_bytes }, batches)
}

/// The `taps` buffer of `shared/strip.wgsl`.
fn upload(device: &Device, taps: &Taps) -> Result<(Buffer, usize)> {
    let mut words = Vec::with_capacity(taps.starts.len() + taps.weights.len());
    for (output, &start) in taps.starts.iter().enumerate() {
        words.push(start as u32);
        words.extend(taps.of(output).iter().map(|weight| weight.to_bits()));
    }
    Ok((device.upload(&words)?, taps.len))
}

impl Kernels<Plan> for Resampler {
    fn launches<'a>(
        &'a self,
        slot: &'a Slot,
        &Plan([before, between, after]): &Plan,
    ) -> Vec<Launch<'a>> {
        let &Self { taps: [(ref across, taps_across), (ref down, taps_down)], level_bytes } = self;
        vec![
            Launch {
                shader: Shader::ResampleAcross { level_bytes },
                buffers: vec![&slot.params, &slot.input, across, &slot.scratch[0]],
                workgroups: [between.div_ceil(256), 1, 1],
                cost: Cost {
                    bytes: before * level_bytes + 4 * between,
                    multiply_adds: between * taps_across,
                },
            },
            Launch {
                shader: Shader::ResampleDown { level_bytes },
                buffers: vec![&slot.params, &slot.output, down, &slot.scratch[0]],
                workgroups: [after.div_ceil(4 * 256), 1, 1],
                cost: Cost {
                    bytes: 4 * between + after * level_bytes,
                    multiply_adds: after * taps_down,
                },
            },
        ]
    }
}
