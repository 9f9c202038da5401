//! What a trained model is made of, as plain data.
//!
//! A method emits a list of [`Stage`]s, and a back end runs them. Each stage is generic over its
//! tensors, so the model file describes the same list with a name in place of each tensor.
//! Levels run from 0 to 1. Below, `d` is the length of a patch's code and `K` the number of
//! mixture components.

mod grid;
mod matrices;
mod net;
mod pipeline;
mod table;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use grid::{Grid, MAX_GRID, MAX_WINDOW};
pub use matrices::Matrices;
pub use net::{
    ACTIVITY, Block, Cells, Convolution, Embed, Enlarge, GAIN, MAX_ALIGNED_SIDE, MAX_BLOCKS,
    MAX_CHANNELS, MAX_NET_SCALE, Net, WINDOW,
};
pub use pipeline::{MAX_COMPONENTS, MAX_DIM, MAX_SCALE, Patches, Pipeline, Plan};
pub use table::{
    Examples, MAX_EXAMPLES, MAX_KEY, MAX_ROWS, Product, Rows, Search, Step, Table, Windows,
};

use crate::picture::Filter;

/// Weights that stages may share.
pub type Tensor = Arc<Matrices>;

/// One step from a picture towards another.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "stage", rename_all = "lowercase")]
pub enum Stage<T = Tensor> {
    /// Picture to picture.
    Resample(Resample),
    /// Picture to codes: `code = basis * (patch - mean)`.
    Project(Subspace<T>),
    /// Codes to codes.
    Mixture(Mixture<T>),
    /// Codes to picture.
    Blend(Blend<T>),
    /// Picture to a picture of its cells.
    Cells(Cells<T>),
    /// Picture to channels.
    Embed(Embed<T>),
    /// Channels to channels.
    Block(Block<T>),
    /// Channels to picture.
    Enlarge(Enlarge<T>),
    /// Picture to table.
    Read(Rows<T>),
    /// Table to table.
    Product(Product<T>),
    /// Table to table.
    Search(Box<Search<T>>),
    /// Table to picture.
    Write(Rows<T>),
}

/// Turns every `from` pixels into `to`, across and down. Pixels left over at the right and
/// bottom are cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resample {
    /// The kernel.
    pub filter: Filter,
    /// Input pixels, across and down.
    pub from: [usize; 2],
    /// The output pixels that they become.
    pub to: [usize; 2],
}

/// An affine subspace for each patch of a picture.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subspace<T = Tensor> {
    /// The patches.
    pub grid: Grid,
    /// The mean picture: `[height, width, channels]`.
    pub mean: T,
    /// `[patches, d, window]`.
    pub basis: T,
}

/// `K` Gaussians for each patch. Component `k` scores a code as
/// `offset - |whitening * (code - centre)|^2 / 2`, and its posterior is the softmax of the scores.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gates<T = Tensor> {
    /// `[patches, K, 1]`.
    pub offsets: T,
    /// `[patches, K, d]`.
    pub centres: T,
    /// Lower triangles by rows: `[patches, K, d * (d + 1) / 2]`.
    pub whitening: T,
}

/// Affine maps mixed by their gates: the sum over `k` of `posterior * (map * code + bias)`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mixture<T = Tensor> {
    /// What weighs the maps.
    pub gates: Gates<T>,
    /// `[patches * K, d, d]`.
    pub maps: T,
    /// `[patches, K, d]`.
    pub biases: T,
}

/// Rebuilds each patch as `mean + basis^T * code`, and averages where patches overlap with the
/// weights `exp(-(r / sigma)^2)`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Blend<T = Tensor> {
    /// What the codes are coordinates of.
    pub subspace: Subspace<T>,
    /// The unit of `r`, the distance from a patch's centre, is the patch's side on each axis.
    pub sigma: f32,
}

impl<T> Stage<T> {
    /// The first version of the model file that has this kind of stage.
    pub fn format(&self) -> u64 {
        match self {
            Self::Cells(_)
            | Self::Read(_)
            | Self::Product(_)
            | Self::Search(_)
            | Self::Write(_) => 2,
            _ => 1,
        }
    }

    /// The same stage with each tensor replaced. `replace` is also told the tensor's role.
    pub fn map<U, E>(
        &self,
        mut replace: impl FnMut(&'static str, &T) -> Result<U, E>,
    ) -> Result<Stage<U>, E> {
        let mut subspace = |Subspace { grid, mean, basis }: &Subspace<T>| -> Result<_, E> {
            Ok(Subspace {
                grid: *grid,
                mean: replace("mean", mean)?,
                basis: replace("basis", basis)?,
            })
        };
        Ok(match self {
            Self::Resample(resample) => Stage::Resample(*resample),
            Self::Project(project) => Stage::Project(subspace(project)?),
            Self::Blend(blend) => {
                Stage::Blend(Blend { subspace: subspace(&blend.subspace)?, sigma: blend.sigma })
            }
            Self::Mixture(Mixture { gates, maps, biases }) => Stage::Mixture(Mixture {
                gates: Gates {
                    offsets: replace("offsets", &gates.offsets)?,
                    centres: replace("centres", &gates.centres)?,
                    whitening: replace("whitening", &gates.whitening)?,
                },
                maps: replace("maps", maps)?,
                biases: replace("biases", biases)?,
            }),
            Self::Embed(Embed { convolution, positions }) => Stage::Embed(Embed {
                convolution: convolution.map(["weights", "biases"], &mut replace)?,
                positions: positions.as_ref().map(|own| replace("positions", own)).transpose()?,
            }),
            Self::Block(Block { spatial, pointwise }) => Stage::Block(Block {
                spatial: spatial.map(["spatial.weights", "spatial.biases"], &mut replace)?,
                pointwise: pointwise.map(["pointwise.weights", "pointwise.biases"], replace)?,
            }),
            Self::Enlarge(Enlarge { convolution, scale }) => Stage::Enlarge(Enlarge {
                convolution: convolution.map(["weights", "biases"], replace)?,
                scale: *scale,
            }),
            Self::Cells(Cells { colours, size, base }) => {
                Stage::Cells(Cells { colours: *colours, size: *size, base: replace("base", base)? })
            }
            Self::Read(Rows { start, mean }) => {
                Stage::Read(Rows { start: *start, mean: replace("mean", mean)? })
            }
            Self::Write(Rows { start, mean }) => {
                Stage::Write(Rows { start: *start, mean: replace("mean", mean)? })
            }
            Self::Product(Product { from, weights, to, add }) => Stage::Product(Product {
                from: from.clone(),
                weights: replace("weights", weights)?,
                to: to.clone(),
                add: *add,
            }),
            Self::Search(search) => {
                let mut examples = |role, Examples { table, windows }: &Examples<T>| {
                    Ok(Examples { table: replace(role, table)?, windows: windows.clone() })
                };
                Stage::Search(Box::new(Search {
                    from: search.from.clone(),
                    count: search.count,
                    keys: examples("keys", &search.keys)?,
                    values: examples("values", &search.values)?,
                    sharpness: search.sharpness,
                    to: search.to.clone(),
                }))
            }
        })
    }
}

impl Gates {
    /// `K`.
    pub fn components(&self) -> usize {
        self.centres.shape()[1]
    }

    /// `d`.
    pub fn dim(&self) -> usize {
        self.centres.shape()[2]
    }
}
