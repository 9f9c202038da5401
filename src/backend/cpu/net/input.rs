//! A picture as a network reads it: each pixel's window and how far that is from flat, or its cells.

use super::field::{Pixels, Tiling};
use crate::backend::layers::{Cell, GROUP};
use crate::picture::{Level, Shape};
use crate::stage::{ACTIVITY, GAIN, WINDOW};

const MARGIN: usize = WINDOW / 2;

#[derive(Default)]
pub(super) struct Input {
    /// The rows of a cell and the levels in each, unless places read windows.
    cell: Option<[usize; 2]>,
    pitch: usize,
    /// With the edge repeated into a margin.
    levels: Vec<f32>,
    /// The share of detail at `y * pitch + x`.
    shares: Vec<f32>,
}

impl Input {
    #[inline(always)]
    pub fn load<T: Level>(&mut self, cell: Cell, shape: Shape, picture: &[T]) {
        self.cell = cell.input.map(|channels| [cell.side, cell.side * channels]);
        match self.cell {
            Some(cell) => self.load_cells(cell, shape, picture),
            None => self.load_windows(shape, picture),
        }
    }

    #[inline(always)]
    fn load_cells<T: Level>(&mut self, [rows, len]: [usize; 2], shape: Shape, picture: &[T]) {
        self.pitch = shape.row_len().next_multiple_of(len);
        self.levels.resize(self.pitch * shape.height.next_multiple_of(rows), 0.0);
        for (y, row) in self.levels.chunks_exact_mut(self.pitch).enumerate() {
            scale(&picture[y.min(shape.height - 1) * shape.row_len()..][..shape.row_len()], row);
            for level in shape.row_len()..self.pitch {
                row[level] = row[level - shape.channels];
            }
        }
    }

    #[inline(always)]
    fn load_windows<T: Level>(&mut self, Shape { width, height, .. }: Shape, picture: &[T]) {
        self.pitch = width + 2 * MARGIN;
        self.levels.resize(self.pitch * (height + 2 * MARGIN), 0.0);
        for (y, row) in self.levels.chunks_exact_mut(self.pitch).enumerate() {
            let levels = &picture[y.saturating_sub(MARGIN).min(height - 1) * width..][..width];
            scale(levels, &mut row[MARGIN..]);
            for x in 0..MARGIN {
                (row[x], row[MARGIN + width + x]) = (row[MARGIN], row[MARGIN + width - 1]);
            }
        }

        self.shares.clear();
        self.shares.resize(self.pitch * (height - 1) + width, 0.0);
        let centres = &self.levels[MARGIN * (self.pitch + 1)..];
        for place in 0..WINDOW * WINDOW {
            let others = &self.levels[place / WINDOW * self.pitch + place % WINDOW..];
            for ((share, centre), other) in self.shares.iter_mut().zip(centres).zip(others) {
                let own = ACTIVITY * (other - centre).abs();
                *share = if own > *share { own } else { *share };
            }
        }
    }

    /// See [`crate::stage::Enlarge`].
    #[inline(always)]
    pub fn share(&self, x: usize, y: usize) -> f32 {
        if self.cell.is_some() { 1.0 } else { self.shares[y * self.pitch + x].min(1.0) }
    }

    /// Writes the windows of a block's part of the picture.
    pub fn windows(&self, tiling: Tiling, block: usize, to: &mut [Pixels]) {
        if let Some([rows, len]) = self.cell {
            return tiling.for_pixels(block, |site, pixel, x, y| {
                for row in 0..rows {
                    let levels = &self.levels[(y * rows + row) * self.pitch + x * len..][..len];
                    for (channel, &level) in (row * len..).zip(levels) {
                        to[channel / GROUP][pixel][site].0[channel % GROUP] = level;
                    }
                }
            });
        }
        tiling.for_pixels(
            block,
            #[inline(always)]
            |site, pixel, x, y| {
                for row in 0..WINDOW {
                    let levels = &self.levels[(y + row) * self.pitch + x..][..WINDOW];
                    // A row may end in the next group.
                    let (group, first) = (row * WINDOW / GROUP, row * WINDOW % GROUP);
                    let (own, rest) = levels.split_at(WINDOW.min(GROUP - first));
                    to[group][pixel][site].0[first..][..own.len()].copy_from_slice(own);
                    to[1][pixel][site].0[..rest.len()].copy_from_slice(rest);
                }
            },
        );
    }
}

/// Takes levels to the network's scale.
#[inline(always)]
fn scale<T: Level>(levels: &[T], values: &mut [f32]) {
    for (value, level) in values.iter_mut().zip(levels) {
        *value = level.value() * (GAIN / T::WHITE) - GAIN / 2.0;
    }
}
