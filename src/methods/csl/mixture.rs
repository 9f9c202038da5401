//! The coupled Gaussian mixture (Lin and Tang, Eq. 21-27), fitted by EM for all patches at once.

use rayon::prelude::*;

use crate::Result;
use crate::backend::Backend;
use crate::methods::dense::{Matrix, Vector, gather, narrow, transposed, whitening};
use crate::stage::{Gates, Matrices};

/// Rounds of EM after the first clustering.
pub const ROUNDS: usize = 20;

/// Added to the diagonal of each covariance, with levels from 0 to 1.
pub const RIDGE: f64 = 1e-6;

/// A component with less than this many samples' weight is empty.
const EMPTY: f32 = 1e-3;

/// The log prior of an empty component. It takes no samples back.
const EMPTY_LOG_PRIOR: f64 = -30.0;

/// The moments within each side, then those of v with u.
const MOMENTS: [[usize; 2]; 3] = [[0, 0], [1, 1], [1, 0]];

/// One component's distribution on one side.
pub struct Gaussian {
    /// m_k.
    pub mean: Vector,
    /// The inverse of the covariance's lower Cholesky factor.
    pub whitening: Matrix,
}

/// One component of one patch's mixture.
pub struct Component {
    /// ln P(M_k).
    pub log_prior: f64,
    /// Over u and over v.
    pub sides: [Gaussian; 2],
    /// The covariance of v with u. It is summed in the last round only, and empty before.
    pub cross: Matrix,
}

/// A mixture for each patch.
pub struct Mixtures {
    /// By patch, then component.
    pub components: Vec<Component>,
    /// The log-likelihood of the samples at the start of each round, up to a constant.
    pub likelihoods: Vec<f64>,
    patches: usize,
}

impl Mixtures {
    /// Fits `components` Gaussians to each of `patches` patches' `count` pairs of codes.
    pub fn fit<B: Backend>(
        backend: &B,
        codes: [&B::Samples; 2],
        [patches, components, count]: [usize; 3],
        random: &mut fastrand::Rng,
    ) -> Result<Self> {
        let mut mixtures =
            Self::from_random_centres(backend, codes, [patches, components, count], random)?;
        // One component has nothing to reassign.
        let rounds = if components == 1 { 0 } else { ROUNDS };
        for round in 0..=rounds {
            let likelihood = mixtures.round(backend, codes, count, round == rounds)?;
            if round > 0 {
                log::debug!(
                    "EM round {round}: log-likelihood {:.4}",
                    likelihood / (patches * count) as f64
                );
                mixtures.likelihoods.push(likelihood);
            }
        }
        Ok(mixtures)
    }

    /// Step 2, once. Returns the log-likelihood from before it.
    pub fn round<B: Backend>(
        &mut self,
        backend: &B,
        [u, v]: [&B::Samples; 2],
        count: usize,
        with_cross: bool,
    ) -> Result<f64> {
        let gates = [self.gates(0, true), self.gates(1, false)];
        let wanted = &MOMENTS[..2 + usize::from(with_cross)];
        let expectation = backend.expectation([(u, &gates[0]), (v, &gates[1])], wanted)?;
        self.update(&expectation.moments, &gates, count)?;
        Ok(expectation.log_likelihood)
    }

    /// Step 1: narrow round Gaussians on random samples, so that the first expectation step gives
    /// each sample to the nearest centre.
    fn from_random_centres<B: Backend>(
        backend: &B,
        codes: [&B::Samples; 2],
        shape: [usize; 3],
        random: &mut fastrand::Rng,
    ) -> Result<Self> {
        let [patches, components, count] = shape;
        // A sample's code is its moment with a row that marks it.
        let mut marks = Matrices::zeros(shape);
        for marks in marks.values_mut().chunks_mut(components * count) {
            for (row, sample) in
                random.choose_multiple(0..count, components).into_iter().enumerate()
            {
                marks[row * count + sample] = 1.0;
            }
        }
        let marks = backend.columns(&marks)?;
        let centres = [backend.moments(&marks, codes[0])?, backend.moments(&marks, codes[1])?];
        let component = |index: usize| Component {
            log_prior: 0.0,
            sides: centres.each_ref().map(|centres| {
                let mean = widen(centres.row(index / components, index % components));
                Gaussian {
                    whitening: Matrix::from_diagonal_element(
                        mean.len(),
                        mean.len(),
                        RIDGE.powf(-0.5),
                    ),
                    mean,
                }
            }),
            cross: Matrix::default(),
        };
        Ok(Self {
            components: (0..patches * components).map(component).collect(),
            likelihoods: Vec::new(),
            patches,
        })
    }

