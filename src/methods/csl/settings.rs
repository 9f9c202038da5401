//! What the user may choose, and what the data chooses otherwise.

use serde::{Deserialize, Serialize};

use super::mixture::ROUNDS;
use crate::error::{Result, ensure};
use crate::methods::pictures::check_weights;
use crate::picture::{Pairs, Shape};
use crate::stage::{Grid, MAX_COMPONENTS, MAX_DIM, MAX_GRID, MAX_WINDOW};

/// By default, a model of one size keeps to so many weights, and its training to so many codes or to
/// as many bytes of them as of pictures. That is 128 and 384 MiB.
const WEIGHTS: usize = 32 << 20;
const CODES: usize = 96 << 20;

/// How the hidden spaces are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Subspaces {
    /// Together, by the paper's Correlative Component Analysis.
    #[default]
    Cca,
    /// Each side's own principal components, for comparison.
    Pca,
}

/// How the maps between the hidden spaces are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transform {
    /// Together, by the paper's Coupled Bidirectional Transform. A round trip loses less.
    #[default]
    Cbt,
    /// Each direction's own regression. One way, it is at least as close.
    Regression,
}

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
    #[serde(default, skip_serializing_if = "is_default")]
    subspaces: Subspaces,
    #[serde(default, skip_serializing_if = "is_default")]
    transform: Transform,
    seed: u64,
}

fn is_default<T: Default + PartialEq>(setting: &T) -> bool {
    *setting == T::default()
}

impl Csl {
    /// The number of Gaussians, K, from 1 (plain CSL) to 32. By default there is one for each
    /// 120 pairs, or for each `6 * d` if that is more, and at most 4.
    #[must_use]
    pub fn components(self, components: usize) -> Self {
        Self { components: Some(components), ..self }
    }

    /// The dimension of the hidden spaces, d: at most 256, and at most the levels in the smaller
    /// patch. By default there is one for each 8 pairs, and at most 20; for pairs of one size, it
    /// is tuned on held-out pairs.
    #[must_use]
    pub fn dim(self, dim: usize) -> Self {
        Self { dim: Some(dim), ..self }
    }

    /// The size of a patch in source pixels. By default it is a sixth of each side, and at least 4;
    /// for pairs of one size, it is tuned on held-out pairs.
    #[must_use]
    pub fn patch(self, width: usize, height: usize) -> Self {
        Self { patch: Some([width, height]), ..self }
    }

    /// The number of patches across and down. By default neighbours overlap by half.
    #[must_use]
    pub fn grid(self, columns: usize, rows: usize) -> Self {
        Self { grid: Some([columns, rows]), ..self }
    }

    /// By default the paper's.
    #[must_use]
    pub fn subspaces(self, subspaces: Subspaces) -> Self {
        Self { subspaces, ..self }
    }

    /// By default the paper's.
    #[must_use]
    pub fn transform(self, transform: Transform) -> Self {
        Self { transform, ..self }
    }

    /// The seed of the random starts. On one device, one seed gives one model.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    pub(super) fn given_dim(&self) -> Option<usize> {
        self.dim
    }

    /// Whether the pairs have one size, and a choice is left to make for them.
    pub(super) fn is_open(&self, pairs: &Pairs) -> bool {
        let shapes @ [source, target] = pairs.shapes();
        source.size() == target.size() && (self.dim.is_none() || self.patches(shapes).len() > 1)
    }

    /// The most dimensions that a default may have.
    pub(super) fn most_dim(&self, pairs: &Pairs) -> Result<usize> {
        let [source, target] = self.grids(pairs.shapes())?;
        let codes = CODES.max(pairs.count() * (source.picture.len() + target.picture.len()) / 4);
        let within = [
            WEIGHTS / (source.patches() * (source.window() + target.window())),
            codes / (2 * source.patches() * pairs.count()),
        ];
        let most = source.window().min(target.window());
        let is_style = source.picture.size() == target.picture.size();
        Ok(if is_style { within.into_iter().fold(most, usize::min).max(1) } else { most })
    }

    /// The patch sizes that are worth trying, from the largest. There is at least one.
    pub(super) fn patches(&self, shapes @ [source, target]: [Shape; 2]) -> Vec<[usize; 2]> {
        let levels = |patch: &[usize; 2]| {
            shapes.map(|shape| {
                scaled(*patch, source, shape).iter().product::<usize>() * shape.channels
            })
        };
        let part =
            |parts: usize| source.size().map(|side| ((side + parts / 2) / parts).max(4).min(side));
        let fits = |patch: &[usize; 2]| levels(patch).iter().all(|&levels| levels <= MAX_WINDOW);
        let is_roomy = |patch: &[usize; 2]| {
            levels(patch).iter().all(|&levels| levels >= self.dim.unwrap_or(0))
        };

        let is_free = self.patch.is_none() && self.grid.is_none() && source.size() == target.size();
        let ladder = [12, 24, 48, 96].map(part).into_iter();
        let mut patches: Vec<_> =
            ladder.filter(|patch| is_free && fits(patch) && is_roomy(patch)).collect();
        patches.dedup();
        if patches.is_empty() {
            patches.push(
                self.patch.or_else(|| (6..MAX_GRID).map(part).find(fits)).unwrap_or(part(MAX_GRID)),
            );
        }
        patches
    }

    /// Fills in the defaults and checks everything against the data.
    pub(crate) fn resolve(&self, pairs: &Pairs) -> Result<Resolved> {
        let (shapes, count) = ([pairs.source().shape(), pairs.target().shape()], pairs.count());
        let grids = self.grids(shapes)?;
        let window = grids[0].window().min(grids[1].window());

        let dim = self.dim.unwrap_or((count / 8).clamp(1, 20).min(self.most_dim(pairs)?));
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

        let Self { subspaces, transform, seed, .. } = *self;
        let resolved = Resolved { grids, dim, components, subspaces, transform, seed };
        check_weights(resolved.weights(), "use fewer patches, dimensions or components")?;
        Ok(resolved)
    }

    fn grids(&self, shapes @ [source, target]: [Shape; 2]) -> Result<[Grid; 2]> {
        let patch = self.patches(shapes)[0];
        let count = self.grid.unwrap_or(Grid::half_overlapping(source, patch).count);
        let source_grid = Grid { picture: source, patch, count };
        source_grid.check()?;
        let target_grid = Grid { picture: target, patch: scaled(patch, source, target), count };
        target_grid.check()?;
        Ok([source_grid, target_grid])
    }
}

/// The size of a patch in another picture of the same thing.
fn scaled(patch: [usize; 2], from: Shape, to: Shape) -> [usize; 2] {
    [0, 1].map(|axis| patch[axis].saturating_mul(to.size()[axis]).div_ceil(from.size()[axis]))
}

/// Settings that fit the data.
#[derive(Clone, Copy)]
pub(crate) struct Resolved {
    /// Of the source and of the target.
    pub grids: [Grid; 2],
    pub dim: usize,
    pub components: usize,
    pub subspaces: Subspaces,
    pub transform: Transform,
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
            subspaces: self.subspaces,
            transform: self.transform,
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
