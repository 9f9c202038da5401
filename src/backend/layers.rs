//! A network's weights as both back ends read them, and its gradient as both write it.

use crate::picture::{Filter, Shape, Taps};
use crate::stage::{Cells, Convolution, Matrices, Net, WINDOW};

/// Channels are padded with zeros to a multiple of this.
pub(super) const GROUP: usize = 16;

pub(super) const fn padded(channels: usize) -> usize {
    channels.next_multiple_of(GROUP)
}

/// The padded sizes of a convolution. Its values are a matrix with a column for each output: a row
/// for each input of each tap, and then a row of biases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Sizes {
    /// 1 or 9.
    pub taps: usize,
    /// Channels that it reads.
    pub inputs: usize,
    /// Channels that it writes.
    pub outputs: usize,
}

impl Sizes {
    pub(super) fn of(convolution: &Convolution) -> Self {
        let [taps, inputs, outputs] = convolution.weights.shape();
        Self { taps, inputs: padded(inputs), outputs: padded(outputs) }
    }

    pub(super) fn rows(self) -> usize {
        self.taps * self.inputs + 1
    }

    pub(super) fn len(self) -> usize {
        self.rows() * self.outputs
    }

    /// Where each row of a convolution's weights lies among its values, and then its biases.
    fn starts(self, inputs: usize) -> impl Iterator<Item = usize> {
        let rows = (0..self.taps).flat_map(move |tap| (tap * self.inputs..).take(inputs));
        rows.chain([self.rows() - 1]).map(move |row| row * self.outputs)
    }
}

/// How a network's grid lies on its pictures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cell {
    /// The new pixels along each side of a place.
    pub side: usize,
    /// The channels of the input, if a place reads its own cell and not a window.
    pub input: Option<usize>,
    /// The channels of the output.
    pub output: usize,
}

impl Cell {
    pub(super) fn of(net: &Net) -> Self {
        let [input, output] = net.colours();
        Self { side: net.enlarge.scale, input: net.cells.is_some().then_some(input), output }
    }

    /// The new levels in one row of a place.
    pub(super) fn row_len(self) -> usize {
        self.side * self.output
    }

    /// The grid under an output.
    pub(super) fn grid(self, output: Shape) -> Shape {
        Shape::grey(output.width.div_ceil(self.side), output.height.div_ceil(self.side))
    }
}

pub(super) struct Layer {
    pub sizes: Sizes,
    pub values: Vec<f32>,
    /// The weights that are no padding.
    pub real: usize,
}

impl Layer {
    fn zeros(sizes: Sizes, real: usize) -> Self {
        Self { sizes, real, values: vec![0.0; sizes.len()] }
    }

    pub fn new(convolution: &Convolution) -> Self {
        let (Convolution { weights, biases }, mut layer) =
            (convolution, Self::zeros(Sizes::of(convolution), convolution.weights.values().len()));
        let [_, inputs, outputs] = weights.shape();
        let rows = weights.values().chunks_exact(outputs).chain([biases.values()]);
        for (start, row) in layer.sizes.starts(inputs).zip(rows) {
            layer.values[start..][..outputs].copy_from_slice(row);
        }
        layer
    }

    /// The convolution that takes the gradient of this one's output to that of its input.
    pub fn transposed(&self) -> Self {
        let Sizes { taps, inputs, outputs } = self.sizes;
        let mut back = Self::zeros(Sizes { taps, inputs: outputs, outputs: inputs }, self.real);
        let mirrored = self.values[..taps * inputs * outputs].chunks_exact(inputs * outputs).rev();
        for (to, from) in back.values.chunks_exact_mut(inputs * outputs).zip(mirrored) {
            for (output, row) in to.chunks_exact_mut(inputs).enumerate() {
                row.iter_mut()
                    .zip(from.chunks_exact(outputs))
                    .for_each(|(to, from)| *to = from[output]);
            }
        }
        back
    }

    /// From a place's window to its new levels, before any detail.
    pub fn base(net: &Net) -> Self {
        let Some(Cells { base, .. }) = &net.cells else { return Self::bicubic(net.enlarge.scale) };
        let biases = Matrices::zeros([1, 1, base.shape()[2]]).into();
        Self::new(&Convolution { weights: base.clone(), biases })
    }

    fn bicubic(scale: usize) -> Self {
        let taps = Taps::new(Filter::Bicubic, WINDOW, WINDOW * scale);
        let weight = |input: usize, output: usize| {
            let output = WINDOW / 2 * scale + output;
            *taps.of(output).get(input.wrapping_sub(taps.starts[output])).unwrap_or(&0.0)
        };
        let outputs = padded(scale * scale);
        let mut layer = Self::zeros(
            Sizes { taps: 1, inputs: padded(WINDOW * WINDOW), outputs },
            (WINDOW * scale).pow(2),
        );
        for (input, row) in (0..WINDOW * WINDOW).zip(layer.values.chunks_exact_mut(outputs)) {
            for (output, value) in (0..scale * scale).zip(row) {
                *value =
                    weight(input / WINDOW, output / scale) * weight(input % WINDOW, output % scale);
            }
        }
        layer
    }
}

/// The padded channels of each position, or nothing if the network is not aligned.
pub(super) fn positions(net: &Net) -> Vec<f32> {
    let (channels, given) = (net.channels(), net.embed.positions.as_deref().map(Matrices::values));
    let given = given.unwrap_or_default().chunks_exact(channels);
    let mut values = vec![0.0; given.len() * padded(channels)];
    for (to, from) in values.chunks_exact_mut(padded(channels)).zip(given) {
        to[..channels].copy_from_slice(from);
    }
    values
}

/// Where each layer's values start in a flat gradient, then those of the positions, then its end.
pub(super) fn offsets(net: &Net) -> Vec<usize> {
    let area = net.only_grid().map_or(0, |[width, height]| width * height);
    let lens =
        net.layers().map(|layer| Sizes::of(layer).len()).chain([area * padded(net.channels())]);
    let ends = lens.scan(0, |end, len| {
        *end += len;
        Some(*end)
    });
    [0].into_iter().chain(ends).collect()
}

/// A flat gradient without its padding, in the order of [`Net::tensors`].
pub(super) fn unpadded(net: &Net, flat: &[f32]) -> Vec<Matrices> {
    let (offsets, mut tensors) = (offsets(net), Vec::new());
    let mut take = |like: &Matrices, offset: usize, starts: &mut dyn Iterator<Item = usize>| {
        let mut tensor = Matrices::zeros(like.shape());
        for (row, start) in tensor.values_mut().chunks_exact_mut(like.shape()[2]).zip(starts) {
            row.copy_from_slice(&flat[offset + start..][..row.len()]);
        }
        tensors.push(tensor);
    };
    for (layer, &offset) in net.layers().zip(&offsets) {
        let mut starts = Sizes::of(layer).starts(layer.weights.shape()[1]);
        take(&layer.weights, offset, &mut starts);
        take(&layer.biases, offset, &mut starts);
    }
    if let Some(positions) = &net.embed.positions {
        take(positions, offsets[offsets.len() - 2], &mut (0..).step_by(padded(net.channels())));
    }
    tensors
}
