//! The kinds of picture file.

use std::path::Path;
use std::str::FromStr;

use image::ImageFormat;

use crate::{Error, Result};

/// A kind of picture file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Holds 16 bits, alpha, a colour profile and EXIF.
    Png,
    /// Lossy. Holds a colour profile and EXIF.
    Jpeg,
    /// Written lossless. Holds alpha, a colour profile and EXIF.
    Webp,
    /// Holds 16 bits, floats, alpha and a colour profile.
    Tiff,
    /// Holds alpha.
    Bmp,
    /// Holds 256 colours.
    Gif,
    /// PGM, PPM and their kin. Holds 16 bits and alpha.
    Pnm,
}

/// Each format's codec and its extensions, the usual one first.
const FORMATS: [(Format, ImageFormat, &[&str]); 7] = [
    (Format::Png, ImageFormat::Png, &["png"]),
    (Format::Jpeg, ImageFormat::Jpeg, &["jpg", "jpeg", "jpe", "jfif"]),
    (Format::Webp, ImageFormat::WebP, &["webp"]),
    (Format::Tiff, ImageFormat::Tiff, &["tiff", "tif"]),
    (Format::Bmp, ImageFormat::Bmp, &["bmp"]),
    (Format::Gif, ImageFormat::Gif, &["gif"]),
    (Format::Pnm, ImageFormat::Pnm, &["pnm", "pgm", "ppm", "pbm", "pam"]),
];

impl Format {
    /// The extension that outputs get.
    pub fn extension(self) -> &'static str {
        FORMATS[self as usize].2[0]
    }

    pub(super) fn codec(self) -> ImageFormat {
        FORMATS[self as usize].1
    }

    /// By extension, in any letter case.
    pub(crate) fn of_name(name: &Path) -> Option<Self> {
        Self::of_extension(name.extension()?.to_str()?)
    }

    fn of_extension(extension: &str) -> Option<Self> {
        FORMATS
            .iter()
            .find(|(.., known)| known.iter().any(|known| known.eq_ignore_ascii_case(extension)))
            .map(|row| row.0)
    }

    /// By a file's first bytes.
    pub(crate) fn of_content(bytes: &[u8]) -> Option<Self> {
        let codec = image::guess_format(bytes).ok()?;
        FORMATS.iter().find(|row| row.1 == codec).map(|row| row.0)
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(extension: &str) -> Result<Self> {
        Self::of_extension(extension)
            .ok_or_else(|| Error::input("a format is png, jpg, webp, tiff, bmp, gif or pnm"))
    }
}

/// Whether a file in a folder or tar counts as a picture. macOS leaves `._` files beside real ones.
pub(crate) fn is_picture_name(name: &Path) -> bool {
    Format::of_name(name).is_some()
        && name.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"._"))
}
