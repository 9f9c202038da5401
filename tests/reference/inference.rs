//! From a picture to a picture, with levels from 0 to 1.

use couplet::stage::{Gates, Grid, Patches};
use couplet::{Filter, Shape};

use super::algebra::{Matrix, build, from_batch, multiply, transpose};

/// Each level of a patch: its index in the picture, and its pixel's column and row in the patch.
pub fn window(grid: &Grid, patch: usize) -> Vec<(usize, [usize; 2])> {
    let corner = |axis: usize, index: usize| {
        let room = (grid.picture.size()[axis] - grid.patch[axis]) as f64;
        (room * index as f64 / (grid.count[axis] as f64 - 1.0).max(1.0) + 0.5).floor() as usize
    };
    let (left, top) = (corner(0, patch % grid.count[0]), corner(1, patch / grid.count[0]));
    let mut levels = Vec::new();
    for y in 0..grid.patch[1] {
        for x in 0..grid.patch[0] {
            for channel in 0..grid.picture.channels {
                levels.push((
                    ((top + y) * grid.picture.width + left + x) * grid.picture.channels + channel,
                    [x, y],
                ));
            }
        }
    }
    levels
}

/// `ln P(M_k) + ln p(code | M_k)`, up to a constant.
pub fn score(gates: &Gates, patch: usize, k: usize, code: &[f64]) -> f64 {
    let (centre, whitening) = (gates.centres.row(patch, k), gates.whitening.row(patch, k));
    let mut distance = 0.0;
    for i in 0..code.len() {
        let white: f64 = (0..=i)
            .map(|j| f64::from(whitening[i * (i + 1) / 2 + j]) * (code[j] - f64::from(centre[j])))
            .sum();
        distance += white * white;
    }
    f64::from(gates.offsets.row(patch, k)[0]) - distance / 2.0
}

/// Eq. 22 and 29: the posteriors, and the logarithm of their normaliser.
pub fn posteriors(scores: &[f64]) -> (Vec<f64>, f64) {
    let best = scores.iter().copied().fold(f64::MIN, f64::max);
    let evidence = best + scores.iter().map(|score| (score - best).exp()).sum::<f64>().ln();
    (scores.iter().map(|score| (score - evidence).exp()).collect(), evidence)
}

/// Eq. 13, 28 and 3 for each patch, and then the blend.
pub fn apply(Patches { project, mixture, blend }: &Patches, picture: &[f64]) -> Vec<f64> {
    let components = mixture.gates.components();
    let rebuild = |patch: usize| {
        let levels = window(&project.grid, patch);
        let x = build(levels.len(), 1, |i, _| {
            picture[levels[i].0] - f64::from(project.mean.values()[levels[i].0])
        });
        let u = multiply(&from_batch(&project.basis, patch), &x);
        let scores: Vec<_> =
            (0..components).map(|k| score(&mixture.gates, patch, k, &transpose(&u)[0])).collect();
        let mut v = build(u.len(), 1, |_, _| 0.0);
        for (k, posterior) in posteriors(&scores).0.into_iter().enumerate() {
            let mapped = multiply(&from_batch(&mixture.maps, patch * components + k), &u);
            for i in 0..v.len() {
                v[i][0] += posterior * (mapped[i][0] + f64::from(mixture.biases.row(patch, k)[i]));
            }
        }
        multiply(&transpose(&from_batch(&blend.subspace.basis, patch)), &v)
    };
    let mean: Vec<f64> = blend.subspace.mean.values().iter().map(|&level| level.into()).collect();
    blend_patches(&blend.subspace.grid, blend.sigma.into(), &mean, rebuild)
}

/// Section 4: each pixel is the mean of the patches over it, weighted by `exp(-r^2 / sigma^2)`.
pub fn blend_patches(
    grid: &Grid,
    sigma: f64,
    mean: &[f64],
    rebuild: impl Fn(usize) -> Matrix,
) -> Vec<f64> {
    let (mut sums, mut weights) = (vec![0.0; mean.len()], vec![0.0; mean.len()]);
    for patch in 0..grid.patches() {
        for ((level, place), value) in window(grid, patch).into_iter().zip(rebuild(patch)) {
            let r = |axis: usize| {
                (place[axis] as f64 - (grid.patch[axis] as f64 - 1.0) / 2.0)
                    / grid.patch[axis] as f64
            };
            let weight = (-(r(0).powi(2) + r(1).powi(2)) / sigma.powi(2)).exp();
            sums[level] += weight * (value[0] + mean[level]);
            weights[level] += weight;
        }
    }
    sums.iter().zip(weights).map(|(sum, weight)| (sum / weight).clamp(0.0, 1.0)).collect()
}

/// Keys' kernel with a = -0.5, and the cardinal cubic spline as its Fourier integral.
fn kernel(filter: Filter, t: f64) -> f64 {
    let t = t.abs();
    match filter {
        Filter::Bicubic if t < 1.0 => 1.5 * t.powi(3) - 2.5 * t.powi(2) + 1.0,
        Filter::Bicubic if t < 2.0 => -0.5 * t.powi(3) + 2.5 * t.powi(2) - 4.0 * t + 2.0,
        Filter::Bspline if t < 8.0 => {
            let response = |w: f64| ((w / 2.0).sin() / (w / 2.0)).powi(4) * 3.0 / (2.0 + w.cos());
            (0..1500)
                .map(|step| 0.1 * (f64::from(step) + 0.5))
                .map(|w| 0.1 * response(w) * (w * t).cos())
                .sum::<f64>()
                / std::f64::consts::PI
        }
        _ => 0.0,
    }
}

/// Resamples the top left `used` pixels of a picture, repeating their edge. It does not clamp.
pub fn resampled(
    filter: Filter,
    picture: &[f64],
    from: Shape,
    used: [usize; 2],
    to: Shape,
) -> Vec<f64> {
    let [across, down] = [0, 1].map(|axis| {
        let (inputs, outputs) = (used[axis], to.size()[axis]);
        let step = inputs as f64 / outputs as f64;
        let mut matrix = build(outputs, inputs, |_, _| 0.0);
        for (output, row) in matrix.iter_mut().enumerate() {
            let (centre, reach) = ((output as f64 + 0.5) * step - 0.5, 9.0 * step.max(1.0));
            for input in (centre - reach) as i64..=(centre + reach) as i64 {
                row[input.clamp(0, inputs as i64 - 1) as usize] +=
                    kernel(filter, (input as f64 - centre) / step.max(1.0));
            }
            let total: f64 = row.iter().sum();
            row.iter_mut().for_each(|weight| *weight /= total);
        }
        matrix
    });
    let plane = |channel| {
        build(used[1], used[0], |y, x| picture[(y * from.width + x) * from.channels + channel])
    };
    let planes: Vec<_> = (0..from.channels)
        .map(|channel| multiply(&multiply(&down, &plane(channel)), &transpose(&across)))
        .collect();
    (0..to.len())
        .map(|i| planes[i % to.channels][i / to.row_len()][i / to.channels % to.width])
        .collect()
}
