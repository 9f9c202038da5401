//! Gradient prediction: S. Baker and T. Kanade, "Limits on Super-Resolution and How to Break Them",
//! IEEE TPAMI, 2002. Each source pixel takes the gradients of training faces with a like parent
//! structure there. The result is the picture that best fits those gradients and shrinks to the source.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use super::examples::{self, Library, USUAL_SOFTNESS};
use crate::backend::Backend;
use crate::error::{Result, ensure};
use crate::methods::builder::{Builder, Mode, Plane, Separable};
use crate::methods::dense::{Matrix, whitening};
use crate::methods::pictures::{by_level, check_weights, mean};
use crate::methods::tuning::Trial;
use crate::methods::{Fitted, shrinking};
use crate::picture::{Pairs, Shape};
use crate::stage::{MAX_KEY, Matrices, Stage, Tensor, Windows};

/// The levels of the pyramid in a parent structure. More gain nothing on held-out faces.
const LEVELS: usize = 2;

/// The variances of a source's noise that are tried, as shares of that of a predicted gradient.
const NOISES: [f64; 4] = [0.001, 0.01, 0.1, 1.0];

/// The most pixels of a source. The solution holds a matrix of that side.
const MAX_SOURCE: usize = 4096;

/// The settings of Baker and Kanade's gradient prediction, which enlarges by a whole factor.
///
/// ```
/// let nearest_pixels = couplet::Baker::default().softness(0.001);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baker {
    softness: Option<f64>,
    noise: Option<f64>,
}

impl Baker {
    /// How widely examples are averaged, from 0.001 (the nearest alone) to 100. By default it is
    /// tuned on held-out pairs.
    #[must_use]
    pub fn softness(self, softness: f64) -> Self {
        Self { softness: Some(softness), ..self }
    }

    pub(in crate::methods) fn cost(&self, pairs: &Pairs) -> Result<f64> {
        let ([source, target], count, most) = (pairs.shapes(), pairs.count(), MAX_KEY.isqrt() - 1);
        let scale = target.width / source.width;
        ensure!(
            (2..=most).contains(&scale) && target.size() == source.size().map(|side| side * scale),
            "{source} becomes {target}, but baker enlarges by a whole factor from 2 to {most}"
        );
        ensure!(
            source.len() <= MAX_SOURCE,
            "baker takes sources of at most {MAX_SOURCE} pixels, not {source}"
        );
        examples::check(count, self.softness)?;
        Builder::check(10 * target.len(), [source, target])?;
        let each = source.len() * (5 * LEVELS + (scale + 1).pow(2));
        check_weights((count + 3) * each + source.len().pow(2), "use fewer or smaller pictures")?;
        Ok((1024 * count * each) as f64)
    }

    pub(in crate::methods) fn fit(&self, backend: &impl Backend, pairs: &Pairs) -> Result<Fitted> {
        let solver = Solver::new(pairs);
        let (mut softness, mut noise) = (self.softness.unwrap_or(USUAL_SOFTNESS), NOISES[0]);
        if let Some(trial) = Trial::new(pairs)? {
            let (predictor, inverse) = (Predictor::new(&trial.seen), solver.inverse(noise)?);
            let stages = |softness, inverse: &Matrix| predictor.stages(softness, &solver, inverse);
            softness = trial.best(backend, &examples::candidates(self.softness), |own| {
                Ok(stages(own, &inverse))
            })?;
            noise = trial
                .best(backend, &NOISES, |noise| Ok(stages(softness, &solver.inverse(noise)?)))?;
        }
        let forward = Predictor::new(pairs).stages(softness, &solver, &solver.inverse(noise)?);
        Ok(Fitted {
            method: Self { softness: Some(softness), noise: Some(noise) }.into(),
            forward,
            reverse: None,
        })
    }
}

/// Weights on each pixel's three neighbours along a side, with the edge repeated.
fn stencil(side: usize, weights: [f64; 3]) -> Matrix {
    let mut matrix = Matrix::zeros(side, side);
    for (pixel, tap) in (0..side).flat_map(|pixel| [0, 1, 2].map(|tap| (pixel, tap))) {
        matrix[(pixel, (pixel + tap).clamp(1, side) - 1)] += weights[tap];
    }
    matrix
}

