//! 2DDCM and the three rivals, from training pairs and one source to its result. A picture is a
//! matrix of levels from 0 to 1, and nothing is folded or factorised.

use couplet::{Filter, Pairs, Shape, Stack};

use super::algebra::{Matrix, build, eigen, inverse, multiply, outer, transpose};
use super::inference::{posteriors, resampled};

fn pictures(stack: &Stack) -> Vec<Matrix> {
    let Shape { width, height, .. } = stack.shape();
    stack
        .pictures()
        .map(|levels| build(height, width, |y, x| f64::from(levels[y * width + x]) / 255.0))
        .collect()
}

fn like(a: &Matrix, entry: impl Fn(usize, usize) -> f64) -> Matrix {
    build(a.len(), a[0].len(), entry)
}

/// `a + factor * b`.
fn plus(a: &Matrix, factor: f64, b: &Matrix) -> Matrix {
    like(a, |i, j| a[i][j] + factor * b[i][j])
}

fn sum(all: impl Iterator<Item = Matrix>) -> Matrix {
    all.reduce(|a, b| plus(&a, 1.0, &b)).unwrap()
}

fn mean(all: &[Matrix]) -> Matrix {
    like(&all[0], |i, j| all.iter().map(|own| own[i][j]).sum::<f64>() / all.len() as f64)
}

fn ridged(a: &Matrix, ridge: f64) -> Matrix {
    like(a, |i, j| a[i][j] + ridge * f64::from(i == j))
}

fn resized(picture: &Matrix, to: Shape) -> Matrix {
    let from = Shape::grey(picture[0].len(), picture.len());
    resampled(Filter::Bicubic, &picture.concat(), from, from.size(), to)
        .chunks(to.width)
        .map(<[f64]>::to_vec)
        .collect()
}

/// The sources with the new one last, and the targets, less their means; and the targets' mean.
fn centred(pairs: &Pairs, new: &Stack) -> (Vec<Matrix>, Vec<Matrix>, Matrix) {
    let (x, y) = (pictures(pairs.source()), pictures(pairs.target()));
    let (mean_x, mean_y) = (mean(&x), mean(&y));
    let x = x.iter().chain(&pictures(new)).map(|own| plus(own, -1.0, &mean_x)).collect();
    (x, y.iter().map(|own| plus(own, -1.0, &mean_y)).collect(), mean_y)
}

/// Tables 1 and 2 for one region: Eq. 14 on columns, and then on the rows of its output.
fn combined(mut l: Vec<Matrix>, mut h: Vec<Matrix>) -> Vec<Matrix> {
    for _ in 0..2 {
        let c_ll = sum(l[..h.len()].iter().map(|l| outer(l, l)));
        let c_hl = sum(h.iter().zip(&l).map(|(h, l)| outer(h, l)));
        let map = multiply(&c_hl, &inverse(&ridged(&c_ll, 0.1 / 255.0 / 255.0 * h.len() as f64)));
        l = l.iter().map(|l| transpose(&multiply(&map, l))).collect();
        h = h.iter().map(transpose).collect();
    }
    l
}

/// The regions start at these columns and rows, and the last numbers are the picture's size.
pub fn ddcm(pairs: &Pairs, new: &Stack, [columns, rows]: [&[usize]; 2]) -> Matrix {
    let (x, h, mut result) = centred(pairs, new);
    let global =
        combined(x.iter().map(|x| resized(x, pairs.target().shape())).collect(), h.clone());
    for (&[top, bottom], &[left, right]) in
        rows.array_windows().flat_map(|y| columns.array_windows().map(move |x| (y, x)))
    {
        let cut = |all: &[Matrix]| {
            all.iter()
                .map(|own| build(bottom - top, right - left, |y, x| own[top + y][left + x]))
                .collect()
        };
        let local = combined(cut(&global), cut(&h)).pop().unwrap();
        for y in top..bottom {
            for x in left..right {
                result[y][x] += local[y - top][x - left];
            }
        }
    }
    result
}

