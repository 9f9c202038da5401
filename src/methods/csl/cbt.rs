//! The Coupled Bidirectional Transform (Lin and Tang, Table 2), for all components at once.
//!
//! It needs only second moments. In whitened coordinates U U^T = V V^T = I and V U^T = R, so the
//! augmented normal equations of step (a) are `A (I + B B^T) = R + B^T`, and those of step (b)
//! mirror them. Their condition number is at most 2, which makes `f32` products safe.

use rayon::prelude::*;

use super::mixture::Component;
use crate::Result;
use crate::backend::Backend;
use crate::methods::dense::{Matrix, from_transposed, transposed, whitening};

/// Rounds of Table 2.
pub const ROUNDS: usize = 10;

/// For each component, A (u to v) and then B (v to u), on codes less the component's means. With
/// no rounds, they are plain regressions.
pub fn transforms(
    backend: &impl Backend,
    components: &[Component],
    rounds: usize,
) -> Result<[Vec<Matrix>; 2]> {
    let correlation = |Component { sides: [u, v], cross, .. }: &Component| {
        &v.whitening * cross * u.whitening.transpose()
    };
    let r: Vec<Matrix> = components.par_iter().map(correlation).collect();
    let r_t: Vec<Matrix> = r.par_iter().map(Matrix::transpose).collect();

    // Eq. 19 and 20: plain regression gives A = R and B = R^T.
    let (mut a_t, mut b_t) = (r_t.clone(), r.clone());
    for _ in 0..rounds {
        regress_augmented(backend, &r_t, &b_t, &mut a_t)?;
        regress_augmented(backend, &r, &a_t, &mut b_t)?;
    }

    let unwhiten = |maps: &[Matrix], from: usize, to: usize| {
        let each = components.par_iter().zip(maps).map(|(Component { sides, .. }, map)| {
            sides[to]
                .whitening
                .solve_lower_triangular_unchecked(&map.tr_mul(&sides[from].whitening))
        });
        each.collect()
    };
    Ok([unwhiten(&a_t, 0, 1), unwhiten(&b_t, 1, 0)])
}

/// Solves `(I + O O^T) M^T = R^T + O` for each map M, given the opposite map O.
fn regress_augmented(
    backend: &impl Backend,
    r_t: &[Matrix],
    opposite_t: &[Matrix],
    maps_t: &mut [Matrix],
) -> Result<()> {
    let grams = backend.grams(&from_transposed(opposite_t))?;
    maps_t.par_iter_mut().enumerate().try_for_each(|(index, map_t)| {
        opposite_t[index].transpose_to(map_t);
        *map_t += &r_t[index];
        let root = whitening(&transposed(&grams, index), 1.0)?;
        *map_t = root.transpose() * (&root * &*map_t);
        Ok(())
    })
}
