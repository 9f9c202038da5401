//! Back ends run stages and sum moments. They know no method.
//!
//! Nearly all arithmetic has one of two shapes, and each back end has one tuned routine for each:
//! *gather rows, multiply by weights, finish*, and *sum outer products over samples*.

mod cover;
pub mod cpu;
pub mod gpu;
mod layers;
mod panels;
mod steps;

pub use self::layers::{Cell, Sizes};
use crate::Result;
use crate::picture::{Level, Pairs, Shape, Stack};
use crate::stage::{Gates, Grid, Matrices, Net, Pipeline, Windows};

/// Whole steps of training and applying, each over all patches at once.
pub trait Backend: Sync {
    /// For each patch, one vector for each sample. They stay on the device.
    type Samples: Sync;

    /// A pipeline with its weights packed and on the device.
    type Program: Program;

    /// Room that one step of training a network leaves for the next.
    type Workspace: Default;

    /// The patches of each picture, less the mean picture.
    fn windows(&self, pictures: &Stack, mean: &Matrices, grid: &Grid) -> Result<Self::Samples>;

    /// The columns of one matrix for each patch.
    fn columns(&self, matrices: &Matrices) -> Result<Self::Samples>;

    /// Other patches of the same samples, without a copy. The rows are a picture's levels if the
    /// samples came from [`Self::windows`], and otherwise the values of one patch after another.
    /// There, each axis steps either by whole patches or within one.
    fn view(&self, samples: &Self::Samples, windows: &Windows) -> Result<Self::Samples>;

    /// Each patch's `basis` times each of its samples.
    fn project(&self, samples: &Self::Samples, basis: &Matrices) -> Result<Self::Samples>;

    /// For each patch, the sum over samples of `left * right^T`.
    fn moments(&self, left: &Self::Samples, right: &Self::Samples) -> Result<Matrices>;

    /// The expectation step of a mixture whose score is the sum of two sides' scores.
    ///
    /// `wanted` lists pairs of sides, by index, whose moments to sum.
    fn expectation(
        &self,
        sides: [Side<'_, Self::Samples>; 2],
        wanted: &[[usize; 2]],
    ) -> Result<Expectation>;

    /// Runs a network on pairs of whole cells, forwards and backwards. A workspace serves one
    /// network and one shape of batch.
    fn gradient(
        &self,
        workspace: &mut Self::Workspace,
        net: &Net,
        batch: &Pairs,
    ) -> Result<Gradient>;

    /// Makes a pipeline ready to run.
    fn load(&self, pipeline: &Pipeline) -> Result<Self::Program>;

    /// Each matrix times its own transpose.
    fn grams(&self, matrices: &Matrices) -> Result<Matrices> {
        let columns = self.columns(matrices)?;
        self.moments(&columns, &columns)
    }
}

/// A pipeline that is ready to run. Several threads may run it at once.
pub trait Program: Send + Sync {
    /// Turns whole pictures into as many others. The caller has checked that the pipeline takes
    /// `shapes[0]` to `shapes[1]`. A picture's result does not depend on the others.
    fn run<T: Level>(&self, shapes: [Shape; 2], input: &[T], output: &mut [T]) -> Result<()>;
}

/// The codes of one side, as [`Backend::project`] or [`Backend::columns`] gave them, and the
/// Gaussians over them.
pub type Side<'a, Samples> = (&'a Samples, &'a Gates);

/// An error of 40 dB. Without it, a picture that is nearly flat would outweigh all others.
pub const ERROR_FLOOR: f32 = 1e-4;

/// What [`Backend::gradient`] finds.
#[derive(Debug)]
pub struct Gradient {
    /// Each picture's mean squared error, before clamping and rounding.
    pub errors: Vec<f32>,
    /// The gradient of the sum of `ln(error + ERROR_FLOOR)`, for each of [`Net::tensors`].
    pub tensors: Vec<Matrices>,
}

/// What [`Backend::expectation`] sums.
#[derive(Debug)]
pub struct Expectation {
    /// For each wanted pair of sides `a` and `b`, the sum over samples of
    /// `posterior * [a - centre; 1] * [b - centre; 1]^T`, as `[patches * K, d + 1, d + 1]`.
    /// Each component is centred by itself, so `f32` loses nothing to cancellation.
    pub moments: Vec<Matrices>,
    /// The sum over patches and samples of `ln(sum over k of exp(score))`.
    pub log_likelihood: f64,
}
