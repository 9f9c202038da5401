//! Coupled Space Learning: D. Lin and X. Tang, "Coupled Space Learning of Image Style
//! Transformation", ICCV 2005. Equation and table numbers are that paper's.

pub mod cbt;
pub mod cca;
pub mod mixture;
mod probe;
mod settings;

use self::mixture::Mixtures;
use self::settings::Resolved;
pub use self::settings::{Csl, Subspaces, Transform};
use super::Fitted;
use super::dense::{Matrix, gather, narrow};
use super::pictures::mean;
use crate::Result;
use crate::backend::Backend;
use crate::picture::Pairs;
use crate::stage::{Blend, Mixture, Stage, Subspace};

/// The width of the blending weights, as a share of the patch's side.
const SIGMA: f32 = 0.35;

impl Csl {
    pub(super) fn cost(&self, pairs: &Pairs) -> Result<f64> {
        Ok(self.resolve(pairs)?.cost(pairs.count()))
    }

    pub(super) fn fit(&self, backend: &impl Backend, pairs: &Pairs) -> Result<Fitted> {
        let settings = if self.is_open(pairs) {
            probe::choose(backend, pairs, self)
        } else {
            self.resolve(pairs)
        };
        fit(backend, pairs, &settings?)
    }
}

/// Table 3, with the mixture of section 3, for every patch.
fn fit<B: Backend>(backend: &B, pairs: &Pairs, settings: &Resolved) -> Result<Fitted> {
    let Resolved { grids, dim, components, subspaces, transform, seed } = *settings;
    let (patches, mut random) = (grids[0].patches(), fastrand::Rng::with_seed(seed));

    let [mean_x, mean_y] = [pairs.source(), pairs.target()].map(mean);
    let x = backend.windows(pairs.source(), &mean_x, &grids[0])?;
    let y = backend.windows(pairs.target(), &mean_y, &grids[1])?;
    let mut correlated = |sides: [usize; 2]| {
        let (samples, widths) =
            (sides.map(|side| [&x, &y][side]), sides.map(|side| grids[side].window()));
        cca::subspaces(backend, samples, patches, widths, dim, &mut random)
    };
    let [p_x, p_y] = match subspaces {
        Subspaces::Cca => correlated([0, 1])?,
        // What correlates most with a side itself is its principal subspace.
        Subspaces::Pca => [correlated([0, 0])?, correlated([1, 1])?].map(|[basis, _]| basis),
    };
    let (u, v) = (backend.project(&x, &p_x)?, backend.project(&y, &p_y)?);
    drop((x, y));

    let mixtures =
        Mixtures::fit(backend, [&u, &v], [patches, components, pairs.count()], &mut random)?;
    let rounds = if transform == Transform::Cbt { cbt::ROUNDS } else { 0 };
    let maps = cbt::transforms(backend, &mixtures.components, rounds)?;

    let subspaces = [
        Subspace { grid: grids[0], mean: mean_x.into(), basis: p_x.into() },
        Subspace { grid: grids[1], mean: mean_y.into(), basis: p_y.into() },
    ];
    let stages = |from: usize| {
        vec![
            Stage::Project(subspaces[from].clone()),
            Stage::Mixture(mixture_stage(&mixtures, &maps[from], from)),
            Stage::Blend(Blend { subspace: subspaces[1 - from].clone(), sigma: SIGMA }),
        ]
    };
    Ok(Fitted { method: settings.settings().into(), forward: stages(0), reverse: Some(stages(1)) })
}

/// Eq. 28 and 29, in the affine form that accounts for the components' means.
fn mixture_stage(mixtures: &Mixtures, maps: &[Matrix], from: usize) -> Mixture {
    let gates = mixtures.gates(from, true);
    let both: Vec<_> = mixtures.components.iter().zip(maps).collect();
    let biases = gather(gates.centres.shape(), &both, |(component, map), bias| {
        narrow(
            (&component.sides[1 - from].mean - *map * &component.sides[from].mean).as_slice(),
            bias,
        );
    });
    let maps = gather([maps.len(), gates.dim(), gates.dim()], maps, |map, rows| {
        narrow(map.transpose().as_slice(), rows)
    });
    Mixture { gates, maps: maps.into(), biases: biases.into() }
}
