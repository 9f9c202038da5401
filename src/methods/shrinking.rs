//! How sources come from their targets. For given sources it is learned, since their blur may be
//! any, and off-centre.

use crate::methods::dense::{Matrix, Vector};
use crate::picture::{Filter, Level, Shape, Taps};

/// The source pixels that are enough to fit one row's or column's weights.
const ENOUGH: usize = 3200;

/// Rounds of fitting both axes. Each leaves about two thirds of the error.
const ROUNDS: usize = 12;

/// The mean squared miss, in 8-bit levels, up to which a fit is used. Rounding alone gives 1/12.
const TOLERANCE: f32 = 0.5;

/// Weights across and down.
pub(super) type Shrinking = [Taps; 2];

pub(super) fn bicubic(small: Shape, scale: usize) -> Shrinking {
    small.size().map(|side| Taps::new(Filter::Bicubic, side * scale, side))
}

/// The rows of a picture of this width, each a weighted sum of its rows.
fn shrink_down(taps: &Taps, picture: &[f32], width: usize) -> Vec<f32> {
    let mut rows = vec![0.0; taps.starts.len() * width];
    for (index, (row, start)) in rows.chunks_exact_mut(width).zip(&taps.starts).enumerate() {
        for (weight, from) in
            taps.of(index).iter().zip(picture[start * width..].chunks_exact(width))
        {
            row.iter_mut().zip(from).for_each(|(sum, value)| *sum += weight * value);
        }
    }
    rows
}

fn transposed(picture: &[f32], width: usize) -> Vec<f32> {
    let mut turned = Vec::with_capacity(picture.len());
    (0..width).for_each(|x| turned.extend(picture.chunks_exact(width).map(|row| row[x])));
    turned
}

pub(super) fn shrink([across, down]: &Shrinking, picture: &[u8], width: usize) -> Vec<f32> {
    let values = floats(picture);
    let (columns, height) =
        (transposed(&shrink_down(down, &values, width), width), down.starts.len());
    transposed(&shrink_down(across, &columns, height), height)
}

pub(super) fn floats(levels: &[u8]) -> Vec<f32> {
    levels.iter().map(|level| level.value()).collect()
}

pub(super) fn rounded(values: &[f32]) -> Vec<u8> {
    values.iter().map(|&value| u8::nearest(value)).collect()
}

/// Alternating least squares for `source = down * target * across^T`, with banded matrices. A quarter
/// of the pairs is kept to judge the fit. Targets are exactly `scale` times the size of `small`.
pub(super) fn learn(pairs: &[[&[u8]; 2]], small: Shape, scale: usize) -> Option<Shrinking> {
    let pairs = &pairs[..pairs.len().min(ENOUGH / small.width.min(small.height))];
    let (judges, teachers) = pairs.split_at(pairs.len().div_ceil(4));
    let (mut taps, [width, height]) = (bicubic(small, scale), small.size());
    for axis in [0, 1].repeat(ROUNDS) {
        // Each pair with the other axis shrunk, turned so that this one runs down.
        let halfway = teachers.iter().map(|pair| match (axis, pair.map(floats)) {
            (0, [source, target]) => {
                let rows = shrink_down(&taps[1], &target, width * scale);
                [transposed(&source, width), transposed(&rows, width * scale)]
            }
            (_, [source, target]) => {
                let columns =
                    shrink_down(&taps[0], &transposed(&target, width * scale), height * scale);
                [source, transposed(&columns, height * scale)]
            }
        });
        taps[axis] =
            fit(&halfway.collect::<Vec<_>>(), small.size()[axis], small.size()[1 - axis], scale)?;
    }
    let misses = judges.iter().flat_map(|[source, target]| {
        let found = shrink(&taps, target, width * scale).into_iter().zip(*source);
        found.map(|(found, level)| (found - level.value()).powi(2))
    });
    (misses.sum::<f32>() <= TOLERANCE * (judges.len() * small.len()) as f32).then_some(taps)
}

/// The weights that best give each of `rows` rows of the sources from the targets' rows near it.
fn fit(pairs: &[[Vec<f32>; 2]], rows: usize, width: usize, scale: usize) -> Option<Taps> {
    let len = (7 * scale).min(rows * scale);
    let mut taps = Taps { len, starts: Vec::new(), weights: Vec::new() };
    for row in 0..rows {
        let start = (row.saturating_sub(3) * scale).min(rows * scale - len);
        let at = |side: usize, row: usize, sample: usize| {
            f64::from(pairs[sample / width][side][row * width + sample % width])
        };
        let inputs =
            Matrix::from_fn(pairs.len() * width, len, |sample, tap| at(1, start + tap, sample));
        let wanted = Vector::from_fn(pairs.len() * width, |sample, _| at(0, row, sample));
        let normal = inputs.transpose() * &inputs + Matrix::identity(len, len);
        let weights = normal.cholesky()?.solve(&inputs.tr_mul(&wanted));
        taps.starts.push(start);
        taps.weights.extend(weights.iter().map(|&weight| weight as f32));
    }
    Some(taps)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_off_centre_blur_is_learned_and_unrelated_pairs_are_not() {
        let (small, mut random) = (Shape::grey(9, 11), fastrand::Rng::with_seed(1));
        let skewed = |t: f64| (1.0 - (t - 0.3).abs()).max(0.0);
        let truth = small.size().map(|side| Taps::of_kernel(&skewed, 2.0, 3.0, [3 * side, side]));
        let targets: Vec<Vec<u8>> =
            (0..128).map(|_| (0..9 * small.len()).map(|_| random.u8(..)).collect()).collect();
        let sources: Vec<_> =
            targets.iter().map(|target| rounded(&shrink(&truth, target, 27))).collect();
        let pairs = |skip: usize| {
            sources
                .iter()
                .skip(skip)
                .zip(&targets)
                .map(|(source, target)| [&source[..], target])
                .collect::<Vec<_>>()
        };
        let mirrored: Vec<_> = targets[0].iter().rev().copied().collect();
        let [found, expected] =
            [&learn(&pairs(0), small, 3).unwrap(), &truth].map(|taps| shrink(taps, &mirrored, 27));
        assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 0.6));
        assert!(learn(&pairs(1), small, 3).is_none());
    }
}
