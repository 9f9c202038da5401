//! The method's parts against answers that are known in closed form.

use couplet::backend::Backend;
use couplet::methods::csl::mixture::{Mixtures, RIDGE};
use couplet::methods::csl::{cbt, cca};
use couplet::stage::Matrices;
use fastrand::Rng;
use nalgebra::DMatrix;

use crate::kernels::{assert_close, random};
use crate::reference::algebra::{
    Matrix, build, eigen, from_batch, identity, inverse, multiply, outer, power, transpose,
};
use crate::reference::training;

fn plain(matrix: &DMatrix<f64>) -> Matrix {
    build(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)])
}

/// Mean-free samples of one patch, on two sides that share `hidden` causes of falling strength.
fn coupled(
    widths: [usize; 2],
    hidden: usize,
    count: usize,
    noise: f32,
    rng: &mut Rng,
) -> [Matrices; 2] {
    let causes = from_batch(&random([1, hidden, count], 1.0, rng), 0);
    let causes = build(hidden, count, |i, n| causes[i][n] * 0.7_f64.powi(i as i32));
    widths.map(|width| {
        let seen = multiply(&from_batch(&random([1, width, hidden], 1.0, rng), 0), &causes);
        let mut samples = random([1, width, count], noise, rng);
        for (row, seen) in samples.values_mut().chunks_mut(count).zip(seen) {
            row.iter_mut().zip(seen).for_each(|(value, seen)| *value += seen as f32);
            let mean = row.iter().sum::<f32>() / count as f32;
            row.iter_mut().for_each(|value| *value -= mean);
        }
        samples
    })
}

pub fn cca_finds_the_leading_singular_vectors<B: Backend>(backend: &B) {
    let mut rng = Rng::with_seed(5);
    // S_X in full, the same with the sides swapped, all of a small side, and subspace iteration.
    for case @ (widths, dim) in [([20, 45], 5), ([45, 20], 5), ([6, 30], 6), ([70, 75], 4)] {
        let sides = coupled(widths, 8, 200, 0.05, &mut rng);
        let [x, y] = sides.each_ref().map(|side| backend.columns(side).unwrap());
        let bases = cca::subspaces(backend, [&x, &y], 1, widths, dim, &mut rng)
            .unwrap()
            .map(|basis| from_batch(&basis, 0));

        let [x, y] = sides.map(|side| from_batch(&side, 0));
        let c_xy = outer(&x, &y);
        let (squares, _) = eigen(&outer(&c_xy, &c_xy));
        let singular = build(dim, dim, |i, j| if i == j { squares[i].sqrt() } else { 0.0 });
        assert_close(&outer(&multiply(&bases[0], &c_xy), &bases[1]), &singular, 1e-5, case);
        for (found, expected) in bases.iter().zip(training::cca(&x, &y, dim)) {
            assert_close(&outer(found, found), &identity(dim), 1e-6, case);
            assert_close(
                &multiply(&transpose(found), found),
                &multiply(&transpose(&expected), &expected),
                1e-3,
                case,
            );
        }
    }
}

fn fit<B: Backend>(backend: &B, codes: &[Matrices; 2], components: usize) -> Mixtures {
    let [u, v] = codes.each_ref().map(|codes| backend.columns(codes).unwrap());
    Mixtures::fit(backend, [&u, &v], [1, components, codes[0].shape()[2]], &mut Rng::with_seed(6))
        .unwrap()
}

pub fn cbt_follows_table_2_to_the_cube_roots<B: Backend>(backend: &B) {
    let codes = coupled([5, 5], 7, 300, 0.15, &mut Rng::with_seed(7));
    let found = cbt::transforms(backend, &fit(backend, &codes, 1).components, cbt::ROUNDS)
        .unwrap()
        .map(|maps| plain(&maps[0]));
    let [u, v] = codes.map(|codes| from_batch(&codes, 0));
    for (found, expected) in found.iter().zip(training::cbt(&u, &v, cbt::ROUNDS)) {
        assert_close(found, &expected, 1e-3, "Table 2");
    }

    // With R = L diag(rho) M^T, (R R^T)^(-1/3) R has the cube roots of the canonical correlations.
    let (white_u, white_v) = (power(&outer(&u, &u), -0.5), power(&outer(&v, &v), -0.5));
    let r = multiply(&multiply(&white_v, &outer(&v, &u)), &white_u);
    let unwhiten = |map: &Matrix| multiply(&multiply(&inverse(&white_v), map), &white_u);
    assert_close(
        &found[0],
        &unwhiten(&multiply(&power(&outer(&r, &r), -1.0 / 3.0), &r)),
        2e-3,
        "cube roots",
    );
    assert!(
        crate::reference::algebra::relative_error(&found[0], &unwhiten(&r)) > 0.05,
        "plain regression would pass too"
    );
}

