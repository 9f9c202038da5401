//! Coupled Space Learning: D. Lin and X. Tang, "Coupled Space Learning of Image Style
//! Transformation", ICCV 2005. Equation and table numbers are that paper's.

pub mod cbt;
pub mod cca;
pub mod mixture;
mod settings;

use rayon::prelude::*;

use self::mixture::Mixtures;
pub use self::settings::Csl;
use self::settings::Resolved;
use super::Fitted;
use super::dense::{Matrix, gather, narrow};
use crate::Result;
use crate::backend::Backend;
use crate::picture::{Level, Pairs, Stack};
use crate::stage::{Blend, Matrices, Mixture, Stage, Subspace};

/// The width of the blending weights, as a share of the patch's side.
const SIGMA: f32 = 0.35;

/// With fewer pairs than this, an enlarging model gains little or loses.
const FEW_PAIRS: usize = 200;

/// Table 3, with the mixture of section 3, for every patch.
pub(super) fn fit<B: Backend>(backend: &B, pairs: &Pairs, settings: &Resolved) -> Result<Fitted> {
    let Resolved { grids, dim, components, seed } = *settings;
    let (patches, mut random) = (grids[0].patches(), fastrand::Rng::with_seed(seed));

    if pairs.count() < FEW_PAIRS && grids[0].picture.size() != grids[1].picture.size() {
        log::warn!(
            "with under {FEW_PAIRS} pairs, the model may do worse than bicubic; score it with `couplet eval` on other pictures"
        );
    }

    let [mean_x, mean_y] = [pairs.source(), pairs.target()].map(mean);
    let x = backend.windows(pairs.source(), &mean_x, &grids[0])?;
    let y = backend.windows(pairs.target(), &mean_y, &grids[1])?;
    let [p_x, p_y] = cca::subspaces(
        backend,
        [&x, &y],
        patches,
        grids.map(|grid| grid.window()),
        dim,
        &mut random,
    )?;
    let (u, v) = (backend.project(&x, &p_x)?, backend.project(&y, &p_y)?);
    drop((x, y));

    let mixtures =
        Mixtures::fit(backend, [&u, &v], [patches, components, pairs.count()], &mut random)?;
    let maps = cbt::transforms(backend, &mixtures.components)?;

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

/// The mean picture. Whole numbers add up exactly, in any order.
fn mean(pictures: &Stack) -> Matrices {
    /// So many bytes add up within 16 bits.
    const TOGETHER: usize = 256;
    let shape = pictures.shape();
    let parts = pictures.levels().par_chunks(TOGETHER * shape.len()).map(|pictures| {
        let mut sums = vec![0_u16; shape.len()];
        for picture in pictures.chunks_exact(shape.len()) {
            sums.iter_mut().zip(picture).for_each(|(sum, &level)| *sum += u16::from(level));
        }
        sums
    });
    let parts: Vec<_> = parts.collect();
    let total = |level: usize| parts.iter().map(|sums| f64::from(sums[level])).sum::<f64>();
    let scale = f64::from(u8::WHITE) * pictures.count() as f64;
    let values = (0..shape.len()).map(|level| (total(level) / scale) as f32).collect();
    Matrices::new([shape.height, shape.width, shape.channels], values)
}