/// The mixture of the targets with weights `V (Lambda + ridge)^-1 V^T X^T x`, over `dim` components.
fn mixture(x: &[Matrix], y: &[Matrix], new: &Matrix, dim: usize, ridge: f64) -> Matrix {
    let flat: Matrix = x.iter().map(|own| own.concat()).collect();
    let ((values, vectors), likeness) =
        (eigen(&outer(&flat, &flat)), outer(&flat, &vec![new.concat()]));
    let codes = multiply(&vectors, &likeness);
    let weight =
        |n: usize| (0..dim).map(|k| vectors[k][n] * codes[k][0] / (values[k] + ridge)).sum::<f64>();
    sum((0..y.len()).map(|n| like(&y[n], |i, j| weight(n) * y[n][i][j])))
}

pub fn eigentransform(pairs: &Pairs, new: &Stack, dim: usize) -> Matrix {
    let (x, y, mean) = centred(pairs, new);
    plus(&mean, 1.0, &mixture(&x[..y.len()], &y, &x[y.len()], dim, 0.0))
}

/// The weight of each example, from the keys of all and then of the new picture.
fn nearness(keys: &[Vec<f64>], scale: f64) -> Vec<f64> {
    let (new, keys) = keys.split_last().unwrap();
    let score =
        |key: &Vec<f64>| -key.iter().zip(new).map(|(a, b)| (a - b).powi(2)).sum::<f64>() / scale;
    posteriors(&keys.iter().map(score).collect::<Vec<_>>()).0
}

fn mean_square(all: &[Matrix]) -> f64 {
    let values = all.concat().concat();
    values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64
}

/// With fewer pairs than a source has pixels, and each training face really left out in its turn.
pub fn liu(pairs: &Pairs, new: &Stack, prior: f64, softness: f64) -> Matrix {
    let (x, y, mean_y) = centred(pairs, new);
    let count = y.len();
    let ridge = prior * mean_square(&x[..count]) * (count * pairs.source().shape().len()) as f64
        / (count - 1) as f64;
    let global = |n: usize| {
        let [x_others, y_others] = [&x, &y].map(|all| {
            (0..count)
                .filter(|&other| other != n)
                .map(|other| all[other].clone())
                .collect::<Vec<_>>()
        });
        let less =
            |all: &[Matrix]| all.iter().map(|own| plus(own, -1.0, &mean(all))).collect::<Vec<_>>();
        let found = mixture(
            &less(&x_others),
            &less(&y_others),
            &plus(&x[n], -1.0, &mean(&x_others)),
            y_others.len(),
            ridge,
        );
        plus(&found, 1.0, &mean(&y_others))
    };
    let smooth: Vec<_> = (0..=count).map(global).collect();
    let laplacian = |face: &Matrix| {
        let blur = |side: usize| {
            let weight = |a: usize, b: usize| {
                (-(a.abs_diff(b).pow(2) as f64) / 32.0).exp() * f64::from(a.abs_diff(b) < 16)
            };
            build(side, side, |a, b| weight(a, b) / (0..side).map(|b| weight(a, b)).sum::<f64>())
        };
        plus(face, -1.0, &outer(&multiply(&blur(face.len()), face), &blur(face[0].len())))
    };
    let laplacians: Vec<_> = smooth.iter().map(laplacian).collect();

    let (mut sums, mut covers) = (like(&mean_y, |_, _| 0.0), like(&mean_y, |_, _| 0.0));
    for top in (0..=mean_y.len() - 8).step_by(4) {
        for left in (0..=mean_y[0].len() - 8).step_by(4) {
            let keys: Vec<_> = laplacians
                .iter()
                .map(|own| build(8, 8, |i, j| own[top + i][left + j]).concat())
                .collect();
            let weights = nearness(&keys, softness * 64.0 * mean_square(&laplacians[..count]));
            for (i, j) in (0..64).map(|place| (top + place / 8, left + place % 8)) {
                sums[i][j] +=
                    (0..count).map(|n| weights[n] * (y[n][i][j] - smooth[n][i][j])).sum::<f64>();
                covers[i][j] += 1.0;
            }
        }
    }
    like(&mean_y, |i, j| {
        mean_y[i][j] + smooth[count][i][j] + sums[i][j] / f64::max(covers[i][j], 1.0)
    })
}

