//! Correlative Component Analysis (Lin and Tang, Table 1): the subspaces P_X and P_Y that keep
//! the most covariance between the two sides. They span the leading singular vectors of C_xy.

use rayon::prelude::*;

use crate::Result;
use crate::backend::Backend;
use crate::methods::dense::{
    Matrix, from_transposed, leading_eigenpairs, orthonormalise, transposed,
};
use crate::stage::Matrices;

/// Directions carried beyond d until the last step, which sharpens the last ones that are kept.
const SPARE: usize = 8;

/// S_X is formed in full for patches of up to this many levels.
const SMALL: usize = 64;

const MAX_ROUNDS: usize = 12;

/// The rounds end when the correlation intensity (Eq. 8) grows by less than this share.
const TOLERANCE: f64 = 1e-6;

/// Finds `[patches, dim, width]` orthonormal rows for each side. Where the data has fewer than
/// `dim` correlated directions, the remaining rows are zero.
pub fn subspaces<B: Backend>(
    backend: &B,
    [x, y]: [&B::Samples; 2],
    patches: usize,
    widths: [usize; 2],
    dim: usize,
    random: &mut fastrand::Rng,
) -> Result<[Matrices; 2]> {
    if widths[0] > widths[1] {
        let [p_y, p_x] = subspaces(backend, [y, x], patches, [widths[1], widths[0]], dim, random)?;
        return Ok([p_x, p_y]);
    }
    let carried = widths[0].min(dim + SPARE);
    let (p_x, m) = if widths[0] <= SMALL.max(2 * carried) {
        from_full_identity(backend, [x, y], carried)?
    } else {
        let start = (0..patches * carried * widths[0]).map(|_| random.f32() - 0.5).collect();
        by_iteration(backend, [x, y], &Matrices::new([patches, carried, widths[0]], start))?
    };

    // S_Y = M M^T with M = C_yx P_X, so its eigenvectors are M times those of the small M^T M.
    let s_y = backend.grams(&from_transposed(&m))?;
    let finish = |patch: usize| {
        let (_, rotation) = leading_eigenpairs(transposed(&s_y, patch), dim)?;
        let (mut p_x, p_y) = (&p_x[patch] * &rotation, orthonormalise(&m[patch] * &rotation));
        for (mut x, y) in p_x.column_iter_mut().zip(p_y.column_iter()) {
            if y.amax() == 0.0 {
                x.fill(0.0);
            }
        }
        Ok((p_x, p_y))
    };
    let (p_x, p_y): (Vec<_>, Vec<_>) =
        (0..patches).into_par_iter().map(finish).collect::<Result<_>>()?;
    Ok([from_transposed(&p_x), from_transposed(&p_y)])
}

/// P_X and M for each patch.
type HalfRound = (Vec<Matrix>, Vec<Matrix>);

/// With P_Y the identity, S_X = C_xy C_yx, and one round reaches the optimum.
fn from_full_identity<B: Backend>(
    backend: &B,
    [x, y]: [&B::Samples; 2],
    carried: usize,
) -> Result<HalfRound> {
    let c_xy = backend.moments(x, y)?;
    let s_x = backend.grams(&c_xy)?;
    let solve = |patch: usize| {
        let (_, p_x) = leading_eigenpairs(transposed(&s_x, patch), carried)?;
        let m = transposed(&c_xy, patch) * &p_x;
        Ok((p_x, m))
    };
    (0..c_xy.shape()[0]).into_par_iter().map(solve).collect()
}

/// Where C_xy is too large to hold, each side in turn takes the span of the other's projected
/// covariance, which comes straight from the samples.
fn by_iteration<B: Backend>(
    backend: &B,
    [x, y]: [&B::Samples; 2],
    start: &Matrices,
) -> Result<HalfRound> {
    let split = |batch: &Matrices| -> Vec<Matrix> {
        (0..batch.shape()[0]).map(|patch| transposed(batch, patch)).collect()
    };
    let span = |matrices: Vec<Matrix>| -> Vec<Matrix> {
        matrices.into_par_iter().map(orthonormalise).collect()
    };
    let covariance = |from, basis: &[Matrix], to| -> Result<Vec<Matrix>> {
        Ok(split(&backend.moments(&backend.project(from, &from_transposed(basis))?, to)?))
    };

    let (mut p_x, mut intensity) = (span(split(start)), 0.0);
    let mut m = covariance(x, &p_x, y)?;
    for _ in 0..MAX_ROUNDS {
        p_x = span(covariance(y, &span(m), x)?);
        m = covariance(x, &p_x, y)?;
        let before = std::mem::replace(&mut intensity, m.iter().map(Matrix::norm_squared).sum());
        if intensity - before <= TOLERANCE * intensity {
            break;
        }
    }
    Ok((p_x, m))
}
