//! The two-step method: C. Liu, H.-Y. Shum and C.-S. Zhang, "A Two-Step Approach to Hallucinating
//! Faces: Global Parametric Model and Local Nonparametric Model", CVPR 2001. A Gaussian model of whole
//! faces gives a smooth one. Then each patch takes the residue of training faces whose smooth face has
//! a like Laplacian there.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::eigenfaces::{Eigenfaces, against};
use super::examples::{self, Library, USUAL_SOFTNESS};
use crate::Result;
use crate::backend::Backend;
use crate::methods::Fitted;
use crate::methods::builder::{Builder, Mode, Plane, Separable};
use crate::methods::dense::Matrix;
use crate::methods::pictures::by_level;
use crate::methods::tuning::Trial;
use crate::picture::{Pairs, Shape};
use crate::stage::{Matrices, Stage};

/// The weights of the prior that are tried, as shares of the components' mean variance.
const PRIORS: [f64; 7] = [1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001];

/// The Laplacian is a picture less its Gaussian blur of this many pixels.
const SIGMA: f64 = 4.0;

/// The settings of Liu, Shum and Zhang's two-step method.
///
/// ```
/// let nearest_patches = couplet::Liu::default().softness(0.001);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Liu {
    softness: Option<f64>,
    prior: Option<f64>,
}

impl Liu {
    /// How widely examples are averaged, from 0.001 (the nearest alone) to 100. By default it is
    /// tuned on held-out pairs.
    #[must_use]
    pub fn softness(self, softness: f64) -> Self {
        Self { softness: Some(softness), ..self }
    }

    pub(in crate::methods) fn cost(&self, pairs: &Pairs) -> Result<f64> {
        let (shapes @ [source, target], count) = (pairs.shapes(), pairs.count());
        examples::check(count, self.softness)?;
        Builder::check(source.len() + Eigenfaces::rank(pairs) + 9 * target.len(), shapes)?;
        Ok(Eigenfaces::cost(pairs, 2 * (count + 3) * target.len())?
            + (4096 * count * target.len()) as f64)
    }

    pub(in crate::methods) fn fit(&self, backend: &impl Backend, pairs: &Pairs) -> Result<Fitted> {
        let (mut prior, mut softness) = (PRIORS[3], self.softness.unwrap_or(USUAL_SOFTNESS));
        if let Some(trial) = Trial::new(pairs)? {
            let faces = Eigenfaces::new(backend, &trial.seen)?;
            prior = trial.best(backend, &PRIORS, |prior| {
                Ok(faces.stages(usize::MAX, ridge(&faces, prior)))
            })?;
            let steps = Steps::new(backend, &trial.seen, faces, prior)?;
            softness = trial
                .best(backend, &examples::candidates(self.softness), |own| Ok(steps.stages(own)))?;
        }
        let steps = Steps::new(backend, pairs, Eigenfaces::new(backend, pairs)?, prior)?;
        let method = Self { softness: Some(softness), prior: Some(prior) }.into();
        Ok(Fitted { method, forward: steps.stages(softness), reverse: None })
    }
}

fn ridge(faces: &Eigenfaces, prior: f64) -> f64 {
    prior * faces.variances.iter().sum::<f64>() / faces.variances.len() as f64
}

/// Square patches that overlap by half. Pixels that they leave at the right and bottom get no residue.
struct Patches {
    shape: Shape,
    /// In pixels, across and down.
    size: [usize; 2],
    step: [usize; 2],
    count: [usize; 2],
}

impl Patches {
    fn new(shape: Shape) -> Self {
        let size = shape.size().map(|side| side.min(if shape.has_colour() { 6 } else { 8 }));
        let step = size.map(|side| side.div_ceil(2));
        Self {
            shape,
            size,
            step,
            count: [0, 1].map(|axis| (shape.size()[axis] - size[axis]) / step[axis] + 1),
        }
    }

    fn in_levels(&self, [across, down]: [usize; 2]) -> [usize; 2] {
        [across * self.shape.channels, down]
    }

