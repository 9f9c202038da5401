//! Inference of a network: one dispatch for each residual block, and five besides.

use wgpu::Buffer;

use super::device::{Device, Launch, Params, params};
use super::profile::Cost;
use super::shader::{Finish, Shader};
use super::stream::{Batch, Kernels, Slot};
use super::{Footprint, Gpu};
use crate::Result;
use crate::backend::layers::{self, Cell, Layer, Sizes};
use crate::picture::{Level, Shape};
use crate::stage::Net;

/// The pixels of a workgroup of `windows.wgsl` and `cells.wgsl`.
const WORKGROUP: usize = 64;

/// The size of the fields of a batch, as `shared/field.wgsl` lays them out.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Extent {
    /// The grid, and the output over it.
    pub shape: Shape,
    pub output: Shape,
    pub count: usize,
}

/// A layer on the device.
pub(super) struct Weights {
    pub sizes: Sizes,
    pub buffer: Buffer,
    /// The weights that are no padding.
    pub real: usize,
    footprint: Footprint,
}

impl Weights {
    pub fn new(device: &Device, layer: &Layer) -> Result<Self> {
        Ok(Self {
            sizes: layer.sizes,
            buffer: device.upload(&layer.values)?,
            real: layer.real,
            footprint: device.tiles.convolution.for_outputs(layer.sizes.outputs),
        })
    }
}

impl Extent {
    pub fn pixels(self) -> usize {
        self.count * self.shape.len()
    }

    pub fn plane(self) -> usize {
        (self.pixels() + 1).next_multiple_of(Footprint::WIDEST)
    }

    /// The pixels that one workgroup sums for a gradient: few, so that a small batch fills a GPU.
    fn run(self) -> usize {
        self.pixels().div_ceil(128).next_multiple_of(256)
    }

    /// How many workgroups share the pixels of a gradient.
    pub fn runs(self) -> usize {
        self.pixels().div_ceil(self.run())
    }

    pub fn params(self) -> Params {
        let ([width, height], [across, down]) = (self.shape.size(), self.output.size());
        params(&[self.pixels(), self.plane(), width, height, self.run() / 4, across, down])
    }

    pub fn bytes(self, channels: usize) -> usize {
        4 * channels * self.plane()
    }

    /// The cost of a kernel that moves so many channels of each pixel, and uses each weight once
    /// for each.
    pub fn cost(self, channels: usize, weights: usize) -> Cost {
        Cost {
            bytes: 4 * (channels * self.pixels() + weights),
            multiply_adds: weights * self.pixels(),
        }
    }

    fn launch(self, shader: Shader, buffers: Vec<&Buffer>, cost: Cost) -> Launch<'_> {
        let pixels = match shader {
            Shader::Convolve { footprint, .. } | Shader::Block { footprint, .. } => {
                footprint.workgroup()
            }
            _ => WORKGROUP,
        };
        Launch { shader, buffers, workgroups: [self.plane() / pixels, 1, 1], cost }
    }

    /// The buffers are the parameters, the input, the output and the field that `finish` reads.
    pub fn convolve<'a>(
        self,
        weights: &'a Weights,
        finish: Finish,
        [params, input, output, other]: [&'a Buffer; 4],
    ) -> Launch<'a> {
        let sizes @ Sizes { inputs, outputs, .. } = weights.sizes;
        let others = match finish {
            Finish::Add | Finish::Mask => outputs,
            Finish::Share => 4,
            _ => 0,
        };
        self.launch(
            Shader::Convolve { sizes, finish, footprint: weights.footprint },
            vec![params, input, &weights.buffer, output, other],
            self.cost(inputs + outputs + others, weights.real),
        )
    }
}

/// What a network has besides its layers, for inference and training alike.
pub(super) struct Ends {
    pub cell: Cell,
    pub positions: Option<Buffer>,
    base: Weights,
}

impl Ends {
    pub fn new(device: &Device, net: &Net) -> Result<Self> {
        let positions =
            net.only_size().map(|_| device.upload(&layers::positions(net))).transpose()?;
        Ok(Self { cell: Cell::of(net), positions, base: Weights::new(device, &Layer::base(net))? })
    }

