//! How a method that takes many steps is watched, stopped and continued.

use serde::Serialize;

use crate::Result;

/// Where the training of a network stands.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Step {
    /// The steps that are done, with those of an earlier run.
    pub done: usize,
    /// The steps in all.
    pub steps: usize,
    /// The loss of this step's batch, as its mean PSNR in dB.
    pub psnr: f64,
    /// Unless there are too few pictures to spare any.
    pub held_out: Option<HeldOut>,
}

/// Scores on crops of pictures that training leaves out, degraded as the others are.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct HeldOut {
    /// The number of those pictures.
    pub pictures: usize,
    /// The mean PSNR of the weights that would be kept.
    pub psnr: f64,
    /// That of bicubic enlargement, which leaves a picture of a style as it is.
    pub bicubic: f64,
}

/// All that training needs to go on as if it had never stopped.
pub(crate) struct Checkpoint {
    /// A hash of the settings and the pictures.
    pub key: u128,
    pub step: usize,
    pub weights: Vec<f32>,
    /// The optimiser's means of the gradient and of its square.
    pub moments: [Vec<f32>; 2],
    /// The weights to keep, and their held-out score.
    pub best: Vec<f32>,
    pub best_score: Score,
}

/// In dB, over some crops.
#[derive(Clone, Copy)]
pub(crate) struct Score {
    /// The mean.
    pub psnr: f64,
    /// Over the first weights: the mean of the middle half, which a few odd pictures cannot move.
    pub gain: f64,
}

pub(crate) trait Monitor {
    /// Where the same training stopped before, or else `start`.
    fn resume(&mut self, start: Checkpoint) -> Result<Checkpoint>;

    /// Called after each step. An error ends the training.
    fn step(&mut self, step: &Step, state: &Checkpoint) -> Result<()>;
}