    /// The maximisation step (Eq. 23-27), from moments about the centres of `gates`.
    fn update(&mut self, moments: &[Matrices], gates: &[Gates; 2], count: usize) -> Result<()> {
        let (components, dim) = (gates[0].components(), gates[0].dim());
        let mass = |index: usize| moments[0].row(index, dim)[dim];
        self.components.par_iter_mut().enumerate().try_for_each(|(own, component)| {
            // An empty component becomes a weightless twin of its heaviest sibling.
            let siblings = (own - own % components..).take(components);
            let index = siblings
                .filter(|_| mass(own) < EMPTY)
                .max_by(|&a, &b| mass(a).total_cmp(&mass(b)))
                .unwrap_or(own);
            component.log_prior = if index == own {
                (f64::from(mass(own)) / count as f64).ln()
            } else {
                EMPTY_LOG_PRIOR
            };
            for (side, gaussian) in component.sides.iter_mut().enumerate() {
                let (shift, covariance) = centred(&moments[side], index);
                gaussian.mean =
                    widen(gates[side].centres.row(index / components, index % components)) + shift;
                gaussian.whitening = whitening(&covariance, RIDGE)?;
            }
            if let Some(cross) = moments.get(2) {
                component.cross = centred(cross, index).1.transpose();
            }
            Ok(())
        })
    }

    /// One side's Gaussians as a stage holds them. A score over both sides counts the prior once.
    pub fn gates(&self, side: usize, with_prior: bool) -> Gates {
        let (all, dim) = (&self.components, self.components[0].sides[side].mean.len());
        let shape = |len| [self.patches, all.len() / self.patches, len];
        let offsets = gather(shape(1), all, |component, offset| {
            let scale: f64 = component.sides[side].whitening.map_diagonal(f64::ln).sum();
            offset[0] = (scale + if with_prior { component.log_prior } else { 0.0 }) as f32;
        });
        let centres = gather(shape(dim), all, |component, centre| {
            narrow(component.sides[side].mean.as_slice(), centre)
        });
        let whitening = gather(shape(dim * (dim + 1) / 2), all, |component, triangle| {
            let columns = component.sides[side].whitening.as_slice();
            for row in 0..dim {
                let values = columns[row..].iter().step_by(dim);
                triangle[row * (row + 1) / 2..][..=row]
                    .iter_mut()
                    .zip(values)
                    .for_each(|(to, &from)| *to = from as f32);
            }
        });
        Gates { offsets: offsets.into(), centres: centres.into(), whitening: whitening.into() }
    }
}

fn widen(values: &[f32]) -> Vector {
    Vector::from_iterator(values.len(), values.iter().map(|&value| f64::from(value)))
}

/// The mean of `b` and its covariance with `a`, from the weighted sum of `[a; 1] * [b; 1]^T`.
fn centred(moments: &Matrices, index: usize) -> (Vector, Matrix) {
    let sums = transposed(moments, index);
    let dim = sums.nrows() - 1;
    let share = sums[(dim, dim)].recip();
    let mean_b = sums.column(dim).rows(0, dim) * share;
    let mut covariance = Matrix::zeros(dim, dim);
    for (column, sums) in
        covariance.as_mut_slice().chunks_exact_mut(dim).zip(sums.as_slice().chunks_exact(dim + 1))
    {
        for ((covariance, sum), mean_b) in column.iter_mut().zip(sums).zip(mean_b.as_slice()) {
            *covariance = (sum - mean_b * sums[dim]) * share;
        }
    }
    (mean_b, covariance)
}
