//! What the user may choose, and what the data chooses otherwise.

use serde::{Deserialize, Serialize};

use super::mixture::ROUNDS;
use crate::error::{Result, ensure};
use crate::picture::{Pairs, Shape};
use crate::stage::{Grid, MAX_COMPONENTS, MAX_DIM, MAX_GRID, MAX_WINDOW};

/// The settings of Coupled Space Learning. What is not set is chosen from the data.
///
/// ```
/// let settings = couplet::Csl::default().components(4).dim(20).patch(4, 5).grid(11, 11);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Csl {
    components: Option<usize>,
    dim: Option<usize>,
    patch: Option<[usize; 2]>,
    grid: Option<[usize; 2]>,
    seed: u64,
}

impl Csl {
    /// The number of Gaussians, K, from 1 (plain CSL) to 32. By default there is one for each
    /// 120 pairs, or for each `6 * d` if that is more, and at most 4.
    #[must_use]
    pub fn components(self, components: usize) -> Self {
        Self { components: Some(components), ..self }
    }

    /// The dimension of the hidden spaces, d: at most 256, and at most the levels in the smaller
    /// patch. By default there is one for each 8 pairs, and at most 20.
    #[must_use]
    pub fn dim(self, dim: usize) -> Self {
        Self { dim: Some(dim), ..self }
    }

    /// The size of a patch in source pixels. By default it is a sixth of each side, and at least 4.
    #[must_use]
    pub fn patch(self, width: usize, height: usize) -> Self {
        Self { patch: Some([width, height]), ..self }
    }

    /// The number of patches across and down. By default neighbours overlap by half.
    #[must_use]
    pub fn grid(self, columns: usize, rows: usize) -> Self {
        Self { grid: Some([columns, rows]), ..self }
    }

    /// The seed of the random starts. On one device, one seed gives one model.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Fills in the defaults and checks everything against the data.
    pub(crate) fn resolve(&self, pairs: &Pairs) -> Result<Resolved> {
        let (shapes, count) = ([pairs.source().shape(), pairs.target().shape()], pairs.count());
        let grids = self.grids(shapes)?;
        let window = grids[0].window().min(grids[1].window());

        let dim = self.dim.unwrap_or((count / 8).clamp(1, 20).min(window));
        ensure!(
            (1..=window.min(MAX_DIM)).contains(&dim),
            "dim must be from 1 to {}, not {dim}: the limit is {MAX_DIM}, and the smaller patch has {window} levels",
            window.min(MAX_DIM)
        );
        let components = self.components.unwrap_or((count / (6 * dim.max(20))).clamp(1, 4));
        ensure!(
            (1..=count.min(MAX_COMPONENTS)).contains(&components),
            "components must be from 1 to {}, not {components}: the limit is {MAX_COMPONENTS}, and there are {count} pairs",
            count.min(MAX_COMPONENTS)
        );

        let resolved = Resolved { grids, dim, components, seed: self.seed };
        let bytes = 4 * resolved.weights();
        ensure!(
            bytes <= crate::model::MAX_BYTES,
            "the model would take {} MiB, past the limit of {} MiB: use fewer patches, dimensions or components",
            bytes >> 20,
            crate::model::MAX_BYTES >> 20
        );
        Ok(resolved)
    }

    fn grids(&self, [source, target]: [Shape; 2]) -> Result<[Grid; 2]> {
        let on_target = |patch: [usize; 2]| {
            [0, 1].map(|axis| (patch[axis] * target.size()[axis]).div_ceil(source.size()[axis]))
        };
        let fits = |patch: &[usize; 2]| {
            let levels =
                |[width, height]: [usize; 2], shape: Shape| width * height * shape.channels;
            levels(*patch, source).max(levels(on_target(*patch), target)) <= MAX_WINDOW
        };
        let part =
            |parts: usize| source.size().map(|side| ((side + parts / 2) / parts).max(4).min(side));
        let patch =
            self.patch.or_else(|| (6..MAX_GRID).map(part).find(fits)).unwrap_or(part(MAX_GRID));

        let half_overlap = |axis: usize| {
            let (side, patch) = (source.size()[axis], patch[axis].clamp(1, source.size()[axis]));
            let steps = ((4 * (side - patch) + patch - 1) / (2 * patch)).min(side - patch);
            (steps + 1).max(side.div_ceil(patch)).min(MAX_GRID)
        };
        let count = self.grid.unwrap_or([0, 1].map(half_overlap));

        let source_grid = Grid { picture: source, patch, count };
        source_grid.check()?;
        let target_grid = Grid { picture: target, patch: on_target(patch), count };
        target_grid.check()?;
        Ok([source_grid, target_grid])
    }
}

/// Settings that fit the data.
pub(crate) struct Resolved {
    /// Of the source and of the target.
    pub grids: [Grid; 2],
    pub dim: usize,
    pub components: usize,
    pub seed: u64,
}

impl Resolved {
    pub fn settings(&self) -> Csl {
        let Grid { patch, count, .. } = self.grids[0];
        Csl {
            components: Some(self.components),
            dim: Some(self.dim),
            patch: Some(patch),
            grid: Some(count),
            seed: self.seed,
        }
    }

    /// An upper bound on the weights of both directions.
    fn weights(&self) -> usize {
        let [source, target] = self.grids;
        let each = self.dim * (source.window() + target.window())
            + 3 * self.components * (self.dim + 1).pow(2);
        source.patches() * each + source.picture.len() + target.picture.len()
    }

    /// Roughly the multiply-adds of training on `count` pairs.
    pub fn cost(&self, count: usize) -> f64 {
        let [source, target] = self.grids;
        let rounds = if self.components == 1 { 1 } else { ROUNDS + 1 };
        let each = 2
            * self.dim
            * (source.window() + target.window() + rounds * self.components * self.dim);
        (source.patches() * each) as f64 * count as f64
    }
}
