//! Writes linear algebra on pictures as the steps of a table.

use nalgebra::{DMatrixView, DMatrixViewMut};
use rayon::prelude::*;

use super::dense::{Matrix, from_transposed};
use crate::error::{Result, ensure};
use crate::picture::{Shape, Taps};
use crate::stage::{MAX_ROWS, MAX_WINDOW, Matrices, Product, Rows, Search, Stage, Tensor, Windows};

/// The map `down * X * across^T` of a picture X, whose rows hold all their channels.
#[derive(Clone)]
pub(super) struct Separable {
    pub down: Matrix,
    pub across: Matrix,
}

impl Separable {
    pub fn new([across, down]: [Matrix; 2]) -> Self {
        Self { down, across }
    }

    /// From pictures of this size, by weights across and down.
    pub fn of_taps(taps: &[Taps; 2], size: [usize; 2]) -> Self {
        Self::new([0, 1].map(|axis| {
            let taps = &taps[axis];
            Matrix::from_fn(taps.starts.len(), size[axis], |output, input| {
                taps.of(output)
                    .get(input.wrapping_sub(taps.starts[output]))
                    .map_or(0.0, |&own| own.into())
            })
        }))
    }

    /// The same map of pictures with channels, which `mix` takes to other channels.
    pub fn with_channels(self, mix: &Matrix) -> Self {
        Self { across: self.across.kronecker(mix), ..self }
    }

    /// This map of the result of `first`.
    pub fn after(&self, first: &Self) -> Self {
        Self { down: &self.down * &first.down, across: &self.across * &first.across }
    }

    pub fn transposed(&self) -> Self {
        Self { down: self.down.transpose(), across: self.across.transpose() }
    }

    pub fn times(self, factor: f64) -> Self {
        Self { down: self.down * factor, ..self }
    }

    /// Adds the map of `[height, levels in a row, pictures]` to values that are laid out alike.
    pub fn add_to(&self, from: &Matrices, to: &mut [f32]) {
        self.add_down(&self.across(from), to);
    }

    /// The first half of [`Self::add_to`].
    pub fn across(&self, from: &Matrices) -> Matrices {
        let ([height, len, count], width) = (from.shape(), self.across.nrows());
        let (across, mut halfway) =
            (self.across.transpose().cast::<f32>(), Matrices::zeros([height, width, count]));
        // nalgebra's matrices lie by columns, so each of these is the transpose of what it holds.
        halfway.values_mut().par_chunks_mut(width * count).enumerate().for_each(|(y, row)| {
            let from = DMatrixView::from_slice(from.matrix(y), count, len);
            DMatrixViewMut::from_slice(row, count, width).gemm(1.0, &from, &across, 0.0);
        });
        halfway
    }

    /// Its second half.
    pub fn add_down(&self, halfway: &Matrices, to: &mut [f32]) {
        let ([height, width, count], down) = (halfway.shape(), self.down.transpose().cast::<f32>());
        let halfway = DMatrixView::from_slice(halfway.values(), width * count, height);
        DMatrixViewMut::from_slice(to, width * count, down.ncols()).gemm(1.0, &halfway, &down, 1.0);
    }
}

/// Consecutive rows of a table, as a matrix.
#[derive(Clone, Copy)]
pub(super) struct Plane {
    pub start: usize,
    pub width: usize,
    pub height: usize,
}

impl Plane {
    pub fn of(shape: Shape) -> Self {
        Self { start: 0, width: shape.row_len(), height: shape.height }
    }

    pub fn len(self) -> usize {
        self.width * self.height
    }

    /// A site for each of its rows.
    fn by_rows(self) -> Windows {
        Windows {
            start: self.start,
            sites: vec![[self.height, self.width]],
            rows: vec![[self.width, 1]],
        }
    }

    /// A site for each of its columns.
    fn by_columns(self) -> Windows {
        let Windows { start, sites, rows } = self.by_rows();
        Windows { start, sites: rows, rows: sites }
    }

