//! Inference on a table: one dispatch for each step, and one each to load and store.

use wgpu::Buffer;

use super::Gpu;
use super::device::{Device, Launch, params};
use super::profile::Cost;
use super::samples::load;
use super::shader::{LAYER, Shader, search_quads};
use super::stream::{Batch, Kernels, Slot};
use crate::Result;
use crate::backend::panels::{Panels, ROWS};
use crate::backend::steps::key_biases;
use crate::picture::Level;
use crate::stage::{Step, Table, Windows};

/// A batch is padded to a multiple of this many pictures.
const STEP: usize = 32;

pub(super) struct TableProgram {
    table: Table,
    /// Of the input and of the output.
    means: [Buffer; 2],
    /// What each step binds after the table.
    steps: Vec<Vec<Buffer>>,
}

impl TableProgram {
    pub fn new(device: &Device, table: &Table) -> Result<Self> {
        let upload = |step: &Step| -> Result<Vec<Buffer>> {
            let [from, to] = step.windows();
            // The `Step` of `shared/steps.wgsl`.
            let header = |share: usize, mode: u32, lists: &[&Windows]| {
                let sizes = [from.count(), from.window(), to.window(), share, mode as usize];
                let places =
                    lists.iter().flat_map(|list| [list.offsets(), list.origins()]).flatten();
                device.upload(
                    &sizes.into_iter().chain(places).map(|word| word as u32).collect::<Vec<_>>(),
                )
            };
            Ok(match step {
                Step::Product(own) => vec![
                    header(from.count() / own.weights.shape()[0], own.add.into(), &[from, to])?,
                    device.upload(&Panels::linear(&own.weights).columns)?,
                ],
                Step::Search(own) => vec![
                    header(
                        0,
                        (2.0 * own.sharpness).to_bits(),
                        &[from, to, &own.keys.windows, &own.values.windows],
                    )?,
                    device.upload(own.keys.table.values())?,
                    device.upload(own.values.table.values())?,
                    device.upload(&key_biases(own))?,
                ],
            })
        };
        Ok(Self {
            table: table.clone(),
            means: [
                device.upload(table.read.mean.values())?,
                device.upload(table.write.mean.values())?,
            ],
            steps: table.steps.iter().map(upload).collect::<Result<_>>()?,
        })
    }

    pub fn run<T: Level>(&self, gpu: &Gpu, input: &[T], output: &mut [T]) -> Result<()> {
        let ([from, to], level_bytes) = (self.table.shapes(), size_of::<T>());
        let each = [4 * self.table.rows(), 0, 0, to.len().next_multiple_of(ROWS) * level_bytes];
        let longest = self.table.steps.iter().map(Step::multiply_adds).fold(1, usize::max);
        let pictures =
            (gpu.batch_bytes() / each.iter().sum::<usize>()).min(gpu.device.long / longest);
        let pictures = (pictures / STEP).clamp(1, 2048) * STEP;
        let batches =
            input.chunks(pictures * from.len()).zip(output.chunks_mut(pictures * to.len()));
        let batches = batches.map(|(input, output)| {
            let count = input.len() / from.len();
            Batch {
                params: params(&[count, count.next_multiple_of(STEP) / 4]),
                input: bytemuck::cast_slice(input),
                output: bytemuck::cast_slice_mut(output),
                pieces: (to.len() * level_bytes, each[3]),
                room: each.map(|bytes| bytes * count.next_multiple_of(STEP)),
                plan: (count, level_bytes),
            }
        });
        gpu.slots.stream(&gpu.device, self, batches)
    }
}

impl Kernels<(usize, usize)> for TableProgram {
    fn launches<'a>(
        &'a self,
        slot: &'a Slot,
        &(count, level_bytes): &(usize, usize),
    ) -> Vec<Launch<'a>> {
        let Slot { params, input, scratch: [table, ..], output, .. } = slot;
        let ([from, to], quads) = (self.table.shapes(), count.next_multiple_of(STEP) / 4);
        let mut launches = vec![load(
            [params, input, &self.means[0], table],
            from.len(),
            level_bytes,
            [count, quads],
        )];
        for (step, buffers) in self.table.steps.iter().zip(&self.steps) {
            let [from, to] = step.windows();
            let (shader, across, down) = match step {
                Step::Product(_) => (
                    Shader::Product,
                    quads.div_ceil(32),
                    (to.count() * to.window().div_ceil(2 * ROWS)).div_ceil(8),
                ),
                Step::Search(search) => {
                    let (widest, columns) =
                        (from.window().max(to.window()), search.count.div_ceil(ROWS));
                    (Shader::Search { widest, columns }, quads / search_quads(widest), to.count())
                }
            };
            let passes = 1 + usize::from(matches!(step, Step::Product(own) if own.add));
            let rows = (from.count() * from.window()).min(self.table.rows())
                + passes * to.count() * to.window();
            let weights: u64 = buffers.iter().map(Buffer::size).sum();
            launches.push(Launch {
                shader,
                buffers: [params, table].into_iter().chain(buffers).collect(),
                workgroups: [across, down.min(LAYER), down.div_ceil(LAYER)],
                cost: Cost {
                    bytes: weights as usize + 4 * rows * count,
                    multiply_adds: step.multiply_adds() * count,
                },
            });
        }
        launches.push(Launch {
            shader: Shader::Store { start: self.table.write.start, len: to.len(), level_bytes },
            buffers: vec![params, output, &self.means[1], table],
            workgroups: [quads / 8, to.len().div_ceil(8 * ROWS), 1],
            cost: Cost {
                bytes: to.len() * (count * (level_bytes + 4) + 4),
                multiply_adds: to.len() * count,
            },
        });
        launches
    }
}
