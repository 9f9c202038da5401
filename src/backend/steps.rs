//! A table's steps as both back ends read them.

use rayon::prelude::*;

use super::panels::{Column, ROWS};
use crate::stage::{Examples, Search, Windows};

/// The score of the examples that fill up a search's last column. It is far below any real one.
const ABSENT: f32 = -1e30;

/// [`Windows`], spelled out.
pub(super) struct Places {
    pub origins: Vec<usize>,
    pub offsets: Vec<usize>,
}

impl Places {
    pub fn new(windows: &Windows) -> Self {
        Self { origins: windows.origins(), offsets: windows.offsets() }
    }

    /// The rows of one site.
    #[inline(always)]
    pub fn of(&self, site: usize) -> impl Iterator<Item = usize> + Clone {
        let origin = self.origins[site];
        self.offsets.iter().map(move |offset| origin + offset)
    }
}

/// One row of all examples.
#[inline(always)]
pub(super) fn examples_row(examples: &Examples, row: usize) -> &[Column] {
    examples.table.matrix(row).as_chunks().0
}

/// `-|key|^2 / 2` for each site and example. With `key * query` added, it ranks examples as their
/// distance does.
pub(super) fn key_biases(Search { keys, count, .. }: &Search) -> Vec<Column> {
    let (places, columns) = (Places::new(&keys.windows), count.div_ceil(ROWS));
    let mut biases = vec![[0.0; ROWS]; places.origins.len() * columns];
    biases.par_chunks_mut(columns).enumerate().for_each(|(site, biases)| {
        let biases = biases.as_flattened_mut();
        for row in places.of(site) {
            let keys = keys.table.matrix(row);
            biases.iter_mut().zip(keys).for_each(|(bias, key)| *bias -= 0.5 * key * key);
        }
        biases[*count..].fill(ABSENT);
    });
    biases
}
