//! Methods fit stages to pairs of pictures. Each is written once, over any back end.

pub mod csl;
mod dense;

use serde::{Deserialize, Serialize};

pub use self::csl::Csl;
use crate::Result;
use crate::backend::Backend;
use crate::picture::Pairs;
use crate::stage::Stage;

/// A way of learning, with its settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Method {
    /// Coupled Space Learning.
    Csl(Csl),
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
        }
    }

    /// Checks the settings against the data, and estimates the multiply-adds of training.
    pub(crate) fn cost(&self, pairs: &Pairs) -> Result<f64> {
        match self {
            Self::Csl(settings) => Ok(settings.resolve(pairs)?.cost(pairs.count())),
        }
    }

    pub(crate) fn fit(&self, backend: &impl Backend, pairs: &Pairs) -> Result<Fitted> {
        match self {
            Self::Csl(settings) => csl::fit(backend, pairs, &settings.resolve(pairs)?),
        }
    }
}