    /// The buffers are the parameters, the pictures and the windows.
    pub fn windows<'a>(
        &self,
        extent: Extent,
        buffers: [&'a Buffer; 3],
        level_bytes: usize,
    ) -> Launch<'a> {
        let cells = |colours| Shader::Cells { side: self.cell.side, colours, level_bytes };
        let shader = self.cell.input.map_or(Shader::Windows { level_bytes }, cells);
        let (cost, levels) = (
            extent.cost(self.base.sizes.inputs, 0),
            self.cell.input.map_or(1, |colours| colours * self.cell.side.pow(2)),
        );
        extent.launch(
            shader,
            buffers.to_vec(),
            Cost { bytes: cost.bytes + extent.pixels() * levels * level_bytes, ..cost },
        )
    }

    /// The buffers are the parameters, the windows and the first field.
    pub fn embed<'a>(
        &'a self,
        extent: Extent,
        weights: &'a Weights,
        [params, windows, field]: [&'a Buffer; 3],
    ) -> Launch<'a> {
        let (finish, other) =
            self.positions.as_ref().map_or((Finish::Plain, windows), |own| (Finish::Position, own));
        extent.convolve(weights, finish, [params, windows, field, other])
    }

    /// The buffers are the parameters, the windows, the last field, room for the detail, and the
    /// results, which may replace the last field.
    pub fn enlarge<'a>(
        &'a self,
        extent: Extent,
        weights: &'a Weights,
        [params, windows, field, detail, results]: [&'a Buffer; 5],
    ) -> [Launch<'a>; 2] {
        let finish = if self.cell.input.is_some() { Finish::Plain } else { Finish::Share };
        [
            extent.convolve(weights, finish, [params, field, detail, windows]),
            extent.convolve(&self.base, Finish::Add, [params, windows, results, detail]),
        ]
    }
}

pub(super) struct NetProgram {
    ends: Ends,
    first: Weights,
    /// The spatial weights of each block, and then its pointwise ones.
    blocks: Vec<Buffer>,
    last: Weights,
    real_channels: usize,
    block: Footprint,
}

impl NetProgram {
    pub fn new(device: &Device, net: &Net) -> Result<Self> {
        let blocks = net.blocks.iter().map(|block| {
            device.upload(
                &[&block.spatial, &block.pointwise].map(|own| Layer::new(own).values).concat(),
            )
        });
        Ok(Self {
            ends: Ends::new(device, net)?,
            first: Weights::new(device, &Layer::new(&net.embed.convolution))?,
            real_channels: net.channels(),
            block: device.tiles.convolution,
            blocks: blocks.collect::<Result<_>>()?,
            last: Weights::new(device, &Layer::new(&net.enlarge.convolution))?,
        })
    }

    pub fn run<T: Level>(
        &self,
        gpu: &Gpu,
        [shape, to]: [Shape; 2],
        input: &[T],
        output: &mut [T],
    ) -> Result<()> {
        let channels = self.last.sizes.inputs.max(self.last.sizes.outputs);
        let (grid, windows) = (self.ends.cell.grid(to), self.first.sizes.inputs);
        let each = 4 * (windows + 2 * channels) * grid.len();
        let pictures = (gpu.batch_bytes() / each).max(1);
        let batches =
            input.chunks(pictures * shape.len()).zip(output.chunks_mut(pictures * to.len()));
        let batches = batches.map(|(input, output)| {
            let (extent, len) = (
                Extent { shape: grid, output: to, count: input.len() / shape.len() },
                size_of_val(output),
            );
            let [windows, field] = [windows, channels].map(|channels| extent.bytes(channels));
            Batch {
                params: extent.params(),
                input: bytemuck::cast_slice(input),
                output: bytemuck::cast_slice_mut(output),
                pieces: (len, len),
                room: [windows, field, field, len.next_multiple_of(16)],
                plan: (extent, size_of::<T>()),
            }
        });
        gpu.slots.stream(&gpu.device, self, batches)
    }
}

impl Kernels<(Extent, usize)> for NetProgram {
    fn launches<'a>(
        &'a self,
        slot: &'a Slot,
        &(extent, level_bytes): &(Extent, usize),
    ) -> Vec<Launch<'a>> {
        let Slot { params, input, scratch: [windows, field, next], output, .. } = slot;
        let (Sizes { inputs: channels, outputs, .. }, cell) = (self.last.sizes, self.ends.cell);
        let (mut field, mut next) = (field, next);
        let mut launches = vec![
            self.ends.windows(extent, [params, input, windows], level_bytes),
            self.ends.embed(extent, &self.first, [params, windows, field]),
        ];
        for weights in &self.blocks {
            let cost = extent.cost(2 * channels, 10 * self.real_channels.pow(2));
            launches.push(extent.launch(
                Shader::Block { channels, footprint: self.block.for_block(channels) },
                vec![params, field, weights, next],
                cost,
            ));
            (field, next) = (next, field);
        }
        launches.extend(self.ends.enlarge(
            extent,
            &self.last,
            [params, windows, field, next, field],
        ));
        launches.push(Launch {
            shader: Shader::Shuffle { cell, level_bytes },
            buffers: vec![params, output, field],
            workgroups: [(extent.count * extent.output.len()).div_ceil(4 * 256), 1, 1],
            cost: extent.cost(outputs + outputs * level_bytes / 4, 0),
        });
        launches
    }
}
