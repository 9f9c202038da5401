//! A table's steps, from a picture to its levels before clamping.

use couplet::stage::{Examples, Step, Table, Windows};

/// The place of an index that runs through some axes, the last one fastest.
fn place(axes: &[[usize; 2]], mut index: usize) -> usize {
    let mut place = 0;
    for [count, step] in axes.iter().rev() {
        place += index % count * step;
        index /= count;
    }
    place
}

pub fn rows(windows: &Windows, site: usize) -> Vec<usize> {
    let origin = windows.start + place(&windows.sites, site);
    (0..windows.window()).map(|index| origin + place(&windows.rows, index)).collect()
}

fn example(Examples { table, windows }: &Examples, site: usize, number: usize) -> Vec<f64> {
    rows(windows, site).iter().map(|&row| table.matrix(row)[number].into()).collect()
}

pub fn apply(Table { read, steps, write }: &Table, picture: &[f64]) -> Vec<f64> {
    let mut table = std::collections::HashMap::new();
    for (row, mean) in read.mean.values().iter().enumerate() {
        table.insert(row, picture[row] - f64::from(*mean));
    }
    for step in steps {
        let [from, to] = step.windows();
        for site in 0..from.count() {
            let x: Vec<f64> = rows(from, site).iter().map(|row| table[row]).collect();
            let mut y = vec![0.0; to.window()];
            match step {
                Step::Product(product) => {
                    let matrix = site * product.weights.shape()[0] / from.count();
                    for (i, row) in rows(to, site).iter().enumerate() {
                        y[i] = (0..x.len())
                            .map(|j| f64::from(product.weights.row(matrix, i)[j]) * x[j])
                            .sum();
                        y[i] += if product.add { table[row] } else { 0.0 };
                    }
                }
                Step::Search(search) => {
                    let score = |number| {
                        let key = example(&search.keys, site, number);
                        -f64::from(search.sharpness)
                            * (0..x.len()).map(|j| (x[j] - key[j]).powi(2)).sum::<f64>()
                    };
                    let scores: Vec<_> = (0..search.count).map(score).collect();
                    for (number, weight) in
                        super::inference::posteriors(&scores).0.iter().enumerate()
                    {
                        for (i, value) in example(&search.values, site, number).iter().enumerate() {
                            y[i] += weight * value;
                        }
                    }
                }
            }
            table.extend(rows(to, site).into_iter().zip(y));
        }
    }
    (write.start..)
        .zip(write.mean.values())
        .map(|(row, mean)| table[&row] + f64::from(*mean))
        .collect()
}
