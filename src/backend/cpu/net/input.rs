//! A picture as a network reads it: each pixel's window, and how far that is from flat.

use super::field::{Pixels, Tiling};
use crate::backend::layers::GROUP;
use crate::picture::Level;
use crate::stage::{ACTIVITY, GAIN, WINDOW};

const MARGIN: usize = WINDOW / 2;

#[derive(Default)]
pub(super) struct Input {
    pitch: usize,
    /// With the edge repeated into a margin.
    levels: Vec<f32>,
    /// The share of detail at `y * pitch + x`.
    shares: Vec<f32>,
}

impl Input {
    #[inline(always)]
    pub fn load<T: Level>(&mut self, Tiling { width, height, .. }: Tiling, picture: &[T]) {
        self.pitch = width + 2 * MARGIN;
        self.levels.resize(self.pitch * (height + 2 * MARGIN), 0.0);
        for (y, row) in self.levels.chunks_exact_mut(self.pitch).enumerate() {
            let levels = &picture[y.saturating_sub(MARGIN).min(height - 1) * width..][..width];
            for (value, level) in row[MARGIN..].iter_mut().zip(levels) {
                *value = level.value() * (GAIN / T::WHITE) - GAIN / 2.0;
            }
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
        self.shares[y * self.pitch + x].min(1.0)
    }

    /// Writes the windows of a block's part of the picture.
    pub fn windows(&self, tiling: Tiling, block: usize, to: &mut [Pixels]) {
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
