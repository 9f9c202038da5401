//! One update of a network's weights: Muon (K. Jordan et al., 2024) for the matrices of the residual
//! blocks, and Adam (D. Kingma and J. Ba, ICLR 2015) for the rest.

use nalgebra::DMatrix;
use rayon::prelude::*;

use super::Resolved;
use crate::methods::Checkpoint;
use crate::stage::Matrices;

/// The rates at their peak, in a run of [`USUAL_STEPS`].
const MUON_RATE: f32 = 0.015;
const ADAM_RATE: f32 = 0.002;
const USUAL_STEPS: f64 = 2000.0;

/// The share of the matrices that a step takes away, for each unit of Muon's rate.
const DECAY: f32 = 0.05;

const WARM_UP: f64 = 50.0;
const MOMENTUM: f32 = 0.9;
const SECOND_MOMENTUM: f32 = 0.99;

/// Takes the step after `state.step`. The gradient is in the order of `Net::tensors`, for one
/// direction after another.
pub(super) fn update(
    Resolved { settings, steps, .. }: &Resolved,
    gradient: &[Matrices],
    state: &mut Checkpoint,
) {
    // The rates warm up, and then fall in a line to zero. A longer run takes smaller steps.
    let (step, steps) = (state.step as f64, *steps as f64);
    let schedule = ((step + 1.0) / WARM_UP).min(1.0 - step / steps)
        * (USUAL_STEPS / steps).min(1.0).powf(0.25);
    let rate = (settings.rate * schedule) as f32;
    let [first_bias, second_bias] =
        [MOMENTUM, SECOND_MOMENTUM].map(|momentum| 1.0 - momentum.powf(step as f32 + 1.0));

    let Checkpoint { weights, moments: [first, second], .. } = state;
    let mut rest = [weights, first, second].map(|values| &mut values[..]);
    let parts = gradient.iter().map(|tensor| {
        rest.each_mut().map(|rest| rest.split_off_mut(..tensor.values().len()).unwrap_or_default())
    });
    let parts = parts.collect::<Vec<_>>().into_par_iter().zip(gradient).enumerate();
    parts.for_each(|(index, ([weights, first, second], tensor))| {
        let slopes = tensor.values();
        first
            .iter_mut()
            .zip(slopes)
            .for_each(|(mean, slope)| *mean += (1.0 - MOMENTUM) * (slope - *mean));
        let index = index % (4 * settings.blocks + 4 + usize::from(settings.aligned));
        if index % 2 == 0 && (1..=2 * settings.blocks).contains(&(index / 2)) {
            let ahead = first
                .iter()
                .zip(slopes)
                .map(|(mean, slope)| MOMENTUM * mean + (1.0 - MOMENTUM) * slope);
            let outputs = tensor.shape()[2];
            let direction =
                orthogonalised(DMatrix::from_vec(outputs, slopes.len() / outputs, ahead.collect()));
            for (weight, direction) in weights.iter_mut().zip(direction.as_slice()) {
                *weight -= rate * MUON_RATE * (direction + DECAY * *weight);
            }
        } else {
            for (((weight, mean), square), slope) in
                weights.iter_mut().zip(&*first).zip(second).zip(slopes)
            {
                *square += (1.0 - SECOND_MOMENTUM) * (slope * slope - *square);
                *weight -= rate * ADAM_RATE * (mean / first_bias)
                    / ((*square / second_bias).sqrt() + 1e-8);
            }
        }
        // What dwindles would end as subnormal numbers, which many processors are slow on.
        for value in first.iter_mut().chain(weights) {
            *value = if value.abs() < 1e-15 { 0.0 } else { *value };
        }
    });
    state.step += 1;
}

/// A wide matrix with its singular values moved near to one, by five steps of Muon's Newton-Schulz
/// iteration. They are taken on the small Gram matrix, and applied once.
fn orthogonalised(matrix: DMatrix<f32>) -> DMatrix<f32> {
    let gram = &matrix * matrix.transpose();
    let (squares, identity) = (gram.trace() + 1e-24, DMatrix::identity(gram.nrows(), gram.nrows()));
    let (mut gram, mut all) = (gram / squares, &identity / squares.sqrt());
    for round in 1..=5 {
        let factor = &identity * 3.4445 - &gram * 4.775 + &gram * &gram * 2.0315;
        if round < 5 {
            gram = &factor * gram * &factor;
        }
        all = factor * all;
    }
    all * matrix
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn singular_values_end_near_one_and_their_vectors_stay() {
        let mut random = fastrand::Rng::with_seed(1);
        let matrix =
            DMatrix::from_fn(6, 40, |row, _| (random.f32() - 0.5) * 0.4_f32.powi(row as i32));
        let (found, exact) = (orthogonalised(matrix.clone()), matrix.svd(true, true));
        let inner = exact.u.unwrap().transpose() * found * exact.v_t.unwrap().transpose();
        assert!(inner.diagonal().iter().all(|value| (0.6..1.25).contains(value)), "{inner}");
        assert!((&inner - DMatrix::from_diagonal(&inner.diagonal())).norm() < 0.01);
        assert_eq!(orthogonalised(DMatrix::zeros(2, 3)), DMatrix::zeros(2, 3));
    }
}
