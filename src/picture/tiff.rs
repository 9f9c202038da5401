//! The ordinary kinds of TIFF that `image` does not read: palette, YCbCr, and grey with alpha or
//! as floats.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer};
use tiff::ColorType;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;

use super::decode::{Accept, Decoded, broken};
use super::{Level, Metadata, Shape, check_range};

/// Values of the tag PhotometricInterpretation.
const BLACK_IS_ZERO: u16 = 1;
const PALETTE: u16 = 3;
const YCBCR: u16 = 6;

/// The value of the tag SampleFormat.
const FLOAT: u16 = 3;

/// `None` for every other kind.
pub(super) fn decode(bytes: &[u8], accept: Accept) -> Option<Decoded> {
    let mut decoder = Decoder::new(Cursor::new(bytes)).ok()?;
    let kind = decoder.get_tag_unsigned(Tag::PhotometricInterpretation).ok()?;
    match (kind, decoder.get_tag_unsigned(Tag::SamplesPerPixel).unwrap_or(1_u16)) {
        (BLACK_IS_ZERO, 2) | (YCBCR, 3) => Some(read(bytes, None, accept)),
        (BLACK_IS_ZERO, 1) if decoder.get_tag_unsigned(Tag::SampleFormat).ok() == Some(FLOAT) => {
            Some(read(bytes, None, accept))
        }
        (PALETTE, 1) => {
            let relabelled = as_grey(bytes, decoder.ifd_pointer()?.0.try_into().ok()?)?;
            Some(read(&relabelled, Some(&decoder.get_tag_u16_vec(Tag::ColorMap).ok()?), accept))
        }
        _ => None,
    }
}

/// The decoder gives a palette's indices only if the file calls them grey levels.
fn as_grey(bytes: &[u8], directory: usize) -> Option<Vec<u8>> {
    let order = if bytes.starts_with(b"MM") { u16::to_be_bytes } else { u16::to_le_bytes };
    let mut copy = bytes.to_vec();
    let entries = copy.get_mut(directory.checked_add(2)?..)?.as_chunks_mut::<12>().0;
    let entry = entries
        .iter_mut()
        .find(|entry| entry[..2] == order(Tag::PhotometricInterpretation.to_u16()))?;
    entry[8..10].copy_from_slice(&order(BLACK_IS_ZERO));
    Some(copy)
}

fn read(bytes: &[u8], palette: Option<&[u16]>, accept: Accept) -> Decoded {
    let mut limits = Limits::default();
    limits.decoding_buffer_size = super::MAX_FILE_BYTES as usize;
    let mut decoder = Decoder::new(Cursor::new(bytes)).map_err(broken)?.with_limits(limits);
    let (width, height) = decoder.dimensions().map_err(broken)?;
    let orientation = decoder
        .get_tag_unsigned(Tag::Orientation)
        .ok()
        .and_then(Orientation::from_exif)
        .unwrap_or(Orientation::NoTransforms);
    accept(Shape::grey(width as usize, height as usize), orientation)?;
    let metadata =
        Metadata { profile: decoder.get_tag_u8_vec(Tag::IccProfile).ok(), ..Metadata::default() };

    let colour = decoder.colortype().map_err(broken)?;
    let bits = usize::from(colour.bit_depth());
    let image = match (decoder.read_image().map_err(broken)?, palette) {
        (DecodingResult::U8(levels), None) if colour == ColorType::YCbCr(8) => {
            let levels = levels.as_chunks().0.iter().flat_map(|&pixel| to_rgb(pixel));
            ImageBuffer::from_raw(width, height, levels.collect()).map(DynamicImage::ImageRgb8)
        }
        // `image` has no grey floats.
        (DecodingResult::F32(levels), None) if colour == ColorType::Gray(32) => {
            check_range(&levels)?;
            let levels = levels.iter().map(|level| u16::nearest(level * u16::WHITE));
            ImageBuffer::from_raw(width, height, levels.collect()).map(DynamicImage::ImageLuma16)
        }
        (DecodingResult::U8(levels), None) => {
            ImageBuffer::from_raw(width, height, levels).map(DynamicImage::ImageLumaA8)
        }
        (DecodingResult::U16(levels), None) => {
            ImageBuffer::from_raw(width, height, levels).map(DynamicImage::ImageLumaA16)
        }
        (DecodingResult::U8(indices), Some(palette))
            if 8 % bits == 0 && palette.len() == 3 << bits =>
        {
            // Indices are packed from the high bits, and the palette lists reds, greens, blues.
            let rows = indices.chunks_exact((width as usize * bits).div_ceil(8));
            let indices = rows.flat_map(|row| {
                (0..width as usize * bits)
                    .step_by(bits)
                    .map(move |bit| usize::from(row[bit / 8] << (bit % 8) >> (8 - bits)))
            });
            let levels = indices.flat_map(|index| {
                [0, 1, 2].map(|colour| (palette[(colour << bits) + index] >> 8) as u8)
            });
            ImageBuffer::from_raw(width, height, levels.collect()).map(DynamicImage::ImageRgb8)
        }
        _ => None,
    };
    Ok((
        image.ok_or_else(|| broken("its samples are laid out in a rare way"))?,
        orientation,
        metadata,
    ))
}

/// Full-range BT.601, which is TIFF's default.
fn to_rgb([luma, blue, red]: [u8; 3]) -> [u8; 3] {
    let (blue, red) = (blue.value() - 128.0, red.value() - 128.0);
    [1.402 * red, -0.344_136 * blue - 0.714_136 * red, 1.772 * blue]
        .map(|chroma| u8::nearest(luma.value() + chroma))
}

pub(super) fn has_palette(bytes: &[u8]) -> bool {
    Decoder::new(Cursor::new(bytes)).is_ok_and(|mut decoder| decoder.get_tag(Tag::ColorMap).is_ok())
}

pub(super) fn has_more_pages(bytes: &[u8]) -> bool {
    Decoder::new(Cursor::new(bytes)).is_ok_and(|decoder| decoder.more_images())
}
