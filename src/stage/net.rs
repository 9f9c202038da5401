//! The stages of a convolutional network. It works on a grid with `C` channels at each place: the
//! pixels of a small grey picture, or the cells of a picture that keeps its size.

use serde::{Deserialize, Serialize};

use super::Tensor;
use super::pipeline::check_tensor;
use crate::error::{Result, ensure};
use crate::picture::Shape;

/// The side of the window that a network reads around each pixel.
pub const WINDOW: usize = 5;

/// A network reads `(level - 0.5) * GAIN`, and gives levels on the same scale.
pub const GAIN: f32 = 4.0;

/// Detail is added in full where a window differs from its centre by about one 8-bit level.
pub const ACTIVITY: f32 = 64.0;

/// The most channels of a network. A block of `block.wgsl` then fills its workgroup memory.
pub const MAX_CHANNELS: usize = 64;

/// The most residual blocks of a network.
pub const MAX_BLOCKS: usize = 48;

/// The most times that a network enlarges.
pub const MAX_NET_SCALE: usize = 8;

/// The longest side of an aligned network's grid.
pub const MAX_ALIGNED_SIDE: usize = 256;

/// An affine map of each pixel's channels, or of those of the 3x3 pixels around it. Pixels outside
/// the picture are zero.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Convolution<T = Tensor> {
    /// `[1 or 9, inputs, outputs]`, with the nine taps by rows.
    pub weights: T,
    /// `[1, 1, outputs]`.
    pub biases: T,
}

/// Makes a network keep the size of its pictures. Each cell of `scale` by `scale` pixels, with the
/// picture's edge repeated, is a place of the grid and that place's window. Its new levels are
/// `base * cell` plus all of the detail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cells<T = Tensor> {
    /// The channels of the input and of the output: 1 or 3.
    pub colours: [usize; 2],
    /// The only size that an aligned network takes.
    pub size: Option<[usize; 2]>,
    /// `[1, levels of a cell going in, levels of one coming out]`.
    pub base: T,
}

/// Maps each pixel's window, with the picture's edge repeated, to its channels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Embed<T = Tensor> {
    /// From the window's levels, by rows.
    pub convolution: Convolution<T>,
    /// A further bias for each pixel, `[height, width, C]`. With it, the network takes one size.
    pub positions: Option<T>,
}

/// `x + pointwise(max(spatial(x), 0))`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block<T = Tensor> {
    /// With nine taps.
    pub spatial: Convolution<T>,
    /// With one.
    pub pointwise: Convolution<T>,
}

/// Turns each pixel into `scale` by `scale`: the input's bicubic enlargement, plus detail.
///
/// The detail is multiplied by `min(1, ACTIVITY * max |window - centre|)`, so that a flat region
/// stays as it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Enlarge<T = Tensor> {
    /// With nine taps, to the detail of the new pixels by rows.
    pub convolution: Convolution<T>,
    /// How many times each side grows.
    pub scale: usize,
}

/// Embed, residual blocks, enlarge.
#[derive(Clone, Debug)]
pub struct Net {
    /// Without them, it enlarges.
    pub cells: Option<Cells>,
    /// Picture to channels.
    pub embed: Embed,
    /// Channels to channels.
    pub blocks: Vec<Block>,
    /// Channels to picture.
    pub enlarge: Enlarge,
}

