//! The stages of a model that works on a table: a column of numbers for each picture, whose first
//! rows are the picture's own levels. Each step gathers windows of rows and writes others.

use serde::{Deserialize, Serialize};

use super::pipeline::check_tensor;
use super::{MAX_WINDOW, Tensor};
use crate::error::{Result, ensure};
use crate::picture::Shape;

/// The most rows of a table. The CPU keeps 256 bytes of each for each thread.
pub const MAX_ROWS: usize = 2_000_000;

/// The most examples of a search. It keeps a shader's loops short.
pub const MAX_EXAMPLES: usize = 8192;

/// The most rows in a search's key or value.
pub const MAX_KEY: usize = 128;

/// The most rows that the steps read and write in all, which bounds the time to check them.
const MAX_VISITS: usize = 1 << 28;

/// A window of rows for each of several sites. An axis is `[count, step]`, and the last one runs
/// fastest. A row is `start` plus a number of steps along each axis of both lists.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Windows {
    /// The first row of the first site.
    pub start: usize,
    /// From site to site.
    pub sites: Vec<[usize; 2]>,
    /// From row to row of one window.
    pub rows: Vec<[usize; 2]>,
}

/// A picture as consecutive rows of the table, less its mean.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rows<T = Tensor> {
    /// The row of its first level.
    pub start: usize,
    /// `[height, width, channels]`.
    pub mean: T,
}

/// At each site, `to = weights * from`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Product<T = Tensor> {
    /// What is read.
    pub from: Windows,
    /// `[matrices, rows of to, rows of from]`. Each serves an equal run of sites.
    pub weights: T,
    /// What is written.
    pub to: Windows,
    /// Whether the results are added to what `to` holds.
    pub add: bool,
}

/// Rows of stored examples.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Examples<T = Tensor> {
    /// `[rows, examples / 4, 4]`, filled up with zeros.
    pub table: T,
    /// Each site's part of it.
    pub windows: Windows,
}

/// At each site, `to` is the mean of the examples' values, weighted by
/// `exp(-sharpness * |from - key|^2)`. A high sharpness finds the nearest example.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Search<T = Tensor> {
    /// What is looked for.
    pub from: Windows,
    /// The number of examples.
    pub count: usize,
    /// What it is compared with.
    pub keys: Examples<T>,
    /// What each example offers.
    pub values: Examples<T>,
    /// The inverse of a squared distance.
    pub sharpness: f32,
    /// What is written.
    pub to: Windows,
}

/// From rows to other rows.
#[derive(Clone, Debug)]
pub enum Step {
    /// A linear map.
    Product(Product),
    /// A look among examples.
    Search(Box<Search>),
}

/// Read, steps, write.
#[derive(Clone, Debug)]
pub struct Table {
    /// The input. It starts at row zero.
    pub read: Rows,
    /// In order.
    pub steps: Vec<Step>,
    /// The output.
    pub write: Rows,
}

fn count(axes: &[[usize; 2]]) -> usize {
    axes.iter().fold(1, |all, [count, _]| all.saturating_mul(*count))
}

fn places(start: usize, axes: &[[usize; 2]]) -> Vec<usize> {
    axes.iter().fold(vec![start], |places, &[count, step]| {
        places.iter().flat_map(|place| (0..count).map(move |index| place + index * step)).collect()
    })
}

impl Windows {
    /// The number of sites.
    pub fn count(&self) -> usize {
        count(&self.sites)
    }

    /// The rows in one window.
    pub fn window(&self) -> usize {
        count(&self.rows)
    }

    /// Row `i` of site `s` is `origins()[s] + offsets()[i]`.
    pub fn origins(&self) -> Vec<usize> {
        places(self.start, &self.sites)
    }

    /// See [`Self::origins`].
    pub fn offsets(&self) -> Vec<usize> {
        places(0, &self.rows)
    }

    /// One past the last row.
    fn end(&self) -> usize {
        let reach = |[count, step]: &[usize; 2]| count.saturating_sub(1).saturating_mul(*step);
        let axes = self.sites.iter().chain(&self.rows);
        axes.map(reach).fold(self.start, usize::saturating_add).saturating_add(1)
    }

    fn check(&self, sites: usize, widest: usize, rows: usize) -> Result<()> {
        ensure!(
            self.sites.len().max(self.rows.len()) <= 4
                && self.count() == sites
                && (1..=MAX_ROWS).contains(&sites)
                && (1..=widest).contains(&self.window())
                && self.end() <= rows,
            "{} windows of {} rows do not fit a step of {sites} sites, a width of {widest} and {rows} rows",
            self.count(),
            self.window()
        );
        Ok(())
    }

