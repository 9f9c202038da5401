//! A blend turned inside out: for each output level, the codes that it gathers and their weights.
//!
//! The Gaussian weights and the mean are folded into the basis, so a back end writes each level
//! once and never holds a rebuilt patch.

use std::ops::Range;

use rayon::prelude::*;

use super::panels::{Column, ROWS};
use crate::stage::{Blend, Subspace};

/// Output levels in a band. Within a band, quads are reordered to share codes.
pub(super) const BAND: usize = 1024;

/// Quads (runs of [`ROWS`] levels of the flat picture) that the same patches cover.
pub(super) struct Cell {
    pub patches: Vec<usize>,
    pub quads: Vec<usize>,
    /// A panel for each quad: the mean, then `d` columns for each patch.
    pub panels: Vec<Column>,
}

impl Cell {
    #[inline(always)]
    pub fn panels(&self) -> std::slice::ChunksExact<'_, Column> {
        self.panels.chunks_exact(self.panels.len() / self.quads.len())
    }
}

/// The cells of each band of the picture.
pub(super) fn bands(blend: &Blend) -> Vec<Vec<Cell>> {
    let cover = Cover { subspace: &blend.subspace, axes: [0, 1].map(|axis| shares(blend, axis)) };
    let quads = blend.subspace.grid.picture.len().div_ceil(ROWS);
    let firsts = (0..quads).into_par_iter().step_by(BAND / ROWS);
    firsts.map(|first| cover.cells(first..quads.min(first + BAND / ROWS))).collect()
}

/// One patch's part in a pixel, along one axis or both.
#[derive(Clone, Copy)]
struct Share {
    patch: usize,
    /// The pixel's place in the patch.
    place: usize,
    weight: f32,
}

/// For each pixel along an axis, the patches over it. The weights separate by axis.
fn shares(
    Blend { subspace: Subspace { grid, .. }, sigma }: &Blend,
    axis: usize,
) -> Vec<Vec<Share>> {
    let side = grid.patch[axis];
    let mut pixels = vec![Vec::new(); grid.picture.size()[axis]];
    for (patch, corner) in grid.corners(axis).into_iter().enumerate() {
        for place in 0..side {
            let distance = (place as f32 + 0.5) / side as f32 - 0.5;
            pixels[corner + place].push(Share {
                patch,
                place,
                weight: (-(distance / sigma).powi(2)).exp(),
            });
        }
    }
    for shares in &mut pixels {
        let total: f32 = shares.iter().map(|share| share.weight).sum();
        shares.iter_mut().for_each(|share| share.weight /= total);
    }
    pixels
}

struct Cover<'a> {
    subspace: &'a Subspace,
    axes: [Vec<Vec<Share>>; 2],
}

impl Cover<'_> {
    fn levels(&self, quad: usize) -> Range<usize> {
        quad * ROWS..((quad + 1) * ROWS).min(self.subspace.grid.picture.len())
    }

    /// The patches over one level of the picture.
    fn shares(&self, level: usize) -> impl Iterator<Item = Share> {
        let grid = self.subspace.grid;
        let (pixel, channel) = (level / grid.picture.channels, level % grid.picture.channels);
        let across = &self.axes[0][pixel % grid.picture.width];
        self.axes[1][pixel / grid.picture.width].iter().flat_map(move |y| {
            across.iter().map(move |x| Share {
                patch: y.patch * grid.count[0] + x.patch,
                place: (y.place * grid.patch[0] + x.place) * grid.picture.channels + channel,
                weight: y.weight * x.weight,
            })
        })
    }

    fn cells(&self, quads: Range<usize>) -> Vec<Cell> {
        let mut cells = std::collections::BTreeMap::<Vec<usize>, Vec<usize>>::new();
        for quad in quads {
            let shares = self.levels(quad).flat_map(|level| self.shares(level));
            let mut patches: Vec<usize> = shares.map(|share| share.patch).collect();
            patches.sort_unstable();
            patches.dedup();
            cells.entry(patches).or_default().push(quad);
        }
        cells
            .into_iter()
            .map(|(patches, quads)| Cell { panels: self.panels(&patches, &quads), patches, quads })
            .collect()
    }

    fn panels(&self, patches: &[usize], quads: &[usize]) -> Vec<Column> {
        let Subspace { mean, basis, .. } = self.subspace;
        let [_, dim, window] = basis.shape();
        let pitch = 1 + patches.len() * dim;
        let mut panels = vec![[0.0; ROWS]; quads.len() * pitch];
        for (panel, &quad) in panels.chunks_exact_mut(pitch).zip(quads) {
            for (row, level) in self.levels(quad).enumerate() {
                panel[0][row] = mean.values()[level];
                for share in self.shares(level) {
                    let slot = patches.partition_point(|&patch| patch < share.patch);
                    let weights = basis.matrix(share.patch)[share.place..].iter().step_by(window);
                    for (column, weight) in panel[1 + slot * dim..].iter_mut().zip(weights) {
                        column[row] = weight * share.weight;
                    }
                }
            }
        }
        panels
    }
}
