//! From pixels to a file's bytes, with an account of whatever the format cannot hold.

use std::borrow::Cow;
use std::io::{Seek, Write};

use image::codecs::{
    bmp::BmpEncoder,
    gif::GifEncoder,
    jpeg::JpegEncoder,
    png::{CompressionType, FilterType, PngEncoder},
    tiff::TiffEncoder,
    webp::WebPEncoder,
};
use image::{ExtendedColorType, ImageEncoder, ImageResult};
use serde::Serialize;

use super::rows_png::RowsPng;
use super::{Depth, Format, Layout, Metadata};
use crate::{Error, Result};

/// The bytes from which a picture is too large to keep a copy of without need.
pub(crate) const LARGE: usize = 16 << 20;

/// Something that an input had and its output could not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Loss {
    /// Bits of each level.
    Depth,
    /// Transparency. The picture was laid on white.
    Alpha,
    /// The ICC profile.
    ColourProfile,
    /// Metadata that was to be kept.
    Metadata,
    /// All frames or pages but the first.
    LaterFrames,
}

impl std::fmt::Display for Loss {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Depth => "bit depth",
            Self::Alpha => "alpha",
            Self::ColourProfile => "colour profile",
            Self::Metadata => "metadata",
            Self::LaterFrames => "later frames",
        })
    }
}

impl Metadata {
    /// What is lost if none of this is written.
    pub fn losses(&self) -> Vec<Loss> {
        let losses = [
            (self.profile.is_some(), Loss::ColourProfile),
            (self.exif.is_some() || self.other, Loss::Metadata),
            (self.more_frames, Loss::LaterFrames),
        ];
        losses.into_iter().filter_map(|(lost, loss)| lost.then_some(loss)).collect()
    }
}

/// The nearest layout that a format's encoder takes.
fn storable(Layout { shape, depth }: Layout, format: Format) -> Layout {
    let (depth, channels) = match (format, shape.channels) {
        (Format::Png | Format::Pnm, channels) => (depth.min(Depth::U16), channels),
        (Format::Tiff, 1) => (depth.min(Depth::U16), 1),
        (Format::Tiff, 2) => (depth, 4),
        (Format::Tiff, channels) => (depth, channels),
        (Format::Jpeg, _) => (Depth::U8, shape.colours()),
        (Format::Bmp, 1) => (Depth::U8, 1),
        (Format::Webp | Format::Bmp | Format::Gif, _) => {
            (Depth::U8, 3 + usize::from(shape.has_alpha()))
        }
    };
    Layout { shape: shape.with_channels(channels), depth }
}

/// Writes a file from the start of `file`. `bytes` is aligned for its depth. Only JPEG has a `quality`.
pub(crate) fn encode(
    layout: Layout,
    bytes: &[u8],
    mut metadata: Metadata,
    format: Format,
    quality: u8,
    file: &mut (impl Write + Seek),
) -> Result<Vec<Loss>> {
    let stored = storable(layout, format);
    let bytes = if stored == layout {
        Cow::Borrowed(bytes)
    } else {
        Cow::Owned(layout.convert(bytes, stored.depth, stored.shape.channels))
    };
    let picture = Picture { layout: stored, bytes: &bytes };
    let written = match format {
        Format::Png if stored.bytes() > LARGE => picture.write(RowsPng::new(file), &mut metadata),
        // Trying every filter on each row takes longer, for no smaller faces.
        Format::Png => picture.write(
            PngEncoder::new_with_quality(file, CompressionType::Fast, FilterType::Paeth),
            &mut metadata,
        ),
        Format::Jpeg => picture.write(JpegEncoder::new_with_quality(file, quality), &mut metadata),
        Format::Webp => picture.write(WebPEncoder::new_lossless(file), &mut metadata),
        Format::Bmp => picture.write(BmpEncoder::new(file), &mut metadata),
        Format::Gif => picture.write(GifEncoder::new_with_speed(file, 10), &mut metadata),
        Format::Pnm => picture.write_pnm(file).map_err(Into::into),
        Format::Tiff => picture.write(TiffEncoder::new(file), &mut metadata),
    };
    written.map_err(|error| {
        Error::input(format!("cannot write {stored} as {}: {error}", format.extension()))
    })?;

    let mut losses = metadata.losses();
    losses.extend((stored.depth < layout.depth).then_some(Loss::Depth));
    losses.extend(
        (layout.shape.has_alpha() && (!stored.shape.has_alpha() || format == Format::Gif))
            .then_some(Loss::Alpha),
    );
    Ok(losses)
}

struct Picture<'a> {
    layout: Layout,
    bytes: &'a [u8],
}

impl Picture<'_> {
    /// Takes from `metadata` what the encoder accepts.
    fn write(&self, mut encoder: impl ImageEncoder, metadata: &mut Metadata) -> ImageResult<()> {
        use ExtendedColorType::{L8, L16, La8, La16, Rgb8, Rgb16, Rgb32F, Rgba8, Rgba16, Rgba32F};
        let Layout { shape, depth } = self.layout;
        // A profile names its colour space. That of a CMYK file does not fit its RGB pixels.
        let space: &[u8] = if shape.has_colour() { b"RGB " } else { b"GRAY" };
        metadata.profile.take_if(|profile| {
            profile.get(16..20) == Some(space) && encoder.set_icc_profile(profile.clone()).is_ok()
        });
        // JPEG has room for one segment of it.
        metadata.exif.take_if(|exif| {
            exif.len() <= 65_527 && encoder.set_exif_metadata(exif.clone()).is_ok()
        });
        let colour = match depth {
            Depth::U8 => [L8, La8, Rgb8, Rgba8][shape.channels - 1],
            Depth::U16 => [L16, La16, Rgb16, Rgba16][shape.channels - 1],
            Depth::F32 => [Rgb32F, Rgba32F][usize::from(shape.has_alpha())],
        };
        encoder.write_image(self.bytes, shape.width as u32, shape.height as u32, colour)
    }

    /// PGM or PPM, which every tool reads, unless alpha needs PAM.
    fn write_pnm(&self, file: &mut impl Write) -> std::io::Result<()> {
        let (super::Shape { width, height, channels }, wide) =
            (self.layout.shape, self.layout.depth == Depth::U16);
        let white = if wide { 65_535 } else { 255 };
        match channels {
            1 => write!(file, "P5\n{width} {height}\n{white}\n")?,
            3 => write!(file, "P6\n{width} {height}\n{white}\n")?,
            _ => {
                let kind = if channels == 2 { "GRAYSCALE" } else { "RGB" };
                write!(
                    file,
                    "P7\nWIDTH {width}\nHEIGHT {height}\nDEPTH {channels}\nMAXVAL {white}\nTUPLTYPE {kind}_ALPHA\nENDHDR\n"
                )?;
            }
        }
        write_big_endian(self.bytes, wide, file)
    }
}

/// Writes levels, which are `wide` if they have 16 bits.
pub(super) fn write_big_endian(
    bytes: &[u8],
    wide: bool,
    file: &mut impl Write,
) -> std::io::Result<()> {
    if !wide {
        return file.write_all(bytes);
    }
    bytes.as_chunks().0.chunks(1 << 15).try_for_each(|levels| {
        let swapped: Vec<_> =
            levels.iter().map(|&level| u16::from_ne_bytes(level).to_be_bytes()).collect();
        file.write_all(swapped.as_flattened())
    })
}
