//! Training samples on the device, and the steps over them.
//!
//! Samples lie in chunks, each a table of `[row][quad]` with a dispatch of its own. That keeps
//! buffers within the device's limit and submissions short, and fixes the order of the sums.

use wgpu::Buffer;

use super::device::{Device, Launch, params};
use super::profile::Cost;
use super::shader::{LIKELIHOOD_PARTS, Shader, moment_tiles};
use crate::Result;
use crate::backend::panels::{Panels, ROWS};
use crate::backend::{Expectation, Side};
use crate::picture::Stack;
use crate::stage::{Grid, Matrices, Windows};

/// The most samples in a chunk.
pub(super) const MAX_CHUNK: usize = 2048;

/// For each patch, vectors of `width` values.
pub struct Samples {
    patches: usize,
    width: usize,
    /// The rows of a table.
    rows: usize,
    /// A table's rows come in runs of this many, each padded to whole tiles.
    run: usize,
    /// The offsets of a window's rows, then each patch's origin.
    windows: Buffer,
    chunks: Vec<Chunk>,
}

#[derive(Clone)]
struct Chunk {
    count: usize,
    quads: usize,
    params: Buffer,
    table: Buffer,
}

/// The `windows` buffer of `shared/gather.wgsl`.
pub(super) fn upload_windows(
    device: &Device,
    offsets: Vec<usize>,
    origins: Vec<usize>,
) -> Result<Buffer> {
    device.upload(&offsets.into_iter().chain(origins).map(|index| index as u32).collect::<Vec<_>>())
}

/// The dispatch of `load.wgsl`. The buffers are the parameters, the input, the mean and the table.
pub(super) fn load(
    buffers: [&Buffer; 4],
    len: usize,
    level_bytes: usize,
    [count, quads]: [usize; 2],
) -> Launch<'_> {
    let cost = Cost { bytes: len * (count * (level_bytes + 4) + 4), multiply_adds: len * count };
    Launch {
        shader: Shader::Load { len, level_bytes },
        buffers: buffers.to_vec(),
        workgroups: [quads / 8, len.div_ceil(32), 1],
        cost,
    }
}

/// The same on one device whatever the data, so that any two sets of samples line up.
fn chunk_len(device: &Device) -> usize {
    1 << (device.largest_binding() >> 19).clamp(32, MAX_CHUNK).ilog2()
}

impl Chunk {
    fn zeros(device: &Device, rows: usize, count: usize) -> Result<Self> {
        let quads = count.next_multiple_of(32) / 4;
        let params = device.constants(params(&[count, quads]))?;
        Ok(Self { count, quads, params, table: device.storage(rows * quads * 16)? })
    }
}

impl Samples {
    pub(super) fn windows(
        device: &Device,
        pictures: &Stack,
        mean: &Matrices,
        grid: &Grid,
    ) -> Result<Self> {
        let (len, mean) = (grid.picture.len(), device.upload(mean.values())?);
        let chunks = pictures.levels().chunks(chunk_len(device) * len).map(|levels| {
            let (chunk, input) =
                (Chunk::zeros(device, len, levels.len() / len)?, device.upload(levels)?);
            device.run(&[load(
                [&chunk.params, &input, &mean, &chunk.table],
                len,
                1,
                [chunk.count, chunk.quads],
            )])?;
            Ok(chunk)
        });
        let windows = upload_windows(device, grid.offsets(), grid.origins())?;
        Ok(Self {
            patches: grid.patches(),
            width: grid.window(),
            rows: len,
            run: len,
            windows,
            chunks: chunks.collect::<Result<_>>()?,
        })
    }

    /// Tables in which each patch has its own rows, padded to whole tiles.
    fn codes(
        device: &Device,
        patches: usize,
        width: usize,
        counts: impl Iterator<Item = usize>,
    ) -> Result<Self> {
        let pitch = width.next_multiple_of(ROWS);
        let windows = upload_windows(
            device,
            (0..width).collect(),
            (0..patches).map(|patch| patch * pitch).collect(),
        )?;
        let chunks = counts
            .map(|count| Chunk::zeros(device, patches * pitch, count))
            .collect::<Result<_>>()?;
        Ok(Self { patches, width, rows: patches * pitch, run: width, windows, chunks })
    }

    pub(super) fn columns(device: &Device, matrices: &Matrices) -> Result<Self> {
        let ([patches, width, count], len) = (matrices.shape(), chunk_len(device));
        let samples = Self::codes(
            device,
            patches,
            width,
            (0..count).step_by(len).map(|first| len.min(count - first)),
        )?;
        for (first, chunk) in (0..).step_by(len).zip(&samples.chunks) {
            let mut table = vec![0.0_f32; samples.rows * 4 * chunk.quads];
            for (patch, rows) in
                table.chunks_exact_mut(samples.rows / patches * 4 * chunk.quads).enumerate()
            {
                for (row, values) in (0..width).zip(rows.chunks_exact_mut(4 * chunk.quads)) {
                    values[..chunk.count]
                        .copy_from_slice(&matrices.row(patch, row)[first..][..chunk.count]);
                }
            }
            device.write(&chunk.table, bytemuck::cast_slice(&table));
        }
        Ok(samples)
    }

