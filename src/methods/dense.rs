//! Small dense algebra in `f64`, and its way to and from the back ends' `f32`.

use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::stage::Matrices;
use crate::{Error, Result};

pub type Matrix = DMatrix<f64>;
pub type Vector = nalgebra::DVector<f64>;

/// One matrix of a batch, with its rows as columns. The two layouts agree, so nothing moves.
pub fn transposed(matrices: &Matrices, index: usize) -> Matrix {
    let [_, rows, columns] = matrices.shape();
    Matrix::from_vec(
        columns,
        rows,
        matrices.matrix(index).iter().map(|&value| f64::from(value)).collect(),
    )
}

/// A batch whose rows are the columns of `matrices`: the inverse of [`transposed`].
pub fn from_transposed(matrices: &[Matrix]) -> Matrices {
    let (columns, rows) = matrices[0].shape();
    gather([matrices.len(), rows, columns], matrices, |matrix, values| {
        narrow(matrix.as_slice(), values)
    })
}

/// A batch in which each item writes an equal part.
pub fn gather<T: Sync>(
    shape: [usize; 3],
    items: &[T],
    write: impl Fn(&T, &mut [f32]) + Sync,
) -> Matrices {
    let mut batch = Matrices::zeros(shape);
    let len = batch.values().len() / items.len();
    batch
        .values_mut()
        .par_chunks_mut(len)
        .zip(items)
        .for_each(|(values, item)| write(item, values));
    batch
}

pub fn narrow(from: &[f64], to: &mut [f32]) {
    to.iter_mut().zip(from).for_each(|(to, &from)| *to = from as f32);
}

/// The `count` largest eigenvalues of a symmetric matrix, falling, and their eigenvectors as columns.
pub fn leading_eigenpairs(symmetric: Matrix, count: usize) -> Result<(Vec<f64>, Matrix)> {
    let side = symmetric.nrows();
    let eigen = faer::MatRef::from_column_major_slice(symmetric.as_slice(), side, side)
        .self_adjoint_eigen(faer::Side::Lower)
        .map_err(|_| broke_down("an eigendecomposition"))?;
    // They come rising.
    let values = (0..side).rev().take(count).map(|index| eigen.S()[index]).collect();
    Ok((
        values,
        Matrix::from_fn(side, count.min(side), |row, index| eigen.U()[(row, side - 1 - index)]),
    ))
}

/// Gram-Schmidt on the columns, in order. A column becomes zero if what is left of it is no more
/// than the rounding noise of `f32` sums: the data has no such direction.
pub fn orthonormalise(mut columns: Matrix) -> Matrix {
    let noise = 1e-6 * columns.column_iter().map(|column| column.norm()).fold(0.0, f64::max);
    for index in 0..columns.ncols() {
        let (done, mut column) = columns.columns_range_pair_mut(..index, index);
        for unit in done.column_iter() {
            let along = unit.dot(&column);
            column.axpy(-along, &unit, 1.0);
        }
        let norm = column.norm();
        column *= if norm > noise { norm.recip() } else { 0.0 };
    }
    columns
}

/// `W` with `W^T W = (symmetric + ridge * I)^-1`: the inverse of the lower Cholesky factor. Where
/// rounding has left the matrix indefinite, the ridge grows until it is not.
pub fn whitening(symmetric: &Matrix, ridge: f64) -> Result<Matrix> {
    let side = symmetric.nrows();
    let attempt = |power| {
        let mut matrix = symmetric.clone();
        matrix
            .as_mut_slice()
            .iter_mut()
            .step_by(side + 1)
            .for_each(|diagonal| *diagonal += ridge * 4.0_f64.powi(power));
        matrix.cholesky()
    };
    let mut matrix =
        (0..16).find_map(attempt).ok_or_else(|| broke_down("a Cholesky factorisation"))?.unpack();

    // W L = I, solved in place from the last column. A general solve would not skip the zeros.
    let mut column = vec![0.0; side];
    for index in (0..side).rev() {
        let (factor, done) = matrix.as_mut_slice()[index * side..].split_at_mut(side);
        column.fill(0.0);
        column[index] = 1.0;
        for (later, done) in (index + 1..).zip(done.chunks_exact(side)) {
            let weight = factor[later];
            column[later..]
                .iter_mut()
                .zip(&done[later..])
                .for_each(|(sum, done)| *sum -= weight * done);
        }
        let scale = factor[index].recip();
        factor.iter_mut().zip(&column).for_each(|(to, from)| *to = from * scale);
    }
    Ok(matrix)
}

/// Sums of bytes are always finite, so only a faulty device gets here.
fn broke_down(what: &str) -> Error {
    Error::device(format!("{what} broke down on the sums that the device returned"))
}
