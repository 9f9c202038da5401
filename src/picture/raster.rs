//! A picture whose depth is known only at run time, as files and streams give it.

use std::borrow::Cow;

use super::{Level, Shape, luma};

/// The number type of a picture's levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Depth {
    U8,
    U16,
    F32,
}

impl Depth {
    pub fn of<T: Level>() -> Self {
        match size_of::<T>() {
            1 => Self::U8,
            2 => Self::U16,
            _ => Self::F32,
        }
    }
}

/// Evaluates `$body` with `$T` as the level type of a [`Depth`].
macro_rules! with_level {
    ($depth:expr, |$T:ident| $body:expr) => {
        match $depth {
            $crate::picture::Depth::U8 => {
                type $T = u8;
                $body
            }
            $crate::picture::Depth::U16 => {
                type $T = u16;
                $body
            }
            $crate::picture::Depth::F32 => {
                type $T = f32;
                $body
            }
        }
    };
}
pub(crate) use with_level;

/// How to read a picture's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub shape: Shape,
    pub depth: Depth,
}

impl Layout {
    pub fn level_bytes(self) -> usize {
        with_level!(self.depth, |T| size_of::<T>())
    }

    pub fn bytes(self) -> usize {
        self.shape.len() * self.level_bytes()
    }

    /// The same pixels with another depth and channels. Where alpha is dropped, the picture lies
    /// on white, so that nothing which was hidden shows.
    pub fn convert(self, bytes: &[u8], depth: Depth, channels: usize) -> Vec<u8> {
        let (from, to) = (self.shape, self.shape.with_channels(channels));
        let mut converted = Vec::with_capacity(Self { shape: to, depth }.bytes());
        for pixel in bytes.chunks_exact(from.channels * self.level_bytes()) {
            let value = |channel: usize| {
                with_level!(self.depth, |T| bytemuck::pod_read_unaligned::<T>(
                    &pixel[channel * size_of::<T>()..][..size_of::<T>()]
                )
                .value()
                    / T::WHITE)
            };
            let alpha = if from.has_alpha() { value(from.channels - 1) } else { 1.0 };
            let cover = if to.has_alpha() { 1.0 } else { alpha };
            let colours =
                [0, 1, 2].map(|colour| value(colour % from.colours()) * cover + (1.0 - cover));
            let grey = [luma(&colours[..from.colours()])];
            let colours = if to.has_colour() { &colours[..] } else { &grey };
            for value in colours.iter().chain(to.has_alpha().then_some(&alpha)) {
                with_level!(depth, |T| converted
                    .extend_from_slice(bytemuck::bytes_of(&T::nearest(value * T::WHITE))));
            }
        }
        converted
    }
}

impl std::fmt::Display for Layout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let channels = ["grey", "grey and alpha", "RGB", "RGBA"][self.shape.channels - 1];
        write!(f, "{} {}-bit {channels}", self.shape, 8 * self.level_bytes())
    }
}

/// What a file holds besides pixels.
#[derive(Clone, Debug, Default)]
pub(crate) struct Metadata {
    pub profile: Option<Vec<u8>>,
    /// With its orientation reset, since the pixels are upright.
    pub exif: Option<Vec<u8>>,
    /// Whether there was XMP or IPTC, which no encoder here writes.
    pub other: bool,
    /// Whether the picture is the first of an animation or of several pages.
    pub more_frames: bool,
}

/// One upright picture.
pub(crate) struct Raster {
    pub layout: Layout,
    /// In the machine's byte order.
    pub bytes: Vec<u8>,
    pub metadata: Metadata,
}

impl Raster {
    /// Its levels, which must be of its depth. They are copied only if they are not aligned.
    pub fn levels<T: Level>(&self) -> Cow<'_, [T]> {
        bytemuck::try_cast_slice(&self.bytes)
            .map_or_else(|_| bytemuck::pod_collect_to_vec(&self.bytes).into(), Cow::Borrowed)
    }

    /// Another picture of this depth, with this one's metadata.
    pub fn with_levels<T: Level>(&self, shape: Shape, levels: Vec<T>) -> Self {
        let bytes = bytemuck::try_cast_vec(levels)
            .unwrap_or_else(|(_, levels)| bytemuck::cast_slice(&levels).to_vec());
        Self { layout: Layout { shape, ..self.layout }, bytes, metadata: self.metadata.clone() }
    }

    /// Refuses floats that are no levels.
    pub fn check_range(&self) -> crate::Result<()> {
        match self.layout.depth {
            Depth::F32 => super::check_range::<f32>(&self.levels()),
            Depth::U8 | Depth::U16 => Ok(()),
        }
    }
}
