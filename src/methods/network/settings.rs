//! What the user may choose, and what the data chooses otherwise.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::styles::CELL;
use crate::error::{Error, Result, ensure};
use crate::picture::{Pairs, Shape};
use crate::stage::Net;

/// The size of a crop, in source pixels or cells. Pictures of one size and about this area are used whole.
const CROP: Shape = Shape::grey(24, 32);

/// The default steps of enlarging.
const STEPS: usize = 20_000;

/// By default a style takes this many passes over its pairs, within these steps.
const PASSES: usize = 80;
const STYLE_STEPS: [usize; 2] = [600, 4000];

const MAX_BATCH: usize = 256;

/// The most source pixels or cells in a batch. It keeps a shader's loops short.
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

/// The settings of a small convolutional network. It learns to enlarge 2 to 8 times or, from pairs
/// of one size, a style in both directions.
///
/// ```
/// use couplet::{Degrade, Network};
///
/// let settings = Network::default().aligned(true).degrade(Degrade::Clean).steps(5000);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Network {
    steps: Option<usize>,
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
            steps: None,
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
    /// The number of updates. By default 20,000 to enlarge. A style takes 80 passes over its pairs, but
    /// from 600 to 4,000 updates.
    #[must_use]
    pub fn steps(self, steps: usize) -> Self {
        Self { steps: Some(steps), ..self }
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
        ensure!(self.steps != Some(0), "steps must be at least 1");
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

        let ([first, large], shrunk) = (sets[0].shapes(), sets.iter().all(Pairs::is_shrunk));
        let (scale, is_style) =
            (large.width / first.width, first.size() == large.size() && !shrunk);
        for pairs in sets {
            let [source, target] = pairs.shapes();
            let error = if is_style && source.size() != target.size() {
                Error::input(format!(
                    "it is {target} and its source is {source}, but the first pair has one size, as all of a style must"
                ))
            } else if target.size() != source.size().map(|side| side * scale) {
                let cause = format!(
                    "{source} becomes {target}, but a network keeps the size of all pictures, or enlarges all by one whole factor"
                );
                Error::input(cause).with_help("cut each target to a multiple of the factor before it is shrunk, or leave out --source")
            } else if self.aligned && source.size() != first.size() {
                Error::input(format!(
                    "aligned pictures have one size, but there are sources of {first} and of {source}"
                ))
            } else {
                continue;
            };
            return Err(pairs.blame(error));
        }
        ensure!(
            !is_style || self.degrade != Some(Degrade::Mixed),
            "degrade mixed is for enlarging, but these pairs have one size"
        );
        let (scale, cell) = if is_style { (CELL, CELL) } else { (scale, 1) };
        let grid = Shape::grey(first.width.div_ceil(cell), first.height.div_ceil(cell));
        Net::check_sizes(self.channels, self.blocks, scale, self.aligned.then_some(grid.size()))?;

        let one_size = sets.iter().all(|pairs| pairs.source().shape().size() == first.size());
        let is_whole = self.aligned || (one_size && grid.len() <= 2 * CROP.len());
        ensure!(
            !is_whole || self.batch * grid.len() <= MAX_BATCH_PIXELS,
            "batch must be at most {} for sources of {first}",
            MAX_BATCH_PIXELS / grid.len()
        );
        let degrade = self.degrade.unwrap_or(if shrunk { Degrade::Mixed } else { Degrade::Clean });
        let grid = if is_whole { grid } else { CROP };
        let pixels = sets
            .iter()
            .map(|pairs| pairs.count() * pairs.shapes()[0].size().iter().product::<usize>());
        let pass = pixels.sum::<usize>().div_ceil(self.batch * grid.len() * cell * cell);
        let usual =
            if is_style { (PASSES * pass).clamp(STYLE_STEPS[0], STYLE_STEPS[1]) } else { STEPS };
        let steps = self.steps.unwrap_or(usual);
        let colours = |side: usize| {
            sets.iter().map(|pairs| pairs.shapes()[side].channels).fold(1, usize::max)
        };
        Ok(Resolved {
            settings: self.clone().degrade(degrade).steps(steps),
            steps,
            scale,
            grid,
            style: is_style.then(|| Style {
                colours: [colours(0), colours(1)],
                size: first.size(),
                are_few: steps >= PASSES / 2 * pass,
            }),
            is_whole,
            shrunk,
        })
    }
}

/// Settings that fit the data.
pub(crate) struct Resolved {
    pub settings: Network,
    pub steps: usize,
    /// The target pixels along each side of a place of the grid.
    pub scale: usize,
    /// The grid over each crop in a batch.
    pub grid: Shape,
    pub style: Option<Style>,
    /// Whether a crop is the whole of every source.
    pub is_whole: bool,
    /// Whether the sources are known to be the targets, shrunk bicubically.
    pub shrunk: bool,
}

/// Pairs of one size.
#[derive(Clone, Copy)]
pub(crate) struct Style {
    /// The channels of each side.
    pub colours: [usize; 2],
    /// The size of the first pair.
    pub size: [usize; 2],
    /// Whether training passes over them many times.
    pub are_few: bool,
}

impl Resolved {
    /// The shape of each source and of each target in a batch.
    pub fn crops(&self) -> [Shape; 2] {
        let large = Shape::grey(self.grid.width * self.scale, self.grid.height * self.scale);
        self.style
            .map_or([self.grid, large], |style| style.colours.map(|own| large.with_channels(own)))
    }

    /// Roughly the multiply-adds of training.
    pub fn cost(&self) -> f64 {
        let Network { channels, blocks, batch, .. } = self.settings;
        let directions = 1 + usize::from(self.style.is_some());
        (30 * directions * (blocks + 1) * channels * channels * self.grid.len() * batch) as f64
            * self.steps as f64
    }
}
