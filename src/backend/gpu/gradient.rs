//! A network's gradient in one round trip. Weights and a batch of bytes go up, every
//! field stays on the device, and the gradient comes back.

use wgpu::Buffer;

use super::device::{Device, Launch, params};
use super::net::{Ends, Extent, Weights};
use super::profile::Cost;
use super::shader::{Finish, Shader, moment_tiles};
use crate::Result;
use crate::backend::Gradient;
use crate::backend::layers::{self, Layer};
use crate::picture::Pairs;
use crate::stage::Net;

/// The buffers that a step of training leaves for the next.
#[derive(Default)]
pub struct Workspace(Option<Buffers>);

struct Buffers {
    extent: Extent,
    params: Buffer,
    /// The sources and the targets.
    pictures: [Buffer; 2],
    ends: Ends,
    layers: Vec<OnDevice>,
    /// The network's detail, its results, and the gradient of the detail.
    outputs: [Buffer; 3],
    /// The gradients of a block's output, of its input, and of its hidden channels.
    slopes: [Buffer; 3],
    /// One layer's gradient for each run of pixels.
    parts: Buffer,
    fold_positions: Buffer,
    /// Each picture's error, and from `first` on the gradient.
    sums: Buffer,
    first: usize,
    readable: Buffer,
}

struct OnDevice {
    input: Buffer,
    forwards: Weights,
    backwards: Weights,
    /// The parameters that fold its gradient into place.
    fold: Buffer,
}

impl Workspace {
    pub(super) fn gradient(
        &mut self,
        device: &Device,
        net: &Net,
        batch: &Pairs,
    ) -> Result<Gradient> {
        let (shape, offsets) = (net.grid(batch.source().shape()), layers::offsets(net));
        let extent = Extent { shape, output: batch.target().shape(), count: batch.count() };
        let buffers = match self.0.take() {
            Some(buffers) => buffers,
            None => Buffers::new(device, net, extent, &offsets)?,
        };
        let buffers = self.0.insert(buffers);
        for (index, (own, layer)) in
            buffers.layers.iter().zip(net.layers().map(Layer::new)).enumerate()
        {
            device.write(&own.forwards.buffer, bytemuck::cast_slice(&layer.values));
            // Nothing goes back through the first layer.
            if index > 0 {
                device
                    .write(&own.backwards.buffer, bytemuck::cast_slice(&layer.transposed().values));
            }
        }
        if let Some(positions) = &buffers.ends.positions {
            device.write(positions, bytemuck::cast_slice(&layers::positions(net)));
        }
        device.write(&buffers.pictures[0], batch.source().levels());
        device.write(&buffers.pictures[1], batch.target().levels());

        let launches: Vec<_> = buffers.forwards().into_iter().chain(buffers.backwards()).collect();
        let sums = (&buffers.sums, 4 * (buffers.first + offsets[offsets.len() - 1]));
        let download = device.download(device.encoder(), &launches, sums, &buffers.readable)?;
        let sums: Vec<f32> =
            device.receive(&download, &buffers.readable, bytemuck::pod_collect_to_vec)?;
        Ok(Gradient {
            errors: sums[..extent.count].to_vec(),
            tensors: layers::unpadded(net, &sums[buffers.first..]),
        })
    }
}

impl Buffers {
    fn new(device: &Device, net: &Net, extent: Extent, offsets: &[usize]) -> Result<Self> {
        let (first, runs) = (extent.count.next_multiple_of(4), extent.runs());
        let layer = |(layer, offset): (Layer, &usize)| {
            Ok(OnDevice {
                input: device.storage(extent.bytes(layer.sizes.inputs))?,
                forwards: Weights::new(device, &layer)?,
                backwards: Weights::new(device, &layer.transposed())?,
                fold: device.constants(params(&[
                    (first + offset) / 4,
                    layer.sizes.len() / 4,
                    runs,
                    1,
                ]))?,
            })
        };
        let layers: Vec<_> =
            net.layers().map(Layer::new).zip(offsets).map(layer).collect::<Result<_>>()?;
        let (last, len) =
            (layers[layers.len() - 1].forwards.sizes, 4 * (first + offsets[offsets.len() - 1]));
        let fields = |channels: usize| -> Result<_> {
            let field = || device.storage(extent.bytes(channels));
            Ok([field()?, field()?, field()?])
        };
        let longest = layers.iter().map(|layer| layer.forwards.sizes.len()).max().unwrap_or(0);
        let positions = [
            (first + offsets[layers.len()]) / 4,
            extent.shape.len(),
            extent.count,
            last.inputs / 4,
            extent.plane(),
        ];
        Ok(Self {
            extent,
            params: device.constants(extent.params())?,
            pictures: [
                device.storage(extent.pixels() * net.cell().pow(2) * net.colours()[0])?,
                device.storage(extent.count * extent.output.len())?,
            ],
            ends: Ends::new(device, net)?,
            outputs: fields(last.outputs)?,
            slopes: fields(last.inputs)?,
            parts: device.storage(4 * runs * longest)?,
            fold_positions: device.constants(params(&positions))?,
            sums: device.storage(len)?,
            first,
            readable: device.readable(len)?,
            layers,
        })
    }

