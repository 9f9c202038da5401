//! Methods fit stages to pairs of pictures. Each is written once, over any back end.

mod builder;
pub mod csl;
mod ddcm;
mod dense;
mod flags;
mod monitor;
mod network;
mod pictures;
mod rivals;
mod shrinking;
mod tuning;

use serde::Serialize;

pub use self::csl::{Csl, Subspaces, Transform};
pub use self::ddcm::Ddcm;
pub use self::flags::Settings;
pub(crate) use self::monitor::{Checkpoint, Monitor, Score};
pub use self::monitor::{HeldOut, Step};
pub use self::network::{Degrade, Network};
pub use self::rivals::{Baker, Eigentransform, Liu};
use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::picture::Pairs;
use crate::stage::Stage;

/// Declares [`Method`]. Each method but the network has the functions `cost` and `fit`, which take
/// one set of pairs.
macro_rules! methods {
    ($($(#[$doc:meta])* $method:ident = $name:literal,)+) => {
        /// A way of learning, with its settings.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        #[non_exhaustive]
        pub enum Method {
            /// A small convolutional network.
            Network(Network),
            $($(#[$doc])* $method($method),)+
        }

        $(impl From<$method> for Method {
            fn from(settings: $method) -> Self {
                Self::$method(settings)
            }
        })+

        impl Method {
            /// The name that `--method` takes.
            pub fn name(&self) -> &'static str {
                match self {
                    Self::Network(_) => "network",
                    $(Self::$method(_) => $name,)+
                }
            }

            /// Checks the settings against the data, and estimates the multiply-adds of training.
            pub(crate) fn cost(&self, sets: &[Pairs]) -> Result<f64> {
                match self {
                    Self::Network(settings) => Ok(settings.resolve(sets)?.cost()),
                    $(Self::$method(settings) => settings.cost(only(sets)?),)+
                }
            }

            /// Learns from pairs that [`Self::cost`] has taken.
            pub(crate) fn fit(
                &self,
                backend: &impl Backend,
                sets: &[Pairs],
                monitor: &mut dyn Monitor,
            ) -> Result<Fitted> {
                match self {
                    Self::Network(settings) => {
                        network::fit(backend, sets, &settings.resolve(sets)?, monitor)
                    }
                    $(Self::$method(settings) => settings.fit(backend, self.warn_of_few(only(sets)?)),)+
                }
            }
        }
    };
}

methods! {
    /// Coupled Space Learning.
    Csl = "csl",
    /// The two-dimensional direct combined model.
    Ddcm = "2ddcm",
    /// Wang and Tang's eigentransformation.
    Eigentransform = "eigentransform",
    /// Baker and Kanade's gradient prediction.
    Baker = "baker",
    /// Liu, Shum and Zhang's two steps.
    Liu = "liu",
}

impl From<Network> for Method {
    fn from(settings: Network) -> Self {
        Self::Network(settings)
    }
}

impl Method {
    /// Whether it learns from pictures of several sizes.
    pub fn takes_any_size(&self) -> bool {
        matches!(self, Self::Network(settings) if !settings.is_aligned())
    }

    /// With few pairs an enlarging model gains little or loses. One of whole faces needs many more.
    fn warn_of_few<'a>(&self, pairs: &'a Pairs) -> &'a Pairs {
        let enough =
            if matches!(self, Self::Eigentransform(_) | Self::Liu(_)) { 1500 } else { 200 };
        let [source, target] = pairs.shapes();
        if pairs.count() < enough && source.size() != target.size() {
            log::warn!(
                "with under {enough} pairs, the model may do worse than bicubic; score it with `couplet eval` on other pictures"
            );
        }
        pairs
    }
}

/// What a method learned.
pub(crate) struct Fitted {
    /// The settings, with every choice that was left open filled in.
    pub method: Method,
    pub forward: Vec<Stage>,
    pub reverse: Option<Vec<Stage>>,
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
