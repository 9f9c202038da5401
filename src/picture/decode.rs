//! From a file's bytes to an upright picture.

use std::io::Cursor;

use image::codecs::{gif::GifDecoder, png::PngDecoder, webp::WebPDecoder};
use image::metadata::Orientation;
use image::{AnimationDecoder, ColorType, DynamicImage, ImageBuffer, ImageDecoder, ImageReader};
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
    let decode = || -> Decoded {
        let own = match format {
            Format::Jpeg => Some(decode_jpeg(bytes, &accept)),
            Format::Tiff => super::tiff::decode(bytes, &accept),
            _ => None,
        };
        let has_palette = match format {
            Format::Tiff => own.is_some() && super::tiff::has_palette(bytes),
            Format::Png => bytes.get(25) == Some(&3),
            Format::Bmp => bytes.get(28).is_some_and(|&bits| bits <= 8),
            _ => format == Format::Gif,
        };
        let (image, orientation, metadata) =
            own.unwrap_or_else(|| decode_other(bytes, format, &accept))?;
        let image = if has_palette {
            without_idle_channels(image, metadata.profile.is_some())
        } else {
            image
        };
        Ok((
            image,
            orientation,
            Metadata { more_frames: has_more_frames(bytes, format), ..metadata },
        ))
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

pub(super) type Decoded = Result<(DynamicImage, Orientation, Metadata)>;
pub(super) type Accept<'a> = &'a dyn Fn(Shape, Orientation) -> Result<()>;

fn shape((width, height): (u32, u32), colour: ColorType) -> Shape {
    Shape {
        width: width as usize,
        height: height as usize,
        channels: colour.channel_count().into(),
    }
}

pub(super) fn broken(cause: impl std::fmt::Display) -> Error {
    Error::input(format!(
        "the picture is truncated, damaged or of an unsupported kind: {}",
        cause.to_string().trim()
    ))
}

/// Decoders expand a palette to RGB or RGBA, though it may be the only way that its format has to
/// store a grey or an opaque picture.
fn without_idle_channels(image: DynamicImage, has_profile: bool) -> DynamicImage {
    if !image.color().has_color() {
        return image;
    }
    let pixels = || image.as_bytes().chunks_exact(image.color().channel_count().into());
    let grey = !has_profile && pixels().all(|pixel| pixel[0] == pixel[1] && pixel[1] == pixel[2]);
    match (grey, pixels().all(|pixel| pixel.get(3).is_none_or(|&alpha| alpha == 255))) {
        (true, true) => image.into_luma8().into(),
        (true, false) => image.into_luma_alpha8().into(),
        (false, true) => image.into_rgb8().into(),
        (false, false) => image,
    }
}

fn has_more_frames(bytes: &[u8], format: Format) -> bool {
    let reader = Cursor::new(bytes);
    match format {
        // Looking for the chunk's name first spares nearly every file a second parse.
        Format::Png => {
            let mut names = bytes.windows(4).take_while(|name| name != b"IDAT");
            names.any(|name| name == b"acTL")
                && PngDecoder::new(reader).is_ok_and(|png| png.is_apng().unwrap_or(false))
        }
        Format::Webp => WebPDecoder::new(reader).is_ok_and(|webp| webp.has_animation()),
        Format::Gif => GifDecoder::new(reader).is_ok_and(|gif| gif.into_frames().nth(1).is_some()),
        Format::Tiff => super::tiff::has_more_pages(bytes),
        Format::Pnm => super::frame_len(bytes).is_ok_and(|len| {
            bytes.get(len..).is_some_and(|rest| rest.trim_ascii_start().starts_with(b"P"))
        }),
        Format::Jpeg | Format::Bmp => false,
    }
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
        more_frames: false,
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
        more_frames: false,
    };

    let levels = decoder.decode().map_err(broken)?;
    let image = match grey {
        true => ImageBuffer::from_raw(width, height, levels).map(DynamicImage::ImageLuma8),
        false => ImageBuffer::from_raw(width, height, levels).map(DynamicImage::ImageRgb8),
    };
    Ok((image.ok_or_else(|| broken("it has too few pixels"))?, orientation, metadata))
}
