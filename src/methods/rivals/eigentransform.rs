//! Eigentransformation: X. Wang and X. Tang, "Hallucinating Face by Eigentransformation", IEEE
//! Transactions on Systems, Man and Cybernetics C, 2005. A source is written as a mixture of the
//! training sources, through their leading components, and the same mixture of targets is its result.

use serde::{Deserialize, Serialize};

use super::eigenfaces::Eigenfaces;
use crate::backend::Backend;
use crate::error::{Result, ensure};
use crate::methods::Fitted;
use crate::methods::tuning::Trial;
use crate::picture::Pairs;

/// The shares of the components that are tried.
const SHARES: [f64; 7] = [1.0, 0.85, 0.7, 0.55, 0.4, 0.25, 0.12];

/// The settings of Wang and Tang's eigentransformation.
///
/// ```
/// let settings = couplet::Eigentransform::default().dim(400);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Eigentransform {
    dim: Option<usize>,
}

impl Eigentransform {
    /// The eigenfaces to keep. By default their number is tuned on held-out pairs.
    #[must_use]
    pub fn dim(self, dim: usize) -> Self {
        Self { dim: Some(dim) }
    }

    pub(in crate::methods) fn cost(&self, pairs: &Pairs) -> Result<f64> {
        let (rank, dim) = (Eigenfaces::rank(pairs), self.dim.unwrap_or(1));
        ensure!(
            (1..=rank).contains(&dim),
            "dim must be from 1 to {rank}, not {dim}: {} sources of {} have no more eigenfaces",
            pairs.count(),
            pairs.source().shape()
        );
        Eigenfaces::cost(pairs, 0)
    }

    pub(in crate::methods) fn fit(&self, backend: &impl Backend, pairs: &Pairs) -> Result<Fitted> {
        let part =
            |faces: &Eigenfaces, share: f64| (share * faces.variances.len() as f64).ceil() as usize;
        let mut share = SHARES[0];
        if self.dim.is_none()
            && let Some(trial) = Trial::new(pairs)?
        {
            let faces = Eigenfaces::new(backend, &trial.seen)?;
            share =
                trial.best(backend, &SHARES, |share| Ok(faces.stages(part(&faces, share), 0.0)))?;
        }
        let faces = Eigenfaces::new(backend, pairs)?;
        let dim = self.dim.unwrap_or(part(&faces, share)).min(faces.variances.len());
        Ok(Fitted {
            method: Self { dim: Some(dim) }.into(),
            forward: faces.stages(dim, 0.0),
            reverse: None,
        })
    }
}