/// Along one side, what each pixel's parent on a level of the pyramid holds: its value, its own
/// parent's, and its first and second derivatives.
fn ancestry(side: usize, level: usize) -> [Matrix; 4] {
    let means = |level: usize| {
        let mut means = Matrix::from_fn(side.div_ceil(1 << level), side, |cell, pixel| {
            f64::from(pixel >> level == cell)
        });
        means.row_iter_mut().for_each(|mut row| row /= row.sum());
        means
    };
    let of_parents = |cells: Matrix, level: usize| {
        Matrix::from_fn(side, side, |pixel, other| cells[(pixel >> level, other)])
    };
    let own = means(level);
    let derivative = |weights| of_parents(stencil(own.nrows(), weights) * &own, level);
    [
        derivative([0.0, 1.0, 0.0]),
        of_parents(means(level + 1), level + 1),
        derivative([-0.5, 0.0, 0.5]),
        derivative([0.25, -0.5, 0.25]),
    ]
}

/// Each feature of the parent structure as a sum of maps: on each level the Laplacian, and two
/// derivatives along each axis at half its weight. Each level weighs half of the one below.
fn parent_structure(source: Shape) -> Vec<Vec<Separable>> {
    let features = (0..LEVELS).flat_map(|level| {
        let [across, down] = source.size().map(|side| ancestry(side, level));
        let map = |x: usize, y: usize, weight: f64| {
            Separable::new([across[x].clone(), down[y].clone()])
                .times(weight / f64::from(1 << level))
        };
        let derivatives = [(2, 0), (0, 2), (3, 0), (0, 3)].map(|(x, y)| vec![map(x, y, 0.5)]);
        [vec![map(0, 0, 1.0), map(1, 1, -1.0)]].into_iter().chain(derivatives)
    });
    features.collect()
}

/// Predicts, for each source pixel, its target pixels and those to their right and below. The
/// differences within such a patch are its gradients.
struct Predictor {
    source: Shape,
    scale: usize,
    means: [Tensor; 2],
    library: Library,
}

impl Predictor {
    fn new(pairs: &Pairs) -> Self {
        let ([source, target], count) = (pairs.shapes(), pairs.count());
        let (scale, means) =
            (target.width / source.width, [pairs.source(), pairs.target()].map(mean));
        let (features, sources) = (parent_structure(source), by_level(pairs.source(), &means[0]));
        let mut keys = Matrices::zeros([features.len(), source.len(), count]);
        for (maps, keys) in features.iter().zip(keys.values_mut().chunks_mut(source.len() * count))
        {
            maps.iter().for_each(|map| map.add_to(&sources, keys));
        }
        let pixels = Windows {
            start: 0,
            sites: vec![[source.len(), 1]],
            rows: vec![[features.len(), source.len()]],
        };

        // The last patches reach one pixel past the picture, where there is no gradient.
        let (targets, padded) = (
            by_level(pairs.target(), &means[1]),
            Plane::of(Shape::grey(target.width + 1, target.height + 1)),
        );
        let mut values = Matrices::zeros([1, padded.len(), count]);
        for (pixel, row) in values.values_mut().chunks_exact_mut(count).enumerate() {
            let (y, x) = (pixel / padded.width, pixel % padded.width);
            row.copy_from_slice(targets.row(y.min(target.height - 1), x.min(target.width - 1)));
        }
        drop(targets);
        let library = Library::new(
            (keys, pixels),
            (values, padded.patches(source.size(), [scale + 1; 2], [scale; 2])),
        );
        Self { source, scale, means: means.map(Tensor::from), library }
    }

    fn stages(&self, softness: f64, solver: &Solver, inverse: &Matrix) -> Vec<Stage> {
        let (Self { source, scale, .. }, (mut table, input)) =
            (self, Builder::read(&self.means[0]));
        let features = parent_structure(*source);
        let planes: Vec<_> =
            features.iter().map(|_| table.plane(source.width, source.height)).collect();
        for (maps, &plane) in features.iter().zip(&planes) {
            maps.iter()
                .zip([Mode::Set, Mode::Add])
                .for_each(|(map, mode)| table.separable(input, map, plane, mode));
        }
        let side = scale + 1;
        let patches = table.plane(source.width * side, source.height * side);
        table.search(self.library.search(
            planes[0].start,
            softness,
            patches.patches(source.size(), [side; 2], [side; 2]),
        ));

        // Along a side: each target pixel from its patch, and the transposed gradient of its gradient.
        let [across, down] = source.size().map(|len| {
            let pick = |next: usize| {
                Matrix::from_fn(len * scale, len * side, |pixel, place| {
                    f64::from(place == pixel + pixel / scale + next)
                })
            };
            [pick(0), stencil(len * scale, [0.0, -1.0, 1.0]).tr_mul(&(pick(1) - pick(0)))]
        });
        let divergence =
            [(1, 0), (0, 1)].map(|(x, y)| Separable::new([across[x].clone(), down[y].clone()]));
        let result = solver.solve(&mut table, [input, patches], &divergence, inverse);
        table.write(result, &self.means[1])
    }
}