    /// The same map of each channel.
    fn map(&self, along: impl Fn(usize) -> Matrix) -> Separable {
        let weights = [0, 1].map(|axis| {
            let mut weights = along(axis);
            weights.row_iter_mut().for_each(|mut row| row /= row.sum().max(1.0));
            weights
        });
        Separable::new(weights)
            .with_channels(&Matrix::identity(self.shape.channels, self.shape.channels))
    }

    /// Less the blur of a picture.
    fn less_blur(&self) -> Separable {
        let weight = |a: usize, b: usize| match a.abs_diff(b) as f64 / SIGMA {
            distance @ ..4.0 => (-0.5 * distance * distance).exp(),
            _ => 0.0,
        };
        self.map(|axis| Matrix::from_fn(self.shape.size()[axis], self.shape.size()[axis], weight))
            .times(-1.0)
    }

    /// From patches that lie side by side to the mean of those over each pixel.
    fn overlap(&self) -> Separable {
        self.map(|axis| {
            let (size, step) = (self.size[axis], self.step[axis]);
            Matrix::from_fn(self.shape.size()[axis], self.count[axis] * size, |pixel, place| {
                f64::from(pixel == place / size * step + place % size)
            })
        })
    }
}

struct Steps {
    faces: Eigenfaces,
    ridge: f64,
    patches: Patches,
    library: Library,
}

impl Steps {
    fn new(backend: &impl Backend, pairs: &Pairs, faces: Eigenfaces, prior: f64) -> Result<Self> {
        let (ridge, count, shape) = (ridge(&faces, prior), pairs.count(), pairs.target().shape());
        let dim = faces.variances.len();
        let (mut damped, mut leverages) =
            (Matrices::zeros([1, count, dim]), vec![1.0 / count as f32; count]);
        for (index, variance) in faces.variances.iter().enumerate() {
            for (pair, code) in faces.codes.row(0, index).iter().enumerate() {
                let own = code / (variance + ridge) as f32;
                damped.values_mut()[pair * dim + index] = own;
                leverages[pair] += own * code;
            }
        }
        let rebuild = backend.columns(&faces.moments[1])?;
        let mut smooth =
            against(backend, (&rebuild, shape.height), (&backend.columns(&damped)?, count))?;
        drop(rebuild);

        // A training face is fitted better than a new one would be. Its leverage gives the residue
        // that it would leave had it been left out.
        let mut residues = by_level(pairs.target(), &faces.means[1]);
        let rows = residues
            .values_mut()
            .par_chunks_mut(count)
            .zip(smooth.values_mut().par_chunks_mut(count));
        rows.for_each(|(levels, smooth)| {
            for ((level, smooth), leverage) in levels.iter_mut().zip(smooth).zip(&leverages) {
                let residue = (*level - *smooth) / (1.0 - leverage).max(1e-3);
                (*level, *smooth) = (residue, *level - residue);
            }
        });
        let (patches, mut laplacians) = (Patches::new(shape), smooth);
        let blur = patches.less_blur();
        blur.add_down(&blur.across(&laplacians), laplacians.values_mut());

        let windows = Plane::of(shape).patches(
            patches.count,
            patches.in_levels(patches.size),
            patches.in_levels(patches.step),
        );
        Ok(Self {
            faces,
            ridge,
            patches,
            library: Library::new((laplacians, windows.clone()), (residues, windows)),
        })
    }

    fn stages(&self, softness: f64) -> Vec<Stage> {
        let (Self { faces, patches, .. }, size) = (self, self.patches.in_levels(self.patches.size));
        let (mut table, face) = faces.regression(usize::MAX, self.ridge);
        let laplacian = table.plane(face.width, face.height);
        table.scale(face, vec![1.0; face.len()], laplacian);
        table.separable(face, &patches.less_blur(), laplacian, Mode::Add);

        let residues = table.plane(patches.count[0] * size[0], patches.count[1] * size[1]);
        table.search(self.library.search(
            laplacian.start,
            softness,
            residues.patches(patches.count, size, size),
        ));
        table.separable(residues, &patches.overlap(), face, Mode::Add);
        table.write(face, &faces.means[1])
    }
}
