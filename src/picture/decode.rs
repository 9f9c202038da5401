//! From a file's bytes to an upright picture.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{ColorType, DynamicImage, ImageBuffer, ImageDecoder, ImageReader};
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::{Depth, Format, Layout, Metadata, Raster, Shape};
use crate::error::{Error, Result, ensure};

/// The most pixels in a picture that is read: 16,384 squared.
pub const MAX_INPUT_PIXELS: usize = 1 << 28;

/// The size of the largest picture file, tar member or frame.
pub const MAX_FILE_BYTES: u64 = 1 << 30;

pub(crate) fn check_file_size(len: u64) -> Result<()> {
    ensure!(
        len <= MAX_FILE_BYTES,
        "its {} MiB are past the limit of {} MiB",
        len >> 20,
        MAX_FILE_BYTES >> 20
    );
    Ok(())
}

pub(crate) fn check_input(shape: Shape) -> Result<()> {
    ensure!(
        shape.width.saturating_mul(shape.height) <= MAX_INPUT_PIXELS,
        "a picture of {shape} is past the limit of {MAX_INPUT_PIXELS} pixels"
    );
    shape.check()
}

/// Decodes a picture, or the first of several. `accept` may refuse its upright shape, before any
/// room is made for the pixels.
pub(crate) fn decode(
    bytes: &[u8],
    accept: &dyn Fn(Shape) -> Result<()>,
) -> Result<(Raster, Format)> {
    ensure!(!bytes.is_empty(), "the file is empty");
    let format = Format::of_content(bytes)
        .ok_or_else(|| Error::input("the content is not PNG, JPEG, WebP, TIFF, BMP, GIF or PNM"))?;
    let accept = |stored: Shape, orientation| {
        use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
        let turned = matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH);
        check_input(stored)?;
        accept(if turned {
            Shape { width: stored.height, height: stored.width, ..stored }
        } else {
            stored
        })
    };
    let decode = || {
        if format == Format::Jpeg {
            decode_jpeg(bytes, &accept)
        } else {
            decode_other(bytes, format, &accept)
        }
    };
    // A fault in a codec must not end a job of a million files.
    let decoded = std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode));
    let (mut image, orientation, mut metadata) =
        decoded.map_err(|_| broken("the decoder gave up"))??;

    image.apply_orientation(orientation);
    if let Some(exif) = &mut metadata.exif {
        let _ = Orientation::remove_from_exif_chunk(exif);
    }
    let depth = match image.color().bytes_per_pixel() / image.color().channel_count() {
        1 => Depth::U8,
        2 => Depth::U16,
        _ => Depth::F32,
    };
    let layout = Layout { shape: shape((image.width(), image.height()), image.color()), depth };
    Ok((Raster { layout, bytes: image.into_bytes(), metadata }, format))
}

type Decoded = Result<(DynamicImage, Orientation, Metadata)>;
type Accept<'a> = &'a dyn Fn(Shape, Orientation) -> Result<()>;

fn shape((width, height): (u32, u32), colour: ColorType) -> Shape {
    Shape {
        width: width as usize,
        height: height as usize,
        channels: colour.channel_count().into(),
    }
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::input(format!(
        "the picture is truncated, damaged or of an unsupported kind: {}",
        cause.to_string().trim()
    ))
}

fn decode_other(bytes: &[u8], format: Format, accept: Accept) -> Decoded {
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format.codec());
    let mut limits = image::Limits::default();
    limits.max_alloc = Some(4 * MAX_FILE_BYTES);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(broken)?;
    // Damaged metadata is no reason to lose the pixels.
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    accept(shape(decoder.dimensions(), decoder.color_type()), orientation)?;
    let metadata = Metadata {
        profile: decoder.icc_profile().ok().flatten(),
        exif: decoder.exif_metadata().ok().flatten(),
        other: matches!(decoder.xmp_metadata(), Ok(Some(_)))
            || matches!(decoder.iptc_metadata(), Ok(Some(_))),
    };
    Ok((DynamicImage::from_decoder(decoder).map_err(broken)?, orientation, metadata))
}

/// `image` would return a cut JPEG as a success. Incremental mode reports the end of the data, and
/// unlike strict mode it accepts the stray header bytes that cameras write.
fn decode_jpeg(bytes: &[u8], accept: Accept) -> Decoded {
    let options = DecoderOptions::default()
        .set_strict_mode(false)
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX);
    let mut decoder = zune_jpeg::JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    decoder.set_incremental_mode(true);
    decoder.decode_headers().map_err(broken)?;
    let grey = decoder.input_colorspace() == Some(ColorSpace::Luma);
    decoder.set_options(options.jpeg_set_out_colorspace(if grey {
        ColorSpace::Luma
    } else {
        ColorSpace::RGB
    }));

    let (width, height) =
        decoder.info().map_or((0, 0), |info| (info.width.into(), info.height.into()));
    let orientation = decoder
        .exif()
        .and_then(|exif| Orientation::from_exif_chunk(exif))
        .unwrap_or(Orientation::NoTransforms);
    accept(
        shape((width, height), if grey { ColorType::L8 } else { ColorType::Rgb8 }),
        orientation,
    )?;
    let metadata = Metadata {
        profile: decoder.icc_profile(),
        exif: decoder.exif().cloned(),
        other: decoder.xmp().or(decoder.iptc()).is_some(),
    };

    let levels = decoder.decode().map_err(broken)?;
    let image = match grey {
        true => ImageBuffer::from_raw(width, height, levels).map(DynamicImage::ImageLuma8),
        false => ImageBuffer::from_raw(width, height, levels).map(DynamicImage::ImageRgb8),
    };
    Ok((image.ok_or_else(|| broken("it has too few pixels"))?, orientation, metadata))
}
