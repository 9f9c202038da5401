//! Each training step against the reference, on shapes that straddle tiles, blocks and chunks.

use couplet::Shape;
use couplet::backend::Backend;
use couplet::stage::{Gates, Grid, Matrices};
use fastrand::Rng;

use crate::reference::algebra::{
    Matrix, build, from_batch, multiply, outer, relative_error, transpose,
};
use crate::reference::training;
use crate::support::noise;

/// Values from `-size` to `size`.
pub fn random(shape: [usize; 3], size: f32, random: &mut Rng) -> Matrices {
    Matrices::new(
        shape,
        (0..shape.iter().product()).map(|_| size * (2.0 * random.f32() - 1.0)).collect(),
    )
}

/// Gates that overlap, so that posteriors are neither zero nor one.
pub fn random_gates([patches, components, dim]: [usize; 3], rng: &mut Rng) -> Gates {
    Gates {
        offsets: random([patches, components, 1], 1.0, rng).into(),
        centres: random([patches, components, dim], 0.5, rng).into(),
        whitening: random([patches, components, dim * (dim + 1) / 2], 4.0 / dim as f32, rng).into(),
    }
}

#[track_caller]
pub fn assert_close(found: &Matrix, expected: &Matrix, tolerance: f64, case: impl std::fmt::Debug) {
    let error = relative_error(found, expected);
    assert!(error < tolerance, "{case:?}: off by {error:e}");
}

pub fn moments_match_the_reference<B: Backend>(backend: &B) {
    let mut rng = Rng::with_seed(1);
    for case @ (count, height, width) in
        [(1, 1, 1), (31, 20, 3), (65, 33, 37), (1025, 4, 66), (2049, 5, 8)]
    {
        let (left, right) =
            (random([3, height, count], 1.0, &mut rng), random([3, width, count], 1.0, &mut rng));
        let moments = backend
            .moments(&backend.columns(&left).unwrap(), &backend.columns(&right).unwrap())
            .unwrap();
        let grams = backend.grams(&left).unwrap();
        for patch in 0..3 {
            let (left, right) = (from_batch(&left, patch), from_batch(&right, patch));
            assert_close(&from_batch(&moments, patch), &outer(&left, &right), 1e-5, case);
            assert_close(&from_batch(&grams, patch), &outer(&left, &left), 1e-5, case);
        }
    }
}

pub fn windows_and_projections_match_the_reference<B: Backend>(backend: &B) {
    let mut rng = Rng::with_seed(2);
    let grids = [
        (Grid { picture: Shape::grey(1, 1), patch: [1, 1], count: [1, 1] }, 1, 1),
        (Grid { picture: Shape::grey(13, 5), patch: [4, 5], count: [5, 1] }, 4, 63),
        (
            Grid {
                picture: Shape { width: 7, height: 9, channels: 3 },
                patch: [3, 5],
                count: [3, 2],
            },
            7,
            2051,
        ),
    ];
    for case @ (grid, dim, count) in grids {
        let Shape { width, height, channels } = grid.picture;
        let (pictures, mean) =
            (noise(grid.picture, count, 3), random([height, width, channels], 1.0, &mut rng));
        let basis = random([grid.patches(), dim, grid.window()], 1.0, &mut rng);
        let windows = backend.windows(&pictures, &mean, &grid).unwrap();
        let moments =
            backend.moments(&backend.project(&windows, &basis).unwrap(), &windows).unwrap();
        let mean: Vec<f64> = mean.values().iter().map(|&value| value.into()).collect();
        for patch in 0..grid.patches() {
            let x = training::samples(&pictures, &mean, &grid, patch);
            assert_close(
                &from_batch(&moments, patch),
                &outer(&multiply(&from_batch(&basis, patch), &x), &x),
                1e-5,
                case,
            );
        }
    }
}

pub fn expectation_matches_the_reference<B: Backend>(backend: &B) {
    let (mut rng, wanted) = (Rng::with_seed(4), [[0, 0], [1, 1], [1, 0]]);
    for case @ (count, components, dim) in
        [(1, 1, 1), (63, 3, 5), (130, 4, 20), (33, 2, 33), (2050, 32, 3)]
    {
        let codes = [0, 1].map(|_| random([2, dim, count], 1.0, &mut rng));
        let gates = [0, 1].map(|_| random_gates([2, components, dim], &mut rng));
        let [u, v] = codes.each_ref().map(|codes| backend.columns(codes).unwrap());
        let found = backend.expectation([(&u, &gates[0]), (&v, &gates[1])], &wanted).unwrap();

        let mut likelihood = 0.0;
        for patch in 0..2 {
            let codes = codes.each_ref().map(|codes| from_batch(codes, patch));
            let (weights, own) = training::expectation(codes.each_ref(), gates.each_ref(), patch);
            likelihood += own;
            for (k, weights) in transpose(&weights).into_iter().enumerate() {
                let entry = |side: usize, i: usize, n: usize| {
                    gates[side]
                        .centres
                        .row(patch, k)
                        .get(i)
                        .map_or(1.0, |&centre| codes[side][i][n] - f64::from(centre))
                };
                for ([a, b], moments) in wanted.into_iter().zip(&found.moments) {
                    let expected = build(dim + 1, dim + 1, |i, j| {
                        (0..count).map(|n| weights[n] * entry(a, i, n) * entry(b, j, n)).sum()
                    });
                    assert_close(
                        &from_batch(moments, patch * components + k),
                        &expected,
                        5e-5,
                        case,
                    );
                }
            }
        }
        assert!(
            (found.log_likelihood / likelihood - 1.0).abs() < 1e-5,
            "{case:?}: {} for {likelihood}",
            found.log_likelihood
        );
    }
}