    /// Columns and rows of patches, of a width and height, that lie so far apart across and down.
    pub fn patches(self, count: [usize; 2], size: [usize; 2], step: [usize; 2]) -> Windows {
        Windows {
            start: self.start,
            sites: vec![[count[1], step[1] * self.width], [count[0], step[0]]],
            rows: vec![[size[1], self.width], [size[0], 1]],
        }
    }
}

/// Whether a step sets its results or adds them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Set,
    Add,
}

pub(super) struct Builder {
    stages: Vec<Stage>,
    rows: usize,
    /// Room for what lies between the two halves of a separable map.
    halfway: Plane,
}

impl Builder {
    /// Also gives the input, less `mean`.
    pub fn read(mean: &Tensor) -> (Self, Plane) {
        let read = Rows { start: 0, mean: mean.clone() };
        let input = Plane::of(read.picture());
        let (stages, halfway) = (vec![Stage::Read(read)], Plane { height: 0, ..input });
        (Self { stages, rows: input.len(), halfway }, input)
    }

    /// Refuses pictures for which a method would need more than about so many rows.
    pub fn check(rows: usize, shapes: [Shape; 2]) -> Result<()> {
        let longest = shapes.map(|shape| shape.row_len().max(shape.height));
        ensure!(
            rows <= MAX_ROWS && longest.iter().all(|&len| len <= MAX_WINDOW / 4),
            "pairs of {} and {} are too large for this method: use smaller ones, or --method network",
            shapes[0],
            shapes[1]
        );
        Ok(())
    }

    pub fn plane(&mut self, width: usize, height: usize) -> Plane {
        self.rows += width * height;
        Plane { start: self.rows - width * height, width, height }
    }

    /// Room that is taken again by the next call.
    pub fn halfway(&mut self, width: usize, height: usize) -> Plane {
        if self.halfway.len() < width * height {
            self.halfway = self.plane(width, height);
        }
        Plane { width, height, ..self.halfway }
    }

    pub fn product(&mut self, from: Windows, weights: Matrices, to: Windows, mode: Mode) {
        self.stages.push(Stage::Product(Product {
            from,
            weights: weights.into(),
            to,
            add: mode == Mode::Add,
        }));
    }

    pub fn search(&mut self, search: Search) {
        self.stages.push(Stage::Search(Box::new(search)));
    }

    pub fn separable(&mut self, from: Plane, map: &Separable, to: Plane, mode: Mode) {
        let halfway = self.halfway(to.width, from.height);
        let [across, down] =
            [&map.across, &map.down].map(|own| from_transposed(&[own.transpose()]));
        self.product(from.by_rows(), across, halfway.by_rows(), Mode::Set);
        self.product(halfway.by_columns(), down, to.by_columns(), mode);
    }

    /// `to = weight(row, column) * from`, in as many steps as the width of a window asks for.
    pub fn dense(&mut self, from: Plane, weight: impl Fn(usize, usize) -> f32 + Sync, to: Plane) {
        let whole = |start, len| Windows { start, sites: Vec::new(), rows: vec![[len, 1]] };
        for first in (0..from.len()).step_by(MAX_WINDOW) {
            let len = MAX_WINDOW.min(from.len() - first);
            let mut weights = Matrices::zeros([1, to.len(), len]);
            weights.values_mut().par_chunks_mut(len).enumerate().for_each(|(row, values)| {
                (first..).zip(values).for_each(|(column, value)| *value = weight(row, column));
            });
            let mode = if first == 0 { Mode::Set } else { Mode::Add };
            self.product(whole(from.start + first, len), weights, whole(to.start, to.len()), mode);
        }
    }

    /// Multiplies each value by its own gain.
    pub fn scale(&mut self, from: Plane, gains: Vec<f32>, to: Plane) {
        let [from, to] =
            [from, to].map(|plane| plane.patches([plane.width, plane.height], [1; 2], [1; 2]));
        self.product(from, Matrices::new([gains.len(), 1, 1], gains), to, Mode::Set);
    }

    /// The output is `result` plus `mean`.
    pub fn write(mut self, result: Plane, mean: &Tensor) -> Vec<Stage> {
        self.stages.push(Stage::Write(Rows { start: result.start, mean: mean.clone() }));
        self.stages
    }
}
