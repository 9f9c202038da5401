//! The flags of `couplet train` that choose a method and its settings.

use clap::{Args, ValueEnum};
use couplet::{Csl, Degrade, Error, Method, Network, Result};

use super::pair;

#[derive(Args)]
pub struct MethodFlags {
    /// How to learn
    #[arg(long, default_value = "csl")]
    method: Name,
    /// On one device, one seed gives one file
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    #[command(flatten, next_help_heading = "With --method csl")]
    csl: CslFlags,
    #[command(flatten, next_help_heading = "With --method network")]
    network: NetworkFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    /// Coupled Space Learning, for aligned pictures of one size
    Csl,
    /// A small network that enlarges any picture; slower to train, and sharper
    Network,
}

#[derive(Args, Default, PartialEq)]
struct CslFlags {
    /// Gaussians in the mixture, from 1 (plain CSL) to 32 [default: up to 4, as the data allows]
    #[arg(long, value_name = "K")]
    components: Option<usize>,
    /// Dimensions of the hidden spaces [default: up to 20, as the data allows]
    #[arg(long, value_name = "D")]
    dim: Option<usize>,
    /// The size of a patch, in source pixels [default: a sixth of each side, and at least 4]
    #[arg(long, value_name = "WxH", value_parser = pair)]
    patch: Option<[usize; 2]>,
    /// Columns and rows of patches [default: enough to overlap by half]
    #[arg(long, value_name = "CxR", value_parser = pair)]
    grid: Option<[usize; 2]>,
}

#[derive(Args, Default, PartialEq)]
struct NetworkFlags {
    /// Updates of the weights [default: 20000]
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    /// The pictures are aligned and of one size, and the model will take that size alone
    #[arg(long)]
    aligned: bool,
    /// clean, or mixed with other kernels, noise and JPEG [default: mixed; clean with --source]
    #[arg(long, value_name = "HOW")]
    degrade: Option<Degrade>,
    /// Channels of each pixel, up to 64 [default: 32]
    #[arg(long, value_name = "C")]
    channels: Option<usize>,
    /// Residual blocks, up to 48 [default: 6]
    #[arg(long, value_name = "B")]
    blocks: Option<usize>,
    /// Crops in one update, up to 256 [default: 8]
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// A factor on the learning rates [default: 1]
    #[arg(long, value_name = "X")]
    rate: Option<f64>,
}

/// Applies a setting if its flag was given.
fn set<S, T>(settings: S, flag: Option<T>, setter: impl FnMut(S, T) -> S) -> S {
    flag.into_iter().fold(settings, setter)
}

impl MethodFlags {
    pub fn method(&self) -> Result<Method> {
        let foreign = |flags: &str, method: &str| {
            Err(Error::input(format!("{flags} are for --method {method} alone")))
        };
        match self.method {
            Name::Csl if self.network != NetworkFlags::default() => foreign(
                "--steps, --aligned, --degrade, --channels, --blocks, --batch and --rate",
                "network",
            ),
            Name::Network if self.csl != CslFlags::default() => {
                foreign("--components, --dim, --patch and --grid", "csl")
            }
            Name::Csl => {
                let CslFlags { components, dim, patch, grid } = self.csl;
                let mut csl = set(Csl::default().seed(self.seed), components, Csl::components);
                csl = set(csl, dim, Csl::dim);
                csl = set(csl, patch, |csl, [width, height]| csl.patch(width, height));
                Ok(set(csl, grid, |csl, [columns, rows]| csl.grid(columns, rows)).into())
            }
            Name::Network => {
                let NetworkFlags { steps, aligned, degrade, channels, blocks, batch, rate } =
                    self.network;
                let mut network = Network::default().seed(self.seed).aligned(aligned);
                network = set(network, steps, Network::steps);
                network = set(network, degrade, Network::degrade);
                network = set(network, channels, Network::channels);
                network = set(network, blocks, Network::blocks);
                network = set(network, batch, Network::batch);
                Ok(set(network, rate, Network::rate).into())
            }
        }
    }
}
