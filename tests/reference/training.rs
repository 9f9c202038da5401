//! Tables 1 to 3, and the mixture's EM, on explicit samples.

use couplet::Stack;
use couplet::stage::{Gates, Grid};

use super::algebra::{Matrix, beside, build, eigen, identity, inverse, multiply, outer, transpose};
use super::inference::{blend_patches, posteriors, score, window};

pub fn mean_picture(pictures: &Stack) -> Vec<f64> {
    let sum =
        |level: usize| pictures.pictures().map(|picture| f64::from(picture[level])).sum::<f64>();
    (0..pictures.shape().len()).map(|level| sum(level) / 255.0 / pictures.count() as f64).collect()
}

/// One patch of each picture, less the mean.
pub fn samples(pictures: &Stack, mean: &[f64], grid: &Grid, patch: usize) -> Matrix {
    let (levels, len) = (window(grid, patch), mean.len());
    build(levels.len(), pictures.count(), |i, n| {
        f64::from(pictures.levels()[n * len + levels[i].0]) / 255.0 - mean[levels[i].0]
    })
}

/// Table 1: P_X and P_Y, with their directions as rows.
pub fn cca(x: &Matrix, y: &Matrix, dim: usize) -> [Matrix; 2] {
    let leading = |covariance: &Matrix, other: &Matrix| {
        let half = outer(covariance, other);
        eigen(&outer(&half, &half)).1[..dim].to_vec()
    };
    let (c_xy, c_yx) = (outer(x, y), outer(y, x));
    let [mut p_x, mut p_y] = [identity(x.len()), identity(y.len())];
    for _ in 0..2 {
        p_x = leading(&c_xy, &p_y);
        p_y = leading(&c_yx, &p_x);
    }
    [p_x, p_y]
}

/// Table 2: A and B.
pub fn cbt(u: &Matrix, v: &Matrix, rounds: usize) -> [Matrix; 2] {
    let regress =
        |to: &Matrix, from: &Matrix| multiply(&outer(to, from), &inverse(&outer(from, from)));
    let [mut a, mut b] = [regress(v, u), regress(u, v)];
    for _ in 0..rounds {
        a = regress(&beside(v, v), &beside(u, &multiply(&b, v)));
        b = regress(&beside(u, u), &beside(v, &multiply(&a, u)));
    }
    [a, b]
}

/// Eq. 22: each sample's posteriors, and the log-likelihood of all.
pub fn expectation(codes: [&Matrix; 2], gates: [&Gates; 2], patch: usize) -> (Matrix, f64) {
    let codes = codes.map(transpose);
    let each = (0..codes[0].len()).map(|n| {
        let joint =
            |k| score(gates[0], patch, k, &codes[0][n]) + score(gates[1], patch, k, &codes[1][n]);
        posteriors(&(0..gates[0].components()).map(joint).collect::<Vec<_>>())
    });
    let (weights, evidence): (Matrix, Vec<f64>) = each.unzip();
    (weights, evidence.iter().sum())
}

/// Eq. 23-27 for one component: its prior, and for each side its mean and covariance.
pub fn maximisation(
    codes: [&Matrix; 2],
    weights: &Matrix,
    k: usize,
) -> (f64, [(Vec<f64>, Matrix); 2]) {
    let mass: f64 = weights.iter().map(|sample| sample[k]).sum();
    let average = |value: &dyn Fn(usize) -> f64| {
        (0..weights.len()).map(|n| weights[n][k] * value(n)).sum::<f64>() / mass
    };
    let sides = codes.map(|z| {
        let mean: Vec<f64> = z.iter().map(|row| average(&|n| row[n])).collect();
        let covariance =
            build(z.len(), z.len(), |i, j| average(&|n| (z[i][n] - mean[i]) * (z[j][n] - mean[j])));
        (mean, covariance)
    });
    (mass / weights.len() as f64, sides)
}

/// Table 3 for every patch, then Eq. 3 and Eq. 4 on one more pair: its target, and its source.
pub fn plain_csl(
    training: [&Stack; 2],
    grids: [Grid; 2],
    dim: usize,
    unseen: [&Stack; 2],
) -> [Vec<f64>; 2] {
    let means = training.map(mean_picture);
    let fit = |patch| {
        let [x, y] = [0, 1].map(|side| samples(training[side], &means[side], &grids[side], patch));
        let bases = cca(&x, &y, dim);
        (cbt(&multiply(&bases[0], &x), &multiply(&bases[1], &y), 10), bases)
    };
    let models: Vec<_> = (0..grids[0].patches()).map(fit).collect();
    [(0, 1), (1, 0)].map(|(from, to)| {
        blend_patches(&grids[to], 0.35, &means[to], |patch| {
            let (maps, bases) = &models[patch];
            let code =
                multiply(&bases[from], &samples(unseen[from], &means[from], &grids[from], patch));
            multiply(&transpose(&bases[to]), &multiply(&maps[from], &code))
        })
    })
}
