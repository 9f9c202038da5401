//! Pictures of one shape, one after another in memory.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Level;
use crate::error::{Result, ensure};

/// The most pixels that a picture may have, going in or coming out: 32,768 squared.
pub const MAX_PIXELS: usize = 1 << 30;

/// The most pixels along one side of a picture.
pub const MAX_SIDE: usize = 1 << 20;

/// The size of a picture. Its rows run from the top, and its channels are interleaved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    /// Pixels in a row.
    pub width: usize,
    /// Rows.
    pub height: usize,
    /// 1 for grey, 2 for grey and alpha, 3 for RGB, 4 for RGBA.
    pub channels: usize,
}

impl Shape {
    /// The shape of a grey picture.
    pub const fn grey(width: usize, height: usize) -> Self {
        Self { width, height, channels: 1 }
    }

    /// The same size with other channels.
    #[must_use]
    pub const fn with_channels(self, channels: usize) -> Self {
        Self { channels, ..self }
    }

    /// Width and height.
    pub const fn size(self) -> [usize; 2] {
        [self.width, self.height]
    }

    /// The number of levels in a row.
    pub const fn row_len(self) -> usize {
        self.width * self.channels
    }

    /// The number of levels in a picture.
    pub const fn len(self) -> usize {
        self.row_len() * self.height
    }

    /// Whether a picture has no levels at all.
    pub const fn is_empty(self) -> bool {
        self.width == 0 || self.height == 0 || self.channels == 0
    }

    pub(crate) const fn has_colour(self) -> bool {
        self.channels >= 3
    }

    pub(crate) const fn has_alpha(self) -> bool {
        self.channels.is_multiple_of(2)
    }

    /// The channels without alpha.
    pub(crate) const fn colours(self) -> usize {
        if self.has_colour() { 3 } else { 1 }
    }

    /// [`Self::check`], for what a model would give.
    pub(crate) fn check_result(self) -> Result<Self> {
        self.check().map(|()| self).map_err(|error| error.within("the result would be too large"))
    }

    /// Refuses shapes that are empty or past the limits, before anything is allocated for them.
    pub(crate) fn check(self) -> Result<()> {
        ensure!(
            (1..=4).contains(&self.channels),
            "a picture has 1 to 4 channels, not {}",
            self.channels
        );
        ensure!(!self.is_empty(), "a picture of {self} has no pixels");
        ensure!(
            self.width.max(self.height) <= MAX_SIDE
                && self.width.saturating_mul(self.height) <= MAX_PIXELS,
            "a picture of {self} is past the limit of {MAX_PIXELS} pixels, or {MAX_SIDE} on a side"
        );
        Ok(())
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

/// Any number of pictures of one [`Shape`].
///
/// ```
/// use couplet::{Shape, Stack};
///
/// let faces = Stack::new(Shape::grey(24, 30), vec![128_u8; 2 * 24 * 30])?;
/// assert_eq!(faces.count(), 2);
/// # Ok::<(), couplet::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Stack<T = u8> {
    shape: Shape,
    levels: Vec<T>,
}

impl<T: Level> Stack<T> {
    /// Takes the levels of whole pictures.
    pub fn new(shape: Shape, levels: Vec<T>) -> Result<Self> {
        count_pictures(shape, levels.len())?;
        Ok(Self { shape, levels })
    }

    pub(crate) fn black(shape: Shape, count: usize) -> Result<Self> {
        shape.check()?;
        let levels = bytemuck::try_zeroed_vec(shape.len().saturating_mul(count)).map_err(|()| {
            crate::Error::input(format!("{count} pictures of {shape} do not fit in memory"))
        })?;
        Ok(Self { shape, levels: crate::scratch::in_huge_pages(levels) })
    }

    /// The shape of each picture.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The number of pictures.
    pub fn count(&self) -> usize {
        self.levels.len() / self.shape.len()
    }

    /// All levels, picture after picture.
    pub fn levels(&self) -> &[T] {
        &self.levels
    }

    pub(crate) fn levels_mut(&mut self) -> &mut [T] {
        &mut self.levels
    }

    /// Gives up the levels without copying them.
    pub fn into_levels(self) -> Vec<T> {
        self.levels
    }

    /// The levels of each picture in turn.
    pub fn pictures(&self) -> std::slice::ChunksExact<'_, T> {
        self.levels.chunks_exact(self.shape.len())
    }

    /// Keeps the top left `width` by `height` pixels of each picture.
    pub(crate) fn cut(self, size: [usize; 2]) -> Self {
        if size == self.shape.size() { self } else { self.part([0; 2], size) }
    }

    /// The same part of each picture, which must lie inside it.
    pub(crate) fn part(&self, [left, top]: [usize; 2], [width, height]: [usize; 2]) -> Self {
        let (whole, shape) = (self.shape, Shape { width, height, ..self.shape });
        let rows = self
            .pictures()
            .flat_map(|picture| picture.chunks_exact(whole.row_len()).skip(top).take(height));
        let rows = rows.map(|row| &row[left * whole.channels..][..shape.row_len()]);
        Self { shape, levels: rows.collect::<Vec<_>>().concat() }
    }
}

impl<T: Level> fmt::Debug for Stack<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stack").field("shape", &self.shape).field("count", &self.count()).finish()
    }
}

/// How many pictures `len` levels make.
pub(crate) fn count_pictures(shape: Shape, len: usize) -> Result<usize> {
    shape.check()?;
    ensure!(
        len.is_multiple_of(shape.len()),
        "{len} levels are not a whole number of {shape} pictures with {} channels",
        shape.channels
    );
    Ok(len / shape.len())
}
