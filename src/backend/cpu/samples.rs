//! Training samples in blocks, and their projection.

use std::ops::Range;
use std::sync::Arc;

use pulp::{Arch, Simd};
use rayon::prelude::*;

use super::simd::{LANES, Lanes, Tile, product, vectorised};
use super::transpose::{Row, Square, centre};
use crate::backend::panels::{Panels, ROWS};
use crate::backend::steps::Places;
use crate::picture::Stack;
use crate::stage::{Grid, Matrices, Windows};

/// For each patch, `count` vectors of `width` values. Lanes and rows past those read as zero.
pub struct Samples {
    pub(super) patches: usize,
    pub(super) width: usize,
    pub(super) count: usize,
    store: Arc<Store>,
    /// Each patch's rows of the store. Tiles that are read as they lie need none.
    places: Option<Places>,
}

enum Store {
    /// The pictures stay bytes, by block and level, and patches share them.
    Bytes { blocks: Vec<Vec<Row<u8>>>, mean: Vec<f32> },
    /// By patch, block and group of rows. A patch has `width` rows.
    Tiles { tiles: Vec<Vec<Tile>>, width: usize },
}

/// Some groups of rows of some blocks.
#[derive(Clone, Copy)]
pub(super) struct Slab<'a> {
    pub tiles: &'a [Tile],
    /// Tiles from one block to the next.
    pub pitch: usize,
}

impl<'a> Slab<'a> {
    /// One group of rows in each block.
    #[inline(always)]
    pub fn group(self, group: usize) -> impl Iterator<Item = &'a Tile> + Clone {
        self.tiles[group..].iter().step_by(self.pitch)
    }

    /// All rows of one block.
    #[inline(always)]
    pub fn block(self, block: usize) -> &'a [Lanes] {
        self.tiles[block * self.pitch..][..self.pitch].as_flattened()
    }
}

impl Samples {
    pub(super) fn windows(arch: Arch, pictures: &Stack, mean: &Matrices, grid: &Grid) -> Self {
        let len = grid.picture.len();
        let blocks =
            pictures.levels().par_chunks(LANES * len).map_init(Square::new, |square, pictures| {
                let mut rows = bytemuck::zeroed_vec(len);
                vectorised!(arch, |_simd| square.gather(pictures, 0, len, &mut rows));
                rows
            });
        let store = Store::Bytes { blocks: blocks.collect(), mean: mean.values().to_vec() }.into();
        let places = Some(Places { origins: grid.origins(), offsets: grid.offsets() });
        Self {
            patches: grid.patches(),
            width: grid.window(),
            count: pictures.count(),
            store,
            places,
        }
    }

    fn tiled(tiles: Vec<Vec<Tile>>, width: usize, count: usize) -> Self {
        Self {
            patches: tiles.len(),
            width,
            count,
            store: Store::Tiles { tiles, width }.into(),
            places: None,
        }
    }

    pub(super) fn view(&self, windows: &Windows) -> Self {
        let (store, places) = (self.store.clone(), Some(Places::new(windows)));
        Self { patches: windows.count(), width: windows.window(), count: self.count, store, places }
    }

    pub(super) fn columns(matrices: &Matrices) -> Self {
        let [patches, width, count] = matrices.shape();
        let groups = width.div_ceil(ROWS);
        let tiles = (0..patches).into_par_iter().map(|patch| {
            let mut tiles: Vec<Tile> = bytemuck::zeroed_vec(count.div_ceil(LANES) * groups);
            for row in 0..width {
                for (block, values) in matrices.row(patch, row).chunks(LANES).enumerate() {
                    tiles[block * groups + row / ROWS][row % ROWS][..values.len()]
                        .copy_from_slice(values);
                }
            }
            tiles
        });
        Self::tiled(tiles.collect(), width, count)
    }

    pub(super) fn project(&self, arch: Arch, basis: &Matrices) -> Self {
        let (panels, width) = (Panels::linear(basis), basis.shape()[1]);
        let tiles = (0..self.patches).into_par_iter().map_init(Vec::new, |scratch, patch| {
            let mut tiles = bytemuck::zeroed_vec(self.blocks() * width.div_ceil(ROWS));
            vectorised!(arch, |simd| self.project_patch(simd, patch, &panels, scratch, &mut tiles));
            tiles
        });
        Self::tiled(tiles.collect(), width, self.count)
    }

    #[inline(always)]
    fn project_patch<S: Simd>(
        &self,
        simd: S,
        patch: usize,
        panels: &Panels,
        scratch: &mut Vec<Tile>,
        tiles: &mut [Tile],
    ) {
        let groups = tiles.len() / self.blocks();
        for (block, tiles) in tiles.chunks_exact_mut(groups).enumerate() {
            let rows = self.slab(patch, block..block + 1, 0..self.groups(), scratch).block(0);
            for (panel, tile) in panels.of(patch).zip(tiles) {
                product(simd, panel, rows.iter(), tile);
            }
        }
    }

    pub(super) fn blocks(&self) -> usize {
        self.count.div_ceil(LANES)
    }

    pub(super) fn groups(&self) -> usize {
        self.width.div_ceil(ROWS)
    }

    /// The number of samples in a block.
    #[inline(always)]
    pub(super) fn filled(&self, block: usize) -> usize {
        (self.count - block * LANES).min(LANES)
    }

    /// Borrows stored tiles, or gathers rows into `scratch`.
    #[inline(always)]
    pub(super) fn slab<'a>(
        &'a self,
        patch: usize,
        blocks: Range<usize>,
        groups: Range<usize>,
        scratch: &'a mut Vec<Tile>,
    ) -> Slab<'a> {
        let (origin, offsets) = match (&*self.store, &self.places) {
            (Store::Tiles { tiles, .. }, None) => {
                let pitch = self.groups();
                let range = blocks.start * pitch + groups.start..blocks.end * pitch;
                return Slab { tiles: &tiles[patch][range], pitch };
            }
            (_, Some(places)) => (places.origins[patch], &places.offsets),
            (Store::Bytes { .. }, None) => unreachable!("bytes are stored with their places"),
        };
        let offsets = &offsets[groups.start * ROWS..self.width.min(groups.end * ROWS)];
        scratch.resize(blocks.len() * groups.len(), [Lanes::ZERO; ROWS]);
        for (block, tiles) in blocks.zip(scratch.chunks_exact_mut(groups.len())) {
            let (rows, padding) = tiles.as_flattened_mut().split_at_mut(offsets.len());
            for (row, offset) in rows.iter_mut().zip(offsets) {
                let index = origin + offset;
                match &*self.store {
                    Store::Bytes { blocks, mean } => {
                        centre(&blocks[block][index], mean[index], row)
                    }
                    Store::Tiles { tiles, width } => {
                        let first = block * width.next_multiple_of(ROWS);
                        *row = tiles[index / width].as_flattened()[first + index % width];
                    }
                }
                if self.filled(block) < LANES {
                    row[self.filled(block)..].fill(0.0);
                }
            }
            padding.fill(Lanes::ZERO);
        }
        Slab { tiles: scratch, pitch: groups.len() }
    }
}