    pub(super) fn view(&self, device: &Device, windows: &Windows) -> Result<Self> {
        let padded = |rows: Vec<usize>| {
            let pitch = self.run.next_multiple_of(ROWS);
            rows.iter().map(|row| row / self.run * pitch + row % self.run).collect()
        };
        Ok(Self {
            patches: windows.count(),
            width: windows.window(),
            windows: upload_windows(device, padded(windows.offsets()), padded(windows.origins()))?,
            chunks: self.chunks.clone(),
            ..*self
        })
    }

    pub(super) fn project(&self, device: &Device, basis: &Matrices) -> Result<Self> {
        let (dim, weights) = (basis.shape()[1], basis.values().len());
        let panels = device.upload(&Panels::linear(basis).columns)?;
        let codes =
            Self::codes(device, self.patches, dim, self.chunks.iter().map(|chunk| chunk.count))?;
        for (from, to) in self.chunks.iter().zip(&codes.chunks) {
            device.run(&[Launch {
                shader: Shader::Project { window: self.width, dim },
                buffers: vec![&from.params, &from.table, &self.windows, &panels, &to.table],
                workgroups: [from.quads.div_ceil(64), dim.div_ceil(ROWS), self.patches],
                cost: Cost {
                    bytes: 4 * (weights + (self.rows + codes.rows) * from.count),
                    multiply_adds: weights * from.count,
                },
            }])?;
        }
        Ok(codes)
    }

    pub(super) fn moments(&self, device: &Device, right: &Self) -> Result<Matrices> {
        let shape = [self.patches, self.width, right.width];
        let len: usize = shape.iter().product();
        let sums = device.storage(4 * len)?;
        for (chunk, other) in self.chunks.iter().zip(&right.chunks) {
            device.run(&[Launch {
                shader: Shader::Moments { height: self.width, width: right.width },
                buffers: vec![
                    &chunk.params,
                    &sums,
                    &chunk.table,
                    &self.windows,
                    &other.table,
                    &right.windows,
                ],
                workgroups: [moment_tiles(self.width) * moment_tiles(right.width), 1, self.patches],
                cost: Cost {
                    bytes: 4 * (2 * len + (self.rows + right.rows) * chunk.count),
                    multiply_adds: len * chunk.count,
                },
            }])?;
        }
        Ok(Matrices::new(shape, device.read(&sums, len)?))
    }
}

pub(super) fn expectation(
    device: &Device,
    sides: [Side<'_, Samples>; 2],
    wanted: &[[usize; 2]],
) -> Result<Expectation> {
    let [(u, u_gates), (v, v_gates)] = sides;
    let (patches, components, dim) = (u.patches, u_gates.components(), u_gates.dim());
    let offsets: Vec<f32> =
        u_gates.offsets.values().iter().zip(v_gates.offsets.values()).map(|(u, v)| u + v).collect();
    let offsets = device.upload(&offsets)?;
    let whitening = [
        device.upload(&Panels::whitening(u_gates).columns)?,
        device.upload(&Panels::whitening(v_gates).columns)?,
    ];
    let centres =
        [device.upload(u_gates.centres.values())?, device.upload(v_gates.centres.values())?];

    let shape = [patches * components, dim + 1, dim + 1];
    let (len, triangles): (usize, _) = (shape.iter().product(), u_gates.whitening.values().len());
    let sums = wanted.iter().map(|_| device.storage(4 * len)).collect::<Result<Vec<_>>>()?;
    let posteriors = device.storage(shape[0] * u.chunks[0].quads * 16)?;
    let likelihoods = device.storage(4 * patches * LIKELIHOOD_PARTS)?;

    for (chunk, other) in u.chunks.iter().zip(&v.chunks) {
        let tables = [&chunk.table, &other.table];
        let traffic = |tables: usize| 4 * (tables * u.rows + shape[0]) * chunk.count;
        let mut launches = vec![Launch {
            shader: Shader::Posterior { dim, components },
            buffers: vec![
                &chunk.params,
                tables[0],
                tables[1],
                &whitening[0],
                &whitening[1],
                &offsets,
                &posteriors,
                &likelihoods,
            ],
            workgroups: [chunk.quads / 8, 1, patches],
            cost: Cost {
                bytes: traffic(2) + 8 * triangles,
                multiply_adds: 2 * (triangles + shape[0] * dim) * chunk.count,
            },
        }];
        launches.extend(wanted.iter().zip(&sums).map(|(&[left, right], sums)| Launch {
            shader: Shader::WeightedMoments { dim, components },
            buffers: vec![
                &chunk.params,
                sums,
                tables[left],
                &centres[left],
                tables[right],
                &centres[right],
                &posteriors,
            ],
            workgroups: [moment_tiles(dim + 1).pow(2), components, patches],
            cost: Cost {
                bytes: traffic(1 + usize::from(left != right)) + 8 * len,
                multiply_adds: len * chunk.count,
            },
        }));
        device.run(&launches)?;
    }

    let moments = sums
        .iter()
        .map(|sums| Ok(Matrices::new(shape, device.read(sums, len)?)))
        .collect::<Result<_>>()?;
    let log_likelihood = device
        .read::<f32>(&likelihoods, patches * LIKELIHOOD_PARTS)?
        .into_iter()
        .map(f64::from)
        .sum();
    Ok(Expectation { moments, log_likelihood })
}