/// Minimises `|gradient(y) - g|^2 + |D y - x|^2 / noise` exactly, where D shrinks. The first term's
/// normal matrix is diagonal in the cosine basis; call its inverse S. With t the divergence of g,
/// Woodbury's identity gives `y = S (t + D^T c)`, where `(D S D^T + noise I) c = x - D S t`.
struct Solver {
    /// From cosines to pixels.
    cosines: Separable,
    /// D, from cosines.
    shrink: Separable,
    /// The diagonal of S.
    gains: Vec<f32>,
    /// `D S D^T`.
    covariance: Matrix,
}

impl Solver {
    fn new(pairs: &Pairs) -> Self {
        let [source, target] = pairs.shapes();
        let (scale, both) =
            (target.width / source.width, pairs.source().pictures().zip(pairs.target().pictures()));
        let learned = (!pairs.is_shrunk())
            .then(|| shrinking::learn(&both.map(Into::into).collect::<Vec<_>>(), source, scale));
        let taps = learned.flatten().unwrap_or_else(|| shrinking::bicubic(source, scale));

        let angle = |side: usize, wave: usize| PI * wave as f64 / side as f64;
        let cosines = Separable::new(target.size().map(|side| {
            Matrix::from_fn(side, side, |pixel, wave| {
                (angle(side, wave) * (pixel as f64 + 0.5)).cos()
                    * ((1 + wave.min(1)) as f64 / side as f64).sqrt()
            })
        }));
        let shrink = Separable::of_taps(&taps, target.size()).after(&cosines);
        // Gradients say nothing of the mean level. A slight pull on it keeps S finite.
        let stiffness = |side, wave| 2.0 - 2.0 * angle(side, wave).cos() + 5e-5;
        let gain =
            |x: usize, y: usize| (stiffness(target.width, x) + stiffness(target.height, y)).recip();

        // Each column of `blocks` is one vertical wave's part, and each of `mixes` a pair of rows'.
        let mut blocks = Matrix::zeros(source.width.pow(2), target.height);
        for (y, mut block) in blocks.column_iter_mut().enumerate() {
            let weighted = shrink.across.map_with_location(|_, x, value| value * gain(x, y));
            block.copy_from_slice((weighted * shrink.across.transpose()).as_slice());
        }
        let mixes = Matrix::from_fn(target.height, source.height.pow(2), |y, rows| {
            shrink.down[(rows / source.height, y)] * shrink.down[(rows % source.height, y)]
        });
        let (sums, width) = (blocks * mixes, source.width);
        let covariance = Matrix::from_fn(source.len(), source.len(), |a, b| {
            sums[(a % width * width + b % width, a / width * source.height + b / width)]
        });
        let gains = (0..target.len())
            .map(|wave| gain(wave % target.width, wave / target.width) as f32)
            .collect();
        Self { cosines, shrink, gains, covariance }
    }

    fn inverse(&self, noise: f64) -> Result<Matrix> {
        whitening(&self.covariance, noise).map(|root| root.transpose() * root)
    }

    /// The sum of the two maps of `patches` is t. The source is used up.
    fn solve(
        &self,
        table: &mut Builder,
        [source, patches]: [Plane; 2],
        divergence: &[Separable; 2],
        inverse: &Matrix,
    ) -> Plane {
        let [waves, smooth] =
            [(); 2].map(|()| table.plane(self.cosines.across.nrows(), self.cosines.down.nrows()));
        for (map, mode) in divergence.iter().zip([Mode::Set, Mode::Add]) {
            table.separable(patches, &self.cosines.transposed().after(map), waves, mode);
        }
        table.scale(waves, self.gains.clone(), smooth);
        table.separable(smooth, &self.shrink.clone().times(-1.0), source, Mode::Add);
        let correction = table.plane(source.width, source.height);
        table.dense(source, |row, column| inverse[(column, row)] as f32, correction);
        table.separable(correction, &self.shrink.transposed(), waves, Mode::Add);
        table.scale(waves, self.gains.clone(), smooth);
        table.separable(smooth, &self.cosines, waves, Mode::Set);
        waves
    }
}
