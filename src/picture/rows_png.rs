//! A PNG encoder that writes each row as it goes. That of `image` holds the whole file first.

use std::io::{self, Write};

use image::error::UnsupportedError;
use image::{ExtendedColorType, ImageEncoder, ImageResult};
use png::{BitDepth, ColorType};

use super::encode::write_big_endian;

pub(super) struct RowsPng<W> {
    file: W,
    info: png::Info<'static>,
}

impl<W> RowsPng<W> {
    pub fn new(file: W) -> Self {
        Self { file, info: png::Info::default() }
    }
}

impl<W: Write> ImageEncoder for RowsPng<W> {
    fn write_image(
        self,
        bytes: &[u8],
        width: u32,
        height: u32,
        colour: ExtendedColorType,
    ) -> ImageResult<()> {
        let (Self { file, mut info }, channels) = (self, colour.channel_count());
        let wide = colour.bits_per_pixel() > 8 * u16::from(channels);
        let kinds =
            [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba];
        (info.width, info.height, info.color_type) =
            (width, height, kinds[usize::from(channels) - 1]);
        info.bit_depth = if wide { BitDepth::Sixteen } else { BitDepth::Eight };
        let write = || -> io::Result<()> {
            let mut encoder = png::Encoder::with_info(file, info)?;
            encoder.set_compression(png::Compression::Fast);
            encoder.set_filter(png::Filter::Paeth);
            let mut writer = encoder.write_header()?;
            let mut rows = writer.stream_writer_with_size(1 << 20)?;
            write_big_endian(bytes, wide, &mut rows)?;
            rows.finish()?;
            Ok(writer.finish()?)
        };
        Ok(write()?)
    }

    fn set_icc_profile(&mut self, profile: Vec<u8>) -> Result<(), UnsupportedError> {
        self.info.icc_profile = Some(profile.into());
        Ok(())
    }

    fn set_exif_metadata(&mut self, exif: Vec<u8>) -> Result<(), UnsupportedError> {
        self.info.exif_metadata = Some(exif.into());
        Ok(())
    }
}
