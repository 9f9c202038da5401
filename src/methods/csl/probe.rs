//! Chooses the patch size and d for pairs of one size. A rendered style wants small patches and long
//! codes, and an artist's sketches want short ones, so each is tried on a ninth of the picture.

use super::settings::Resolved;
use super::{Csl, fit};
use crate::Result;
use crate::backend::Backend;
use crate::methods::tuning::{Trial, best};
use crate::picture::Pairs;
use crate::stage::Grid;

const DIMS: [usize; 7] = [2, 4, 6, 10, 16, 24, 40];

/// The most pairs that are looked at.
const MOST: usize = 2048;

/// The settings with the best held-out score, over both directions.
pub(super) fn choose(backend: &impl Backend, pairs: &Pairs, given: &Csl) -> Result<Resolved> {
    let (usual, patches) = (given.resolve(pairs)?, given.patches(pairs.shapes()));
    let size = pairs.source().shape().size();
    let part = [0, 1].map(|axis| (size[axis] / 3).max(2 * patches[0][axis]).min(size[axis]));
    // On a face, this holds an eye, a cheek and some of the outline.
    let corner = [(size[0] - part[0]) / 4, (size[1] - part[1]) / 3];
    let every = pairs.count().div_ceil(MOST);
    let parts =
        pairs.map(|stack| Ok(stack.part(corner, part)))?.select(|index| index % every == 0)?;
    let Some(trial) = Trial::new(&parts)? else { return Ok(usual) };

    let with =
        |[width, height]: [usize; 2], dim: usize| given.clone().patch(width, height).dim(dim);
    let score = |patch: [usize; 2], dim: usize| -> Result<f64> {
        let grids = trial.seen.shapes().map(|picture| Grid::half_overlapping(picture, patch));
        let fitted = fit(backend, &trial.seen, &Resolved { grids, dim, components: 1, ..usual })?;
        let back = fitted.reverse.unwrap_or_default();
        Ok((trial.score(backend, &fitted.forward, false)? + trial.score(backend, &back, true)?)
            / 2.0)
    };
    let mut tried = Vec::new();
    let patch = best(&patches, |patch| {
        let most = given.clone().patch(patch[0], patch[1]).most_dim(pairs)?;
        let mut dims: Vec<_> =
            DIMS.iter().map(|&dim| given.given_dim().unwrap_or(dim.min(most))).collect();
        dims.dedup();
        let (dim, own) = best(&dims, |dim| score(patch, dim))?;
        tried.push((patch, dim));
        Ok(own)
    })?;
    tried
        .iter()
        .find(|own| own.0 == patch.0)
        .map_or(Ok(usual), |&(patch, dim)| with(patch, dim).resolve(pairs))
}
