//! Textbook matrix algebra. A set of samples is a matrix with one in each column.

use couplet::stage::Matrices;

pub type Matrix = Vec<Vec<f64>>;

pub fn build(rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f64) -> Matrix {
    (0..rows).map(|i| (0..columns).map(|j| entry(i, j)).collect()).collect()
}

pub fn from_batch(batch: &Matrices, index: usize) -> Matrix {
    let [_, rows, columns] = batch.shape();
    build(rows, columns, |i, j| batch.row(index, i)[j].into())
}

pub fn identity(side: usize) -> Matrix {
    build(side, side, |i, j| f64::from(i == j))
}

pub fn transpose(a: &Matrix) -> Matrix {
    build(a[0].len(), a.len(), |i, j| a[j][i])
}

pub fn multiply(a: &Matrix, b: &Matrix) -> Matrix {
    build(a.len(), b[0].len(), |i, j| (0..b.len()).map(|k| a[i][k] * b[k][j]).sum())
}

/// `a * b^T`.
pub fn outer(a: &Matrix, b: &Matrix) -> Matrix {
    multiply(a, &transpose(b))
}

/// `[a, b]`.
pub fn beside(a: &Matrix, b: &Matrix) -> Matrix {
    a.iter().zip(b).map(|(a, b)| [&a[..], b].concat()).collect()
}

/// Gauss-Jordan elimination of a positive definite matrix.
pub fn inverse(a: &Matrix) -> Matrix {
    let side = a.len();
    let mut both = beside(a, &identity(side));
    for pivot in 0..side {
        let row: Vec<f64> = both[pivot].iter().map(|value| value / both[pivot][pivot]).collect();
        both = build(side, 2 * side, |i, j| {
            if i == pivot { row[j] } else { both[i][j] - both[i][pivot] * row[j] }
        });
    }
    build(side, side, |i, j| both[i][side + j])
}

/// Jacobi's method: the eigenvalues of a symmetric matrix, falling, and its eigenvectors as rows.
pub fn eigen(symmetric: &Matrix) -> (Vec<f64>, Matrix) {
    let (side, mut a) = (symmetric.len(), symmetric.clone());
    let mut vectors = identity(side);
    for _ in 0..12 {
        for p in 0..side {
            for q in p + 1..side {
                let (sin, cos) = (0.5 * (2.0 * a[p][q]).atan2(a[p][p] - a[q][q])).sin_cos();
                let rotate = |x: f64, y: f64| (cos * x + sin * y, cos * y - sin * x);
                for k in 0..side {
                    (a[p][k], a[q][k]) = rotate(a[p][k], a[q][k]);
                    (vectors[p][k], vectors[q][k]) = rotate(vectors[p][k], vectors[q][k]);
                }
                for row in &mut a {
                    (row[p], row[q]) = rotate(row[p], row[q]);
                }
            }
        }
    }
    let mut order: Vec<usize> = (0..side).collect();
    order.sort_by(|&i, &j| a[j][j].total_cmp(&a[i][i]));
    order.iter().map(|&i| (a[i][i], vectors[i].clone())).unzip()
}

/// A positive definite matrix to a power.
pub fn power(symmetric: &Matrix, exponent: f64) -> Matrix {
    let (values, vectors) = eigen(symmetric);
    let side = values.len();
    build(side, side, |i, j| {
        (0..side).map(|k| vectors[k][i] * values[k].powf(exponent) * vectors[k][j]).sum()
    })
}

/// The largest difference, as a share of the largest entry of `expected`.
pub fn relative_error(found: &Matrix, expected: &Matrix) -> f64 {
    assert_eq!((found.len(), found[0].len()), (expected.len(), expected[0].len()));
    assert!(found.iter().flatten().all(|value| value.is_finite()));
    let largest = expected.iter().flatten().fold(1e-12, |most, value| value.abs().max(most));
    found
        .iter()
        .flatten()
        .zip(expected.iter().flatten())
        .fold(0.0, |most, (a, b)| (a - b).abs().max(most))
        / largest
}
