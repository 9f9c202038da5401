//! Where the patches of a picture lie.

use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
use crate::picture::Shape;

/// The most levels in one patch. It keeps a shader's loops short.
pub const MAX_WINDOW: usize = 16_384;

/// The most patches along one side of a picture.
pub const MAX_GRID: usize = 255;

/// Patches of one size, spread evenly from edge to edge and numbered by rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grid {
    /// The picture that they cover.
    pub picture: Shape,
    /// Width and height of a patch.
    pub patch: [usize; 2],
    /// Columns and rows of patches.
    pub count: [usize; 2],
}

impl Grid {
    /// As many patches as overlap by half.
    pub fn half_overlapping(picture: Shape, patch: [usize; 2]) -> Self {
        let count = [0, 1].map(|axis| {
            let (side, patch) = (picture.size()[axis], patch[axis].clamp(1, picture.size()[axis]));
            let steps = ((4 * (side - patch) + patch - 1) / (2 * patch)).min(side - patch);
            (steps + 1).max(side.div_ceil(patch)).min(MAX_GRID)
        });
        Self { picture, patch, count }
    }

    /// The number of patches.
    pub fn patches(&self) -> usize {
        self.count[0] * self.count[1]
    }

    /// The number of levels in a patch.
    pub fn window(&self) -> usize {
        self.patch[0] * self.patch[1] * self.picture.channels
    }

    /// The patches' first pixels along an axis (0 is across), rounded half up.
    pub fn corners(&self, axis: usize) -> Vec<usize> {
        let room = self.picture.size()[axis] - self.patch[axis];
        let gaps = (self.count[axis] - 1).max(1);
        (0..self.count[axis]).map(|index| (2 * index * room + gaps) / (2 * gaps)).collect()
    }

    /// Level `i` of patch `p` is level `origins()[p] + offsets()[i]` of the picture.
    pub fn origins(&self) -> Vec<usize> {
        let (picture, across) = (self.picture, self.corners(0));
        let row = |y| across.iter().map(move |x| y * picture.row_len() + x * picture.channels);
        self.corners(1).into_iter().flat_map(row).collect()
    }

    /// See [`Self::origins`].
    pub fn offsets(&self) -> Vec<usize> {
        let (pitch, len) = (self.picture.row_len(), self.patch[0] * self.picture.channels);
        (0..self.patch[1]).flat_map(|y| y * pitch..y * pitch + len).collect()
    }

    /// Checks that the patches fit in the picture and cover it.
    pub fn check(&self) -> Result<()> {
        let Self { picture, patch: [width, height], count: [columns, rows] } = *self;
        picture.check()?;
        ensure!(
            !picture.has_alpha(),
            "patches are grey or RGB, but these have {} channels",
            picture.channels
        );
        ensure!(
            (1..=picture.width).contains(&width) && (1..=picture.height).contains(&height),
            "a patch of {width}x{height} does not fit pictures of {picture}"
        );
        ensure!(
            self.window() <= MAX_WINDOW,
            "a patch of {width}x{height} holds {} levels, past the limit of {MAX_WINDOW}",
            self.window()
        );
        ensure!(
            self.count.iter().all(|count| (1..=MAX_GRID).contains(count)),
            "a grid has 1 to {MAX_GRID} patches on a side, not {columns}x{rows}"
        );
        ensure!(
            columns * width >= picture.width && rows * height >= picture.height,
            "a grid of {columns}x{rows} patches of {width}x{height} leaves gaps in pictures of {picture}"
        );
        Ok(())
    }
}