    /// From the sources to each layer's input, the errors, and the gradient of the detail.
    fn forwards(&self) -> Vec<Launch<'_>> {
        let Self { extent, params, pictures: [sources, targets], ends, layers, .. } = self;
        let ([detail, results, slopes], windows, last) =
            (&self.outputs, &layers[0].input, &layers[layers.len() - 1]);
        let mut launches = vec![
            ends.windows(*extent, [params, sources, windows], 1),
            ends.embed(*extent, &layers[0].forwards, [params, windows, &layers[1].input]),
        ];
        for [spatial, pointwise, next] in layers[1..].array_windows().step_by(2) {
            let (input, hidden) = (&spatial.input, &pointwise.input);
            launches.push(extent.convolve(
                &spatial.forwards,
                Finish::Rectify,
                [params, input, hidden, input],
            ));
            launches.push(extent.convolve(
                &pointwise.forwards,
                Finish::Add,
                [params, hidden, &next.input, input],
            ));
        }
        launches.extend(ends.enlarge(
            *extent,
            &last.forwards,
            [params, windows, &last.input, detail, results],
        ));
        launches.push(Launch {
            shader: Shader::Loss { cell: ends.cell },
            buffers: vec![params, targets, results, windows, slopes, &self.sums],
            workgroups: [extent.count, 1, 1],
            cost: extent.cost(2 * last.forwards.sizes.outputs, 0),
        });
        launches
    }

    fn backwards(&self) -> Vec<Launch<'_>> {
        let Self {
            extent,
            params,
            layers,
            outputs: [.., detail],
            slopes: [slopes, next, hidden],
            ..
        } = self;
        let (mut slopes, mut next, last) = (slopes, next, &layers[layers.len() - 1]);
        let mut launches = Vec::from(self.sum(last, detail));
        launches.push(extent.convolve(
            &last.backwards,
            Finish::Plain,
            [params, detail, slopes, detail],
        ));
        for [spatial, pointwise] in layers[1..].as_chunks().0.iter().rev() {
            launches.extend(self.sum(pointwise, slopes));
            launches.push(extent.convolve(
                &pointwise.backwards,
                Finish::Mask,
                [params, slopes, hidden, &pointwise.input],
            ));
            launches.extend(self.sum(spatial, hidden));
            launches.push(extent.convolve(
                &spatial.backwards,
                Finish::Add,
                [params, hidden, next, slopes],
            ));
            (slopes, next) = (next, slopes);
        }
        launches.extend(self.sum(&layers[0], slopes));
        if self.ends.positions.is_some() {
            let size = [extent.shape.len(), last.forwards.sizes.inputs / 4, extent.count];
            launches.push(self.fold(&self.fold_positions, slopes, size));
        }
        launches
    }

    /// The gradient of a layer's weights, given that of its output.
    fn sum<'a>(&'a self, layer: &'a OnDevice, slopes: &'a Buffer) -> [Launch<'a>; 2] {
        let (sizes, runs) = (layer.forwards.sizes, self.extent.runs());
        let products = Launch {
            shader: Shader::WeightGradient { sizes },
            buffers: vec![&self.params, &self.parts, &layer.input, slopes],
            workgroups: [moment_tiles(sizes.rows()) * moment_tiles(sizes.outputs), 1, runs],
            cost: self.extent.cost(sizes.inputs + sizes.outputs, layer.forwards.real),
        };
        [products, self.fold(&layer.fold, &self.parts, [sizes.len() / 4, 1, runs])]
    }

    fn fold<'a>(
        &'a self,
        params: &'a Buffer,
        parts: &'a Buffer,
        [len, rows, count]: [usize; 3],
    ) -> Launch<'a> {
        Launch {
            shader: Shader::Fold,
            buffers: vec![params, parts, &self.sums],
            workgroups: [len.div_ceil(64), rows, 1],
            cost: Cost { bytes: 16 * len * rows * (2 * count + 1), multiply_adds: 0 },
        }
    }
}