/// Each pixel's parent structure, by rows.
fn parent_structures(picture: &Matrix) -> Matrix {
    let (height, width) = (picture.len(), picture[0].len());
    let level = |level: usize, y: isize, x: isize| {
        let cell = |at: isize, side: usize| {
            let first = (at.clamp(0, ((side - 1) >> level) as isize) as usize) << level;
            first..side.min(first + (1 << level))
        };
        let pixels: Vec<_> =
            cell(y, height).flat_map(|y| cell(x, width).map(move |x| picture[y][x])).collect();
        pixels.iter().sum::<f64>() / pixels.len() as f64
    };
    let structure = |pixel: usize| {
        let features = (0..2).flat_map(|l| {
            let (y, x) = ((pixel / width) as isize >> l, (pixel % width) as isize >> l);
            let own = level(l, y, x);
            let [left, right, up, down] =
                [(0, -1), (0, 1), (-1, 0), (1, 0)].map(|(i, j)| level(l, y + i, x + j));
            let laplacian = own - level(l + 1, y / 2, x / 2);
            [
                laplacian,
                (right - left) / 4.0,
                (down - up) / 4.0,
                (left + right - 2.0 * own) / 8.0,
                (up + down - 2.0 * own) / 8.0,
            ]
            .map(|feature| feature / f64::from(1 << l))
        });
        features.collect()
    };
    (0..height * width).map(structure).collect()
}

/// Least squares over one equation for each gradient and one for each source pixel.
pub fn baker(pairs: &Pairs, new: &Stack, softness: f64, noise: f64) -> Matrix {
    let ((x, y, mean_y), small, large) =
        (centred(pairs, new), pairs.source().shape(), pairs.target().shape());
    let (structures, count, scale) =
        (x.iter().map(parent_structures).collect::<Vec<_>>(), y.len(), large.width / small.width);
    let (mut equations, mut wanted) = (Vec::new(), Vec::new());
    for (i, j) in (0..large.len()).map(|pixel| (pixel / large.width, pixel % large.width)) {
        let keys: Vec<_> =
            structures.iter().map(|own| own[i / scale * small.width + j / scale].clone()).collect();
        let weights = nearness(&keys, softness * 10.0 * mean_square(&structures[..count]));
        for (k, l) in [(i + 1, j), (i, j + 1)]
            .into_iter()
            .filter(|&(k, l)| k < large.height && l < large.width)
        {
            equations.push(
                like(&mean_y, |a, b| f64::from((a, b) == (k, l)) - f64::from((a, b) == (i, j)))
                    .concat(),
            );
            wanted.push(vec![(0..count).map(|n| weights[n] * (y[n][k][l] - y[n][i][j])).sum()]);
        }
    }
    let spike =
        |pixel: usize| like(&mean_y, |a, b| f64::from(a * large.width + b == pixel) / noise.sqrt());
    equations.extend(transpose(
        &(0..large.len()).map(|pixel| resized(&spike(pixel), small).concat()).collect(),
    ));
    wanted.extend(x[count].concat().iter().map(|level| vec![level / noise.sqrt()]));
    let transposed = transpose(&equations);
    let solution = multiply(
        &inverse(&ridged(&multiply(&transposed, &equations), 1e-4)),
        &multiply(&transposed, &wanted),
    );
    like(&mean_y, |i, j| mean_y[i][j] + solution[i * large.width + j][0])
}
