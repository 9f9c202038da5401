//! Inference of a patch model in three dispatches a batch: load, encode and blend.

use wgpu::Buffer;

use super::Gpu;
use super::device::{Device, Launch, params, too_large};
use super::profile::Cost;
use super::samples::{load, upload_windows};
use super::shader::{Shader, encode_quads};
use super::stream::{Batch, Kernels, Slot};
use crate::Result;
use crate::backend::cover;
use crate::backend::panels::{Panels, ROWS};
use crate::picture::Level;
use crate::stage::{Blend, Patches};

/// A batch is padded to a multiple of this many pictures, so kernels need few bounds checks.
const STEP: usize = 128;

/// Some drivers silently end longer loops.
const LONGEST_LOOP: usize = 20_000;

pub(super) struct PatchProgram {
    stages: Patches,
    mean: Buffer,
    windows: Buffer,
    basis: Buffer,
    maps: Buffer,
    whitening: Buffer,
    offsets: Buffer,
    blend: Cells,
}

/// What `blend.wgsl` reads.
struct Cells {
    /// The levels that a thread owns, and the threads across a picture.
    levels: usize,
    threads: usize,
    owned: Buffer,
    covers: Buffer,
    weights: Buffer,
}

pub(super) struct Plan {
    count: usize,
    level_bytes: usize,
}

impl PatchProgram {
    pub fn new(device: &Device, stages: &Patches) -> Result<Self> {
        let Patches { project, mixture, blend } = stages;
        Ok(Self {
            stages: stages.clone(),
            mean: device.upload(project.mean.values())?,
            windows: upload_windows(device, project.grid.offsets(), project.grid.origins())?,
            basis: device.upload(&Panels::linear(&project.basis).columns)?,
            maps: device.upload(&Panels::maps(mixture).columns)?,
            whitening: device.upload(&Panels::whitening(&mixture.gates).columns)?,
            offsets: device.upload(mixture.gates.offsets.values())?,
            blend: upload_blend(device, blend)?,
        })
    }

    /// The rows of the picture table and of the code table, and the runs of an output picture.
    fn sizes(&self) -> [usize; 3] {
        let ([input, output], [patches, dim, _]) =
            (self.stages.shapes(), self.stages.project.basis.shape());
        [input.len(), patches * dim.next_multiple_of(ROWS), output.len().div_ceil(ROWS)]
    }

    pub fn run<T: Level>(&self, gpu: &Gpu, input: &[T], output: &mut [T]) -> Result<()> {
        let ([from, to], level_bytes) = (self.stages.shapes(), size_of::<T>());
        let [levels, codes, runs] = self.sizes();
        let each = [4 * levels, 4 * codes, 0, ROWS * runs * level_bytes];
        let pictures = (gpu.batch_bytes() / each.iter().sum::<usize>() / STEP).clamp(1, 512) * STEP;
        let batches = input
            .chunks(pictures * from.len())
            .zip(output.chunks_mut(pictures * to.len()))
            .map(|(input, output)| {
                let count = input.len() / from.len();
                let padded = count.next_multiple_of(STEP);
                Batch {
                    params: params(&[count, padded / 4]),
                    input: bytemuck::cast_slice(input),
                    output: bytemuck::cast_slice_mut(output),
                    pieces: (to.len() * level_bytes, each[3]),
                    room: each.map(|bytes| bytes * padded),
                    plan: Plan { count, level_bytes },
                }
            });
        gpu.slots.stream(&gpu.device, self, batches)
    }
}

impl Kernels<Plan> for PatchProgram {
    fn launches<'a>(
        &'a self,
        slot: &'a Slot,
        &Plan { count, level_bytes }: &Plan,
    ) -> Vec<Launch<'a>> {
        let Slot { params, input, scratch: [table, codes, _], output, .. } = slot;
        let ([patches, dim, window], components) =
            (self.stages.project.basis.shape(), self.stages.mixture.gates.components());
        let ([levels, code_rows, runs], quads) = (self.sizes(), count.next_multiple_of(STEP) / 4);
        // Each weight takes one multiply-add for each picture.
        let cost = |weights: usize, bytes: usize| Cost {
            bytes: 4 * weights + bytes * count,
            multiply_adds: weights * count,
        };
        let Cells { levels: each, threads, owned, covers, weights } = &self.blend;
        vec![
            load([params, input, &self.mean, table], levels, level_bytes, [count, quads]),
            Launch {
                shader: Shader::Encode { window, dim, components },
                buffers: vec![
                    params,
                    table,
                    &self.windows,
                    &self.basis,
                    codes,
                    &self.maps,
                    &self.whitening,
                    &self.offsets,
                ],
                workgroups: [quads / encode_quads(dim), 1, patches],
                cost: cost(self.stages.encode_multiply_adds(), 4 * (levels + code_rows)),
            },
            Launch {
                shader: Shader::Blend { runs, threads: *threads, levels: *each, dim, level_bytes },
                buffers: vec![params, output, codes, owned, covers, weights],
                workgroups: [threads.div_ceil(32), count.div_ceil(64), 1],
                cost: cost(
                    self.stages.blend.subspace.basis.values().len(),
                    4 * code_rows + ROWS * runs * level_bytes,
                ),
            },
        ]
    }
}

/// Lays each cell's panels side by side, so that neighbouring threads read neighbouring weights.
fn upload_blend(device: &Device, blend: &Blend) -> Result<Cells> {
    let levels = device.tiles.levels;
    let code_rows = blend.subspace.basis.shape()[1].next_multiple_of(ROWS);
    let (mut owned, mut covers, mut weights) = (Vec::new(), Vec::new(), Vec::new());
    for cell in cover::bands(blend).iter().flatten() {
        let (pitch, depth) = (cell.quads.len(), cell.panels.len() / cell.quads.len());
        if depth > LONGEST_LOOP {
            return Err(too_large(format_args!(
                "{} patches overlap in one place",
                cell.patches.len()
            )));
        }
        let threads = pitch.div_ceil(levels / ROWS);
        for first in 0..threads {
            let runs = [first, if first + threads < pitch { first + threads } else { first }];
            let [places, panels] =
                [runs.map(|run| cell.quads[run]), runs.map(|run| weights.len() + run)];
            owned.push(
                [places, panels, [pitch, covers.len()]].map(|pair| pair.map(|own| own as u32)),
            );
        }
        covers.push(cell.patches.len() as u32);
        covers.extend(cell.patches.iter().map(|patch| (patch * code_rows) as u32));
        weights.extend((0..depth).flat_map(|column| cell.panels().map(move |panel| panel[column])));
    }
    Ok(Cells {
        levels,
        threads: owned.len(),
        owned: device.upload(&owned)?,
        covers: device.upload(&covers)?,
        weights: device.upload(&weights)?,
    })
}