    /// Whether `holds` for every row of every site.
    fn all(&self, mut holds: impl FnMut(usize) -> bool) -> bool {
        let offsets = self.offsets();
        self.origins().iter().all(|origin| offsets.iter().all(|offset| holds(origin + offset)))
    }
}

impl Rows {
    /// The picture's shape.
    pub fn picture(&self) -> Shape {
        let [height, width, channels] = self.mean.shape();
        Shape { width, height, channels }
    }

    fn windows(&self) -> Windows {
        Windows { start: self.start, sites: Vec::new(), rows: vec![[self.picture().len(), 1]] }
    }

    fn check(&self) -> Result<()> {
        self.picture().check()?;
        ensure!(!self.picture().has_alpha(), "a table's pictures are grey or RGB");
        self.windows().check(1, MAX_ROWS, MAX_ROWS)?;
        check_tensor("mean", &self.mean, self.mean.shape())
    }
}

impl Step {
    /// What it reads and what it writes.
    pub fn windows(&self) -> [&Windows; 2] {
        match self {
            Self::Product(product) => [&product.from, &product.to],
            Self::Search(search) => [&search.from, &search.to],
        }
    }

    /// For one picture.
    pub fn multiply_adds(&self) -> usize {
        let [from, to] = self.windows();
        from.count()
            * match self {
                Self::Product(_) => from.window() * to.window(),
                Self::Search(search) => search.count * (from.window() + to.window()),
            }
    }

    fn check(&self) -> Result<()> {
        let ([from, to], sites) = (self.windows(), self.windows()[0].count());
        from.check(sites, MAX_WINDOW, MAX_ROWS)?;
        to.check(sites, MAX_ROWS, MAX_ROWS)?;
        match self {
            Self::Product(Product { weights, .. }) => {
                let matrices = weights.shape()[0];
                ensure!(
                    sites.is_multiple_of(matrices),
                    "{sites} sites cannot share {matrices} matrices"
                );
                check_tensor("weights", weights, [matrices, to.window(), from.window()])
            }
            Self::Search(search) => {
                let Search { count, keys, values, sharpness, .. } = &**search;
                ensure!(
                    (1..=MAX_EXAMPLES).contains(count) && (1e-12..=1e12).contains(sharpness),
                    "a search has 1 to {MAX_EXAMPLES} examples and a sharpness from 1e-12 to 1e12"
                );
                for (Examples { table, windows }, like) in [(keys, from), (values, to)] {
                    let rows = table.shape()[0];
                    windows.check(sites, MAX_KEY, rows)?;
                    ensure!(windows.window() == like.window(), "a search's windows differ in size");
                    check_tensor("examples", table, [rows, count.div_ceil(4), 4])?;
                }
                ensure!(sites * count <= MAX_VISITS, "a search of {sites} sites is too large");
                Ok(())
            }
        }
    }
}

impl Table {
    /// The input and output shapes.
    pub fn shapes(&self) -> [Shape; 2] {
        [self.read.picture(), self.write.picture()]
    }

    /// The rows in all.
    pub fn rows(&self) -> usize {
        let written = self.steps.iter().map(|step| step.windows()[1].end());
        written.fold(self.read.picture().len(), usize::max)
    }

    /// Also checks that each row is written before it is read, and that no step reads what it
    /// writes or writes a row twice. So sites may run in any order, on a table full of leftovers.
    pub(super) fn check(&self) -> Result<()> {
        self.read.check()?;
        self.write.check()?;
        self.steps.iter().try_for_each(Step::check)?;
        let windows = self.steps.iter().flat_map(Step::windows);
        ensure!(
            windows.map(|own| own.count() * own.window()).sum::<usize>() <= MAX_VISITS,
            "the steps visit more than {MAX_VISITS} rows"
        );

        // The last step that wrote each row. Reading is step one.
        let mut writers = vec![0_u32; self.rows()];
        writers[..self.read.picture().len()].fill(1);
        let is_ready = |writers: &[u32], windows: &Windows, step: u32| {
            windows.all(|row| writers.get(row).is_some_and(|writer| (1..step).contains(writer)))
        };
        let is_sound = (2..).zip(&self.steps).all(|(number, step)| {
            let ([from, to], adds) =
                (step.windows(), matches!(step, Step::Product(own) if own.add));
            (!adds || is_ready(&writers, to, number))
                && to.all(|row| std::mem::replace(&mut writers[row], number) != number)
                && is_ready(&writers, from, number)
        });
        ensure!(
            is_sound && self.read.start == 0 && is_ready(&writers, &self.write.windows(), u32::MAX),
            "the steps read rows that are not ready, or write one twice at once"
        );
        Ok(())
    }
}
