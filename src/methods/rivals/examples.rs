//! Training pictures that a model keeps and searches.

use crate::error::{Result, ensure};
use crate::stage::{Examples, MAX_EXAMPLES, Matrices, Search, Windows};

/// The softnesses that are tried, and the one for pairs that are too few to try any on.
const SOFTNESS: [f64; 6] = [1.0, 0.3, 0.1, 0.03, 0.01, 0.003];
pub(super) const USUAL_SOFTNESS: f64 = 0.1;

/// Refuses what no search takes.
pub(super) fn check(count: usize, softness: Option<f64>) -> Result<()> {
    ensure!(
        count <= MAX_EXAMPLES,
        "this method keeps every pair, and takes at most {MAX_EXAMPLES}, not {count}"
    );
    let softness = softness.unwrap_or(USUAL_SOFTNESS);
    ensure!(
        (0.001..=100.0).contains(&softness),
        "softness must be from 0.001 to 100, not {softness}"
    );
    Ok(())
}

/// The softness that was given, or else those to try.
pub(super) fn candidates(given: Option<f64>) -> Vec<f64> {
    given.map_or(SOFTNESS.to_vec(), |softness| vec![softness])
}

/// The keys and values of all sites.
pub(super) struct Library {
    keys: Examples,
    values: Examples,
    count: usize,
    /// The mean squared length of a key.
    scale: f64,
}

impl Library {
    /// Each side is `[.., .., examples]`, with its sites' windows.
    pub fn new(keys: (Matrices, Windows), values: (Matrices, Windows)) -> Self {
        let (count, all) = (keys.0.shape()[2], keys.0.values());
        let row =
            |keys: &[f32]| f64::from(nalgebra::DVectorView::from_slice(keys, count).norm_squared());
        let squares: f64 = all.chunks_exact(count).map(row).sum();
        let scale = (squares / all.len() as f64).max(1e-9) * keys.1.window() as f64;
        let [keys, values] = [keys, values].map(|(rows, windows)| {
            let shape = [rows.values().len() / count, count.div_ceil(4), 4];
            if count.is_multiple_of(4) {
                return Examples { table: rows.reshaped(shape).into(), windows };
            }
            let mut table = Matrices::zeros(shape);
            for (to, from) in table
                .values_mut()
                .chunks_exact_mut(4 * shape[1])
                .zip(rows.values().chunks_exact(count))
            {
                to[..count].copy_from_slice(from);
            }
            Examples { table: table.into(), windows }
        });
        Self { keys, values, count, scale }
    }

    /// Looks for what lies in the table from row `start` on, as the keys lie in theirs. An example
    /// loses a factor of e for each `softness` of a key's usual squared length that it is off by.
    pub fn search(&self, start: usize, softness: f64, to: Windows) -> Search {
        Search {
            from: Windows { start, ..self.keys.windows.clone() },
            count: self.count,
            keys: self.keys.clone(),
            values: self.values.clone(),
            sharpness: (softness * self.scale).recip() as f32,
            to,
        }
    }
}