pub fn em_raises_the_likelihood_to_a_fixed_point<B: Backend>(backend: &B) {
    // Two clouds of unequal size that overlap a little.
    let mut codes = coupled([3, 3], 4, 600, 0.2, &mut Rng::with_seed(8));
    for (index, value) in
        codes.iter_mut().flat_map(|codes| codes.values_mut().iter_mut().enumerate())
    {
        *value = if index % 3 == 0 { 0.3 * *value + 0.5 } else { *value };
    }
    let mixtures = fit(backend, &codes, 2);
    let (first, last) = (mixtures.likelihoods[0], *mixtures.likelihoods.last().unwrap());
    assert!(
        mixtures.likelihoods.is_sorted_by(|a, b| *b > a - 1e-5 * a.abs()),
        "{:?}",
        mixtures.likelihoods
    );
    assert!(last > first + 10.0, "{:?}", mixtures.likelihoods);

    let (codes, gates) = (
        codes.map(|codes| from_batch(&codes, 0)),
        [mixtures.gates(0, true), mixtures.gates(1, false)],
    );
    let (weights, likelihood) = training::expectation(codes.each_ref(), gates.each_ref(), 0);
    assert!((likelihood - last).abs() < 0.1, "{likelihood} after {last}");
    for (k, component) in mixtures.components.iter().enumerate() {
        let (prior, sides) = training::maximisation(codes.each_ref(), &weights, k);
        assert!((component.log_prior.exp() - prior).abs() < 1e-3);
        let mut offset = prior.ln();
        for (found, (mean, covariance)) in component.sides.iter().zip(sides) {
            let (whitening, ridged) = (
                plain(&found.whitening),
                build(3, 3, |i, j| covariance[i][j] + RIDGE * f64::from(i == j)),
            );
            assert_close(&vec![found.mean.as_slice().to_vec()], &vec![mean], 2e-2, "mean");
            assert_close(
                &outer(&multiply(&whitening, &ridged), &whitening),
                &identity(3),
                1e-2,
                "covariance",
            );
            offset -= eigen(&ridged).0.iter().map(|value| value.ln()).sum::<f64>() / 2.0;
        }
        assert!(
            (f64::from(gates[0].offsets.values()[k] + gates[1].offsets.values()[k]) - offset).abs()
                < 2e-2
        );
    }
}

pub fn emptied_components_stay_harmless<B: Backend>(backend: &B) {
    // Eight narrow Gaussians start on two points. Twins share their samples, so none is empty yet.
    let points =
        |scale: f32| Matrices::new([1, 1, 40], (0..40).map(|n| scale * (n % 2) as f32).collect());
    let mixtures = fit(backend, &[points(1.0), points(-2.0)], 8);
    assert!(
        (mixtures.components.iter().map(|component| component.log_prior.exp()).sum::<f64>() - 1.0)
            .abs()
            < 1e-5
    );

    // Then one is moved far from every sample.
    let mut moved = mixtures;
    moved.components[3].sides[0].mean[0] = 50.0;
    let [u, v] = [points(1.0), points(-2.0)].map(|codes| backend.columns(&codes).unwrap());
    moved.round(backend, [&u, &v], 40, true).unwrap();
    assert!(moved.components[3].log_prior < -20.0);
    for component in &moved.components {
        let [u, v] = component.sides.each_ref().map(|side| side.mean[0]);
        assert!(
            (v + 2.0 * u).abs() < 1e-5 && (u.abs() < 1e-5 || (u - 1.0).abs() < 1e-5),
            "a component lies at {u}, {v}"
        );
    }
    assert!(
        cbt::transforms(backend, &moved.components, cbt::ROUNDS)
            .unwrap()
            .iter()
            .flatten()
            .all(|map| map[0].is_finite())
    );
}
