//! Inference on a table. One thread takes a block of pictures through all the steps.

use std::sync::Mutex;

use pulp::{Arch, Simd};
use rayon::prelude::*;

use super::search::Searcher;
use super::simd::{LANES, Lanes, product, vectorised};
use super::transpose::{Row, Square, centre};
use crate::backend::panels::{Panels, ROWS};
use crate::backend::steps::Places;
use crate::lock;
use crate::picture::Level;
use crate::scratch::room;
use crate::stage::{Rows, Step, Table};

pub struct TableProgram {
    read: Rows,
    /// With what each reads and writes.
    steps: Vec<(Kernel, [Places; 2])>,
    write: Rows,
    rows: usize,
    /// Tables that earlier blocks are done with.
    spare: Mutex<Vec<Vec<Lanes>>>,
}

enum Kernel {
    /// Each matrix serves `share` sites.
    Product {
        panels: Panels,
        share: usize,
        add: bool,
    },
    Search(Box<Searcher>),
}

impl TableProgram {
    pub(super) fn new(table: &Table) -> Self {
        let kernel = |step: &Step| match step {
            Step::Product(own) => Kernel::Product {
                panels: Panels::linear(&own.weights),
                share: own.from.count() / own.weights.shape()[0],
                add: own.add,
            },
            Step::Search(search) => Kernel::Search(Box::new(Searcher::new(search))),
        };
        Self {
            read: table.read.clone(),
            steps: table
                .steps
                .iter()
                .map(|step| (kernel(step), step.windows().map(Places::new)))
                .collect(),
            write: table.write.clone(),
            rows: table.rows(),
            spare: Mutex::default(),
        }
    }

    pub(super) fn run<T: Level>(&self, arch: Arch, input: &[T], output: &mut [T]) {
        let [from, to] = [&self.read, &self.write].map(|rows| rows.mean.values().len());
        let blocks = input.par_chunks(LANES * from).zip(output.par_chunks_mut(LANES * to));
        blocks.for_each_init(Square::new, |square, (input, output)| {
            let mut scratch = lock(&self.spare).pop().unwrap_or_default();
            let table = room(&mut scratch, self.rows);
            vectorised!(arch, |_simd| self.load(input, square, table));
            for (kernel, places) in &self.steps {
                match kernel {
                    Kernel::Product { panels, share, add } => {
                        vectorised!(arch, |simd| multiply(
                            simd,
                            panels,
                            (*share, *add),
                            places,
                            table
                        ))
                    }
                    Kernel::Search(searcher) => {
                        vectorised!(arch, |simd| searcher.run(simd, places, table))
                    }
                }
            }
            vectorised!(arch, |_simd| self.store(table, square, output));
            lock(&self.spare).push(scratch);
        });
    }

    #[inline(always)]
    fn load<T: Level>(&self, input: &[T], square: &mut Square<T>, table: &mut [Lanes]) {
        let (means, mut rows) = (self.read.mean.values(), [[T::zeroed(); LANES]; LANES]);
        for (first, own) in (0..).step_by(LANES).zip(means.chunks(LANES)) {
            square.gather(input, first, means.len(), &mut rows[..own.len()]);
            for ((levels, &mean), lanes) in rows.iter().zip(own).zip(&mut table[first..]) {
                centre(levels, mean, lanes);
            }
        }
    }

    #[inline(always)]
    fn store<T: Level>(&self, table: &[Lanes], square: &mut Square<T>, output: &mut [T]) {
        let (means, table) = (self.write.mean.values(), &table[self.write.start..]);
        let mut rows: [Row<T>; LANES] = [[T::zeroed(); LANES]; LANES];
        for (first, own) in (0..).step_by(LANES).zip(means.chunks(LANES)) {
            for ((levels, mean), lanes) in rows.iter_mut().zip(own).zip(&table[first..]) {
                for (level, value) in levels.iter_mut().zip(lanes.iter()) {
                    *level = T::nearest((value + mean) * T::WHITE);
                }
            }
            square.scatter(&rows[..own.len()], first, means.len(), output);
        }
    }
}

#[inline(always)]
fn multiply<S: Simd>(
    simd: S,
    panels: &Panels,
    (share, add): (usize, bool),
    [from, to]: &[Places; 2],
    table: &mut [Lanes],
) {
    let mut tile = [Lanes::ZERO; ROWS];
    for (site, &origin) in to.origins.iter().enumerate() {
        for (panel, offsets) in panels.of(site / share).zip(to.offsets.chunks(ROWS)) {
            product(simd, panel, from.of(site).map(|row| &table[row]), &mut tile);
            for (offset, results) in offsets.iter().zip(&tile) {
                let row = &mut table[origin + offset];
                if add {
                    for (sum, result) in row.iter_mut().zip(results.iter()) {
                        *sum += result;
                    }
                } else {
                    *row = *results;
                }
            }
        }
    }
}
