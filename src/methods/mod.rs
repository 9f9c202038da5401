//! Methods fit stages to pairs of pictures. Each is written once, over any back end.

pub mod csl;
mod dense;
mod monitor;
mod network;

use serde::Serialize;

pub use self::csl::Csl;
pub(crate) use self::monitor::{Checkpoint, Monitor, Score};
pub use self::monitor::{HeldOut, Step};
pub use self::network::{Degrade, Network};
use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::picture::Pairs;
use crate::stage::Stage;

/// A way of learning, with its settings.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Method {
    /// Coupled Space Learning.
    Csl(Csl),
    /// A small convolutional network.
    Network(Network),
}

impl From<Network> for Method {
    fn from(settings: Network) -> Self {
        Self::Network(settings)
    }
}

impl From<Csl> for Method {
    fn from(settings: Csl) -> Self {
        Self::Csl(settings)
    }
}

/// What a method learned.
pub(crate) struct Fitted {
    /// The settings, with every choice that was left open filled in.
    pub method: Method,
    pub forward: Vec<Stage>,
    pub reverse: Option<Vec<Stage>>,
}

impl Method {
    /// The name that `--method` takes.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Csl(_) => "csl",
            Self::Network(_) => "network",
        }
    }

    /// Whether it learns from pictures of several sizes.
    pub fn takes_any_size(&self) -> bool {
        matches!(self, Self::Network(settings) if !settings.is_aligned())
    }

    /// Checks the settings against the data, and estimates the multiply-adds of training.
    pub(crate) fn cost(&self, sets: &[Pairs]) -> Result<f64> {
        match self {
            Self::Csl(settings) => {
                only(sets).and_then(|pairs| Ok(settings.resolve(pairs)?.cost(pairs.count())))
            }
            Self::Network(settings) => Ok(settings.resolve(sets)?.cost()),
        }
    }

    pub(crate) fn fit(
        &self,
        backend: &impl Backend,
        sets: &[Pairs],
        monitor: &mut dyn Monitor,
    ) -> Result<Fitted> {
        match self {
            Self::Csl(settings) => {
                only(sets).and_then(|pairs| csl::fit(backend, pairs, &settings.resolve(pairs)?))
            }
            Self::Network(settings) => {
                network::fit(backend, sets, &settings.resolve(sets)?, monitor)
            }
        }
    }
}

fn only(sets: &[Pairs]) -> Result<&Pairs> {
    match sets {
        [pairs] => Ok(pairs),
        _ => Err(Error::input(format!(
            "this method learns from one set of pairs, not {}",
            sets.len()
        ))),
    }
}
