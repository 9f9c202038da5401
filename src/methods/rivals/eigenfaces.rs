//! The principal components of whole sources, and the targets that go with them.

use crate::backend::Backend;
use crate::error::{Result, ensure};
use crate::methods::builder::{Builder, Plane};
use crate::methods::dense::{Matrix, from_transposed, leading_eigenpairs};
use crate::methods::pictures::{Centred, by_level, check_weights};
use crate::picture::Pairs;
use crate::stage::{Matrices, Stage, Tensor, Windows};

/// The side of the largest matrix to factorise.
const MAX_SIDE: usize = 4096;

/// A variance under this share of the largest is the rounding noise of `f32` sums.
const NOISE: f64 = 1e-7;

pub(super) struct Eigenfaces {
    /// Of the sources and of the targets.
    pub means: [Tensor; 2],
    /// Each component's sum of squared codes, falling.
    pub variances: Vec<f64>,
    /// `[1, components, pairs]`.
    pub codes: Matrices,
    /// For each side, the sum of each level times each code: `[height, levels in a row, components]`.
    pub moments: [Matrices; 2],
}

impl Eigenfaces {
    /// The most components that the pairs can have.
    pub fn rank(pairs: &Pairs) -> usize {
        pairs.source().shape().len().min(pairs.count() - 1).max(1)
    }

    /// Checks the limits, for a model with `more` weights, and estimates the multiply-adds.
    pub fn cost(pairs: &Pairs, more: usize) -> Result<f64> {
        let (shapes @ [source, target], rank) = (pairs.shapes(), Self::rank(pairs));
        ensure!(
            rank <= MAX_SIDE,
            "with sources of over {MAX_SIDE} levels, this method learns from at most {MAX_SIDE} pairs, not {}",
            pairs.count()
        );
        Builder::check(source.len() + rank + target.len(), shapes)?;
        check_weights(
            more + (rank + 1) * (source.len() + target.len()),
            "use fewer or smaller pictures",
        )?;
        Ok((2 * rank * (3 * source.len() + target.len())) as f64 * pairs.count() as f64)
    }

    pub fn new<B: Backend>(backend: &B, pairs: &Pairs) -> Result<Self> {
        let [x, y] =
            [Centred::new(backend, pairs.source())?, Centred::new(backend, pairs.target())?];
        let (len, count) = (x.shape.len(), pairs.count());
        let by_rows = |side: &Centred<B>| {
            let Plane { width, height, .. } = Plane::of(side.shape);
            backend.view(
                &side.samples,
                &Windows { start: 0, sites: vec![[height, width]], rows: vec![[width, 1]] },
            )
        };
        // The pictures are the samples of the smaller problem, or else their levels are.
        let centred = || {
            let levels = by_level(pairs.source(), &x.mean);
            let levels = nalgebra::DMatrixView::from_slice(levels.values(), count, len).transpose();
            backend.columns(&Matrices::new([1, count, len], levels.data.into()))
        };
        let (variances, codes) = if len < count {
            let covariance = against(backend, (&by_rows(&x)?, x.shape.height), (&x.samples, len))?;
            let (variances, basis) = leading(&covariance, len)?;
            (
                variances,
                backend.moments(&backend.columns(&from_transposed(&[basis]))?, &centred()?)?,
            )
        } else {
            let centred = centred()?;
            let (variances, mut codes) =
                leading(&backend.moments(&centred, &centred)?, Self::rank(pairs))?;
            codes
                .column_iter_mut()
                .zip(&variances)
                .for_each(|(mut code, variance)| code *= variance.sqrt());
            (variances, from_transposed(&[codes]))
        };
        let columns = backend.columns(&codes)?;
        let moments = |side: &Centred<B>| {
            against(backend, (&by_rows(side)?, side.shape.height), (&columns, variances.len()))
        };
        Ok(Self {
            moments: [moments(&x)?, moments(&y)?],
            means: [x.mean, y.mean],
            variances,
            codes,
        })
    }

    /// Starts a table with the regression of the targets on the first `dim` codes. Gives its result.
    pub fn regression(&self, dim: usize, ridge: f64) -> (Builder, Plane) {
        let ((mut table, source), [x, y]) = (Builder::read(&self.means[0]), &self.moments);
        let ([height, width, all], dim) = (y.shape(), dim.min(self.variances.len()));
        let (codes, result) = (table.plane(dim, 1), table.plane(width, height));
        let gains = |ridge: f64| -> Vec<f32> {
            self.variances.iter().map(|variance| (variance + ridge).recip() as f32).collect()
        };
        let (to_codes, from_codes) = (gains(0.0), gains(ridge));
        table.dense(source, |code, level| x.values()[level * all + code] * to_codes[code], codes);
        table.dense(codes, |level, code| y.values()[level * all + code] * from_codes[code], result);
        (table, result)
    }

    /// That regression alone.
    pub fn stages(&self, dim: usize, ridge: f64) -> Vec<Stage> {
        let (table, result) = self.regression(dim, ridge);
        table.write(result, &self.means[1])
    }
}

/// The moments of each of some patches with one patch of a width. Patches spread over threads.
pub(super) fn against<B: Backend>(
    backend: &B,
    (left, patches): (&B::Samples, usize),
    (right, width): (&B::Samples, usize),
) -> Result<Matrices> {
    let repeated = Windows { start: 0, sites: vec![[patches, 0]], rows: vec![[width, 1]] };
    backend.moments(left, &backend.view(right, &repeated)?)
}

/// Up to `most` eigenvalues that are more than noise, and their vectors. There is always one.
fn leading(symmetric: &Matrices, most: usize) -> Result<(Vec<f64>, Matrix)> {
    let side = symmetric.shape()[2];
    let matrix =
        Matrix::from_iterator(side, side, symmetric.values().iter().map(|&value| value.into()));
    let (mut values, vectors) = leading_eigenpairs(matrix, most)?;
    // Pictures that differ by one level in one place have far more.
    values[0] = values[0].max(1e-8);
    values.truncate(values.partition_point(|&value| value > NOISE * values[0]));
    let vectors = vectors.columns(0, values.len()).into_owned();
    Ok((values, vectors))
}