impl<T> Convolution<T> {
    pub(super) fn map<U, E>(
        &self,
        [weights, biases]: [&'static str; 2],
        mut replace: impl FnMut(&'static str, &T) -> Result<U, E>,
    ) -> Result<Convolution<U>, E> {
        Ok(Convolution {
            weights: replace(weights, &self.weights)?,
            biases: replace(biases, &self.biases)?,
        })
    }
}

impl Net {
    /// `C`.
    pub fn channels(&self) -> usize {
        self.embed.convolution.weights.shape()[2]
    }

    /// The convolutions in the order in which they run.
    pub fn layers(&self) -> impl Iterator<Item = &Convolution> {
        let blocks = self.blocks.iter().flat_map(|block| [&block.spatial, &block.pointwise]);
        [&self.embed.convolution].into_iter().chain(blocks).chain([&self.enlarge.convolution])
    }

    /// The weights and biases of each layer, and then any positions.
    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.layers().flat_map(|layer| [&layer.weights, &layer.biases]).chain(&self.embed.positions)
    }

    /// In the order of [`Self::tensors`].
    pub fn tensors_mut(&mut self) -> impl Iterator<Item = &mut Tensor> {
        let Self { embed: Embed { convolution, positions }, blocks, enlarge, .. } = self;
        let blocks = blocks.iter_mut().flat_map(|block| [&mut block.spatial, &mut block.pointwise]);
        let layers = [convolution].into_iter().chain(blocks).chain([&mut enlarge.convolution]);
        layers.flat_map(|layer| [&mut layer.weights, &mut layer.biases]).chain(positions)
    }

    /// The channels of the input and of the output.
    pub fn colours(&self) -> [usize; 2] {
        self.cells.as_ref().map_or([1; 2], |cells| cells.colours)
    }

    /// The input pixels along each side of a place of the grid.
    pub fn cell(&self) -> usize {
        if self.cells.is_some() { self.enlarge.scale } else { 1 }
    }

    /// The grid over an input, with a level for each place.
    pub fn grid(&self, input: Shape) -> Shape {
        Shape::grey(input.width.div_ceil(self.cell()), input.height.div_ceil(self.cell()))
    }

    /// The input and output for a picture of this size, or of the only size that it takes.
    pub fn shapes(&self, input: Shape) -> [Shape; 2] {
        let ([width, height], [from, to]) =
            (self.only_size().unwrap_or(input.size()), self.colours());
        [(1, from), (self.enlarge.scale / self.cell(), to)].map(|(scale, channels)| Shape {
            width: width * scale,
            height: height * scale,
            channels,
        })
    }

    /// The size of an aligned network's grid.
    pub fn only_grid(&self) -> Option<[usize; 2]> {
        self.embed.positions.as_ref().map(|positions| [1, 0].map(|axis| positions.shape()[axis]))
    }

    /// The size of an aligned network's input.
    pub fn only_size(&self) -> Option<[usize; 2]> {
        self.cells.as_ref().map_or(self.only_grid(), |cells| cells.size)
    }

    /// How many places from one the inputs of its result may lie. A cell at a picture's edge may be
    /// a part of one, which counts as a place.
    pub fn reach(&self) -> usize {
        (if self.cells.is_some() { 1 } else { WINDOW / 2 }) + self.blocks.len() + 1
    }

    /// The multiply-adds of plain convolution, for one place.
    pub fn multiply_adds(&self) -> usize {
        self.layers().map(|layer| layer.weights.values().len()).sum()
    }

    pub(super) fn check(&self) -> Result<()> {
        let (channels, scale) = (self.channels(), self.enlarge.scale);
        Self::check_sizes(channels, self.blocks.len(), scale, self.only_grid())?;
        let [inputs, outputs] = match &self.cells {
            None => [WINDOW * WINDOW, scale * scale],
            Some(Cells { colours, size, base }) => {
                ensure!(
                    colours
                        .iter()
                        .all(|&own| matches!(own, 1 | 3) && own * scale * scale <= MAX_CHANNELS),
                    "a cell is grey or RGB, and has at most {MAX_CHANNELS} levels"
                );
                ensure!(
                    size.map(|size| size.map(|side| side.div_ceil(scale))) == self.only_grid(),
                    "the positions do not fit the network's size"
                );
                let [inputs, outputs] = colours.map(|colours| colours * scale * scale);
                check_tensor("base", base, [1, inputs, outputs]).map(|()| [inputs, outputs])?
            }
        };
        let blocks = self.blocks.iter().flat_map(|_| [9, 1].map(|taps| [taps, channels, channels]));
        let shapes = [[1, inputs, channels]].into_iter().chain(blocks);
        for (layer, shape) in self.layers().zip(shapes.chain([[9, channels, outputs]])) {
            check_tensor("weights", &layer.weights, shape)?;
            check_tensor("biases", &layer.biases, [1, 1, shape[2]])?;
        }
        self.embed.positions.iter().try_for_each(|positions| {
            let [height, width, _] = positions.shape();
            check_tensor("positions", positions, [height, width, channels])
        })
    }

    pub(crate) fn check_sizes(
        channels: usize,
        blocks: usize,
        scale: usize,
        only_grid: Option<[usize; 2]>,
    ) -> Result<()> {
        for (name, value, least, most) in [
            ("channels", channels, 1, MAX_CHANNELS),
            ("blocks", blocks, 1, MAX_BLOCKS),
            ("a network's scale", scale, 2, MAX_NET_SCALE),
        ] {
            ensure!(
                (least..=most).contains(&value),
                "{name} must be from {least} to {most}, not {value}"
            );
        }
        let [width, height] = only_grid.unwrap_or_default();
        ensure!(
            width.max(height) <= MAX_ALIGNED_SIDE,
            "an aligned network takes at most {MAX_ALIGNED_SIDE} source pixels or cells on a side, not {width}x{height}"
        );
        Ok(())
    }
}
