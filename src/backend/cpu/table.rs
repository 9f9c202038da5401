//! Inference on a table. One thread takes a block of pictures through all the steps.

use std::sync::{Mutex, OnceLock};

use pulp::{Arch, Simd};
use rayon::prelude::*;

use super::narrow::{self, Weights};
use super::search::Searcher;
use super::simd::{LANES, Lanes, product, vectorised};
use super::transpose::{Row, Square, as_rows, centre};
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
    /// Whether only plain products touch the output's rows. They then round their results at once,
    /// and keep them there as levels, in a quarter of the cache.
    rounds_early: bool,
    /// The last step in integers, if it is one dense product that makes the whole output.
    narrow: Option<OnceLock<Weights>>,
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
        let steps: Vec<_> = table
            .steps
            .iter()
            .map(|step| (kernel(step), step.windows().map(Places::new)))
            .collect();
        let output = table.write.start..table.write.start + table.write.mean.values().len();
        let touches = |places: &Places| {
            (0..places.origins.len()).any(|site| places.of(site).any(|row| output.contains(&row)))
        };
        let is_plain = |(kernel, [from, to]): &(Kernel, [Places; 2])| {
            !touches(from) && (matches!(kernel, Kernel::Product { add: false, .. }) || !touches(to))
        };
        let rounds_early =
            output.start >= table.read.mean.values().len() && steps.iter().all(is_plain);
        let is_dense = |(_, [_, to]): &(Kernel, [Places; 2])| {
            to.origins.len() == 1 && to.of(0).eq(output.clone())
        };
        Self {
            rounds_early,
            narrow: (rounds_early && steps.last().is_some_and(is_dense)).then(OnceLock::new),
            read: table.read.clone(),
            steps,
            write: table.write.clone(),
            rows: table.rows(),
            spare: Mutex::default(),
        }
    }

    pub(super) fn run<T: Level>(&self, arch: Arch, input: &[T], output: &mut [T]) {
        let [from, to] = [&self.read, &self.write].map(|rows| rows.mean.values().len());
        let narrow = self.narrow.as_ref().filter(|_| narrow::suits::<T>(arch));
        let (steps, last) = self.steps.split_at(self.steps.len() - usize::from(narrow.is_some()));
        let blocks = input.par_chunks(LANES * from).zip(output.par_chunks_mut(LANES * to));
        blocks.for_each_init(Square::new, |square, (input, output)| {
            let mut scratch = lock(&self.spare).pop().unwrap_or_default();
            let table = room(&mut scratch, self.rows);
            vectorised!(arch, |_simd| self.load(input, square, table));
            self.take::<T>(arch, steps, table);
            let units = match (narrow, last) {
                (Some(weights), [(Kernel::Product { panels, .. }, [from, _])]) => {
                    let weights = weights.get_or_init(|| narrowed(panels, from.offsets.len()));
                    Some((self.finish_narrowly::<T>(arch, weights, from, table), weights.noise))
                }
                _ => None,
            };
            let mut store = |table: &mut [Lanes], output: &mut [T]| {
                vectorised!(arch, |_simd| self.store(table, square, output));
            };
            store(table, output);
            if let Some((units, noise)) = units {
                narrow::mend((&units, noise), output, to, |output| {
                    self.take::<T>(arch, last, table);
                    store(table, output);
                });
            }
            lock(&self.spare).push(scratch);
        });
    }

    fn take<T: Level>(&self, arch: Arch, steps: &[(Kernel, [Places; 2])], table: &mut [Lanes]) {
        for (kernel, places) in steps {
            match kernel {
                Kernel::Product { panels, share, add } => vectorised!(arch, |simd| {
                    self.multiply::<_, T>(simd, panels, (*share, *add), places, table);
                }),
                Kernel::Search(searcher) => {
                    vectorised!(arch, |simd| searcher.run(simd, places, table));
                }
            }
        }
    }

    /// Takes the last step in integers, and gives the lanes' units.
    fn finish_narrowly<T: Level>(
        &self,
        arch: Arch,
        weights: &Weights,
        from: &Places,
        table: &mut [Lanes],
    ) -> Lanes {
        let mut code: Vec<_> = from.of(0).map(|row| table[row]).collect();
        code.resize(code.len().next_multiple_of(2), Lanes::ZERO);
        let (pitch, mut tile) = (code.len(), [Lanes::ZERO; ROWS]);
        let levels = as_rows::<T>(&mut table[self.write.start..]).chunks_mut(ROWS);
        let quads = levels.zip(self.write.mean.values().chunks(ROWS));
        vectorised!(arch, |simd| {
            let units = narrow::pack::<_, LANES>(simd, &mut code, pitch);
            let code: Vec<_> = code.iter().step_by(2).copied().collect();
            for (panel, (levels, means)) in weights.columns.chunks_exact(2 + pitch / 2).zip(quads) {
                narrow::product::<_, LANES>(simd, panel, (code.iter(), &units), &mut tile);
                for ((levels, &mean), results) in levels.iter_mut().zip(means).zip(&tile) {
                    *levels = rounded(results, mean);
                }
            }
            units
        })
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
    fn store<T: Level>(&self, table: &mut [Lanes], square: &mut Square<T>, output: &mut [T]) {
        let (means, table) = (self.write.mean.values(), &mut table[self.write.start..]);
        if self.rounds_early {
            return square.scatter(&as_rows(table)[..means.len()], 0, means.len(), output);
        }
        let mut rows: [Row<T>; LANES] = [[T::zeroed(); LANES]; LANES];
        for (first, own) in (0..).step_by(LANES).zip(means.chunks(LANES)) {
            for ((levels, mean), lanes) in rows.iter_mut().zip(own).zip(&table[first..]) {
                *levels = rounded(lanes, *mean);
            }
            square.scatter(&rows[..own.len()], first, means.len(), output);
        }
    }

    #[inline(always)]
    fn multiply<S: Simd, T: Level>(
        &self,
        simd: S,
        panels: &Panels,
        (share, add): (usize, bool),
        [from, to]: &[Places; 2],
        table: &mut [Lanes],
    ) {
        let (mut tile, start) = ([Lanes::ZERO; ROWS], self.write.start);
        let means = if self.rounds_early { self.write.mean.values() } else { &[] };
        for (site, &origin) in to.origins.iter().enumerate() {
            for (panel, offsets) in panels.of(site / share).zip(to.offsets.chunks(ROWS)) {
                product(simd, panel, from.of(site).map(|row| &table[row]), &mut tile);
                for (offset, results) in offsets.iter().zip(&tile) {
                    let row = origin + offset;
                    if let Some(&mean) = means.get(row.wrapping_sub(start)) {
                        as_rows::<T>(&mut table[start..])[row - start] = rounded(results, mean);
                    } else if add {
                        for (sum, result) in table[row].iter_mut().zip(results.iter()) {
                            *sum += result;
                        }
                    } else {
                        table[row] = *results;
                    }
                }
            }
        }
    }
}

fn narrowed(panels: &Panels, depth: usize) -> Weights {
    let mut weights = Weights::default();
    panels.of(0).for_each(|panel| weights.push(panel, depth));
    weights
}

#[inline(always)]
fn rounded<T: Level>(values: &Lanes, mean: f32) -> Row<T> {
    let mut levels = [T::zeroed(); LANES];
    for (level, value) in levels.iter_mut().zip(values.iter()) {
        *level = T::nearest((value + mean) * T::WHITE);
    }
    levels
}
