//! What the user may choose, and what the data chooses otherwise.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, ensure};
use crate::picture::{Pairs, Shape};
use crate::stage::Net;

/// The size of a crop, in source pixels. Pictures of one size and about this area are used whole.
const CROP: Shape = Shape::grey(24, 32);

const MAX_BATCH: usize = 256;

/// The most source pixels in a batch. It keeps a shader's loops short.
const MAX_BATCH_PIXELS: usize = 1 << 21;

/// What becomes of a target on its way to being a source, in training.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Degrade {
    /// It is shrunk as the pairs were.
    Clean,
    /// Often it is shrunk with another kernel, or without antialiasing, and gets noise or JPEG's
    /// artefacts. Sources that were given keep their own kernel.
    Mixed,
}

impl FromStr for Degrade {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "clean" => Ok(Self::Clean),
            "mixed" => Ok(Self::Mixed),
            _ => Err(Error::input("it is clean or mixed")),
        }
    }
}

/// The settings of a small convolutional network, which learns to enlarge 2 to 8 times.
///
/// ```
/// use couplet::{Degrade, Network};
///
/// let settings = Network::default().aligned(true).degrade(Degrade::Clean).steps(5000);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Network {
    pub(super) steps: usize,
    pub(super) aligned: bool,
    pub(super) degrade: Option<Degrade>,
    pub(super) channels: usize,
    pub(super) blocks: usize,
    pub(super) batch: usize,
    pub(super) rate: f64,
    pub(super) seed: u64,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            steps: 20_000,
            aligned: false,
            degrade: None,
            channels: 32,
            blocks: 6,
            batch: 8,
            rate: 1.0,
            seed: 0,
        }
    }
}

impl Network {
    /// The number of updates. By default 20,000.
    #[must_use]
    pub fn steps(self, steps: usize) -> Self {
        Self { steps, ..self }
    }

    /// Whether the pictures are aligned, so that each position gets a bias of its own. The model
    /// then takes their size alone.
    #[must_use]
    pub fn aligned(self, aligned: bool) -> Self {
        Self { aligned, ..self }
    }

    /// By default it is mixed where Couplet shrank the targets, and clean where sources were given.
    #[must_use]
    pub fn degrade(self, degrade: Degrade) -> Self {
        Self { degrade: Some(degrade), ..self }
    }

    /// The channels of each pixel, at most 64. By default 32. Multiples of 16 waste nothing.
    #[must_use]
    pub fn channels(self, channels: usize) -> Self {
        Self { channels, ..self }
    }

    /// The number of residual blocks, at most 48. By default 6.
    #[must_use]
    pub fn blocks(self, blocks: usize) -> Self {
        Self { blocks, ..self }
    }

    /// The crops in one update, at most 256. By default 8. The CPU gives each to one thread.
    #[must_use]
    pub fn batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// A factor on the learning rates. By default 1.
    #[must_use]
    pub fn rate(self, rate: f64) -> Self {
        Self { rate, ..self }
    }

    /// The seed of the first weights and the crops. On one device, one seed gives one model.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    pub(crate) fn is_aligned(&self) -> bool {
        self.aligned
    }

    /// Fills in the defaults and checks everything against the data.
    pub(crate) fn resolve(&self, sets: &[Pairs]) -> Result<Resolved> {
        ensure!(self.steps > 0, "steps must be at least 1");
        ensure!(
            (1..=MAX_BATCH).contains(&self.batch),
            "batch must be from 1 to {MAX_BATCH}, not {}",
            self.batch
        );
        ensure!(
            self.rate > 0.0 && self.rate.is_finite(),
            "rate must be above 0, not {}",
            self.rate
        );

        let first = sets[0].source().shape();
        let scale = sets[0].target().shape().width / first.width;
        for pairs in sets {
            let [source, target] = [pairs.source(), pairs.target()].map(|side| side.shape());
            let error = if target.size() != source.size().map(|side| side * scale) {
                let cause = format!(
                    "{source} becomes {target}, but a network enlarges all pictures by one whole factor"
                );
                Error::input(cause).with_help("cut each target to a multiple of the factor before it is shrunk, or leave out --source")
            } else if self.aligned && source != first {
                Error::input(format!(
                    "aligned pictures have one size, but there are sources of {first} and of {source}"
                ))
            } else {
                continue;
            };
            return Err(pairs.blame(error));
        }
        Net::check_sizes(self.channels, self.blocks, scale, self.aligned.then_some(first.size()))?;

        let one_size = sets.iter().all(|pairs| pairs.source().shape() == first);
        let is_whole = self.aligned || (one_size && first.len() <= 2 * CROP.len());
        ensure!(
            !is_whole || self.batch * first.len() <= MAX_BATCH_PIXELS,
            "batch must be at most {} for sources of {first}",
            MAX_BATCH_PIXELS / first.len()
        );
        let shrunk = sets.iter().all(Pairs::is_shrunk);
        let degrade = self.degrade.unwrap_or(if shrunk { Degrade::Mixed } else { Degrade::Clean });
        Ok(Resolved {
            settings: self.clone().degrade(degrade),
            scale,
            crop: if is_whole { first } else { CROP },
            is_whole,
            shrunk,
        })
    }
}

/// Settings that fit the data.
pub(crate) struct Resolved {
    pub settings: Network,
    pub scale: usize,
    /// The size of each source in a batch.
    pub crop: Shape,
    /// Whether that is the size of every source.
    pub is_whole: bool,
    /// Whether the sources are known to be the targets, shrunk bicubically.
    pub shrunk: bool,
}

impl Resolved {
    /// The size of each target in a batch.
    pub fn large(&self) -> Shape {
        Shape::grey(self.crop.width * self.scale, self.crop.height * self.scale)
    }

    /// Roughly the multiply-adds of training.
    pub fn cost(&self) -> f64 {
        let Network { steps, channels, blocks, batch, .. } = self.settings;
        (30 * (blocks + 1) * channels * channels * self.crop.len() * batch) as f64 * steps as f64
    }
}
