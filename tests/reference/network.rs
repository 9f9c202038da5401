//! A network, from a picture to its levels before clamping, and its loss.

use couplet::stage::{Cells, Convolution, Net};
use couplet::{Filter, Shape};

use super::algebra::{build, from_batch, multiply};
use super::inference::resampled;

/// The channels of each pixel, by rows.
type Field = Vec<Vec<f64>>;

fn convolve(layer: &Convolution, field: &Field, shape: Shape) -> Field {
    let [taps, inputs, outputs] = layer.weights.shape();
    let mut result = Vec::new();
    for pixel in 0..shape.len() {
        let mut sums: Vec<f64> = layer.biases.values().iter().map(|&bias| bias.into()).collect();
        for tap in 0..taps {
            let (right, down) =
                if taps == 1 { (0, 0) } else { (tap as i64 % 3 - 1, tap as i64 / 3 - 1) };
            let (x, y) =
                ((pixel % shape.width) as i64 + right, (pixel / shape.width) as i64 + down);
            if x < 0 || y < 0 || x >= shape.width as i64 || y >= shape.height as i64 {
                continue;
            }
            for input in 0..inputs {
                let (value, weights) = (
                    field[y as usize * shape.width + x as usize][input],
                    layer.weights.row(tap, input),
                );
                for output in 0..outputs {
                    sums[output] += value * f64::from(weights[output]);
                }
            }
        }
        result.push(sums);
    }
    result
}

/// From each place's window to its detail.
fn detail(net: &Net, windows: &Field, grid: Shape) -> Field {
    let mut field = convolve(&net.embed.convolution, windows, grid);
    if let Some(positions) = &net.embed.positions {
        for (value, &bias) in field.iter_mut().flatten().zip(positions.values()) {
            *value += f64::from(bias);
        }
    }
    for block in &net.blocks {
        let mut hidden = convolve(&block.spatial, &field, grid);
        hidden.iter_mut().flatten().for_each(|value| *value = value.max(0.0));
        for (value, more) in
            field.iter_mut().flatten().zip(convolve(&block.pointwise, &hidden, grid).concat())
        {
            *value += more;
        }
    }
    convolve(&net.enlarge.convolution, &field, grid)
}

fn restyle(net: &Net, cells: &Cells, picture: &[f64], shape: Shape) -> Vec<f64> {
    let (side, [from, to]) = (net.enlarge.scale, cells.colours);
    let grid = Shape::grey(shape.width.div_ceil(side), shape.height.div_ceil(side));
    let level = |cell: usize, index: usize| {
        let x = (cell % grid.width * side + index / from % side).min(shape.width - 1);
        let y = (cell / grid.width * side + index / from / side).min(shape.height - 1);
        4.0 * (picture[(y * shape.width + x) * from + index % from] - 0.5)
    };
    let windows = build(grid.len(), side * side * from, level);
    let (base, detail) =
        (multiply(&windows, &from_batch(&cells.base, 0)), detail(net, &windows, grid));
    let levels = (0..shape.width * shape.height * to).map(|index| {
        let (x, y) = (index / to % shape.width, index / to / shape.width);
        let (cell, place) =
            (y / side * grid.width + x / side, (y % side * side + x % side) * to + index % to);
        (base[cell][place] + detail[cell][place]) / 4.0 + 0.5
    });
    levels.collect()
}

pub fn apply(net: &Net, picture: &[f64], shape: Shape) -> Vec<f64> {
    if let Some(cells) = &net.cells {
        return restyle(net, cells, picture, shape);
    }
    let level = |pixel: usize, place: usize| {
        let x = (pixel % shape.width + place % 5).clamp(2, shape.width + 1) - 2;
        let y = (pixel / shape.width + place / 5).clamp(2, shape.height + 1) - 2;
        4.0 * (picture[y * shape.width + x] - 0.5)
    };
    let windows: Field =
        (0..shape.len()).map(|pixel| (0..25).map(|place| level(pixel, place)).collect()).collect();

    let (detail, scale) = (detail(net, &windows, shape), net.enlarge.scale);
    let large = Shape::grey(scale * shape.width, scale * shape.height);
    let mut levels = resampled(Filter::Bicubic, picture, shape, shape.size(), large);
    for index in 0..large.len() {
        let (x, y) = (index % large.width, index / large.width);
        let pixel = y / scale * shape.width + x / scale;
        let farthest = windows[pixel]
            .iter()
            .map(|level| (level - windows[pixel][12]).abs())
            .fold(0.0, f64::max);
        levels[index] +=
            (64.0 * farthest).min(1.0) * detail[pixel][y % scale * scale + x % scale] / 4.0;
    }
    levels
}

/// The mean squared error of one pair.
pub fn error(net: &Net, [source, target]: [&[u8]; 2], shape: Shape) -> f64 {
    let source: Vec<f64> = source.iter().map(|&level| f64::from(level) / 255.0).collect();
    let misses = apply(net, &source, shape)
        .into_iter()
        .zip(target)
        .map(|(found, &level)| found - f64::from(level) / 255.0);
    misses.map(|miss| miss * miss).sum::<f64>() / target.len() as f64
}
