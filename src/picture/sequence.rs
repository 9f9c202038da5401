//! Pictures that follow one another in one run of bytes, as ffmpeg pipes them.

use std::cell::Cell;
use std::io::Cursor;

use image::ImageDecoder;
use image::codecs::pnm::{PnmDecoder, PnmSubtype, SampleEncoding};

use super::{Format, Shape, check_file_size, check_input, decode};
use crate::error::{Error, Result, ensure};

/// The bytes of a binary PNM picture, from its header.
pub(crate) fn frame_len(start: &[u8]) -> Result<usize> {
    let decoder = PnmDecoder::new(Cursor::new(start)).map_err(|error| {
        Error::input(format!("there is no PNM header where it starts: {error}"))
    })?;
    let ((width, height), colour, subtype) =
        (decoder.dimensions(), decoder.color_type(), decoder.subtype());
    let shape = Shape::grey(width as usize, height as usize);
    check_input(shape)?;
    ensure!(
        subtype.sample_encoding() == SampleEncoding::Binary,
        "frames in a stream must be binary PNM, not text"
    );
    let row = if let PnmSubtype::Bitmap(_) = subtype {
        shape.width.div_ceil(8)
    } else {
        shape.width * usize::from(colour.bytes_per_pixel())
    };
    let len = decoder.into_inner().0.position() + (row * shape.height) as u64;
    check_file_size(len).map(|()| len as usize)
}

/// Whether another picture of the same format starts after the first. Decoders ignore it.
pub(crate) fn has_second_picture(bytes: &[u8]) -> bool {
    /// Chance gives about one false start in 64 kB.
    const MOST_STARTS: usize = 4096;
    let header = |bytes: &[u8]| {
        let shape = Cell::new(None);
        let _ = decode(bytes, &|found| {
            shape.set(Some(found));
            Err(Error::input("the header is enough"))
        });
        shape.get()
    };
    let (format, first) = (Format::of_content(bytes), header(bytes));
    let holds_thumbnails = matches!(format, Some(Format::Jpeg | Format::Tiff));
    let starts = (1..bytes.len())
        .map(|start| &bytes[start..])
        .filter(|rest| rest.get(..2) == bytes.get(..2) && Format::of_content(rest) == format);
    starts.take(MOST_STARTS).filter_map(header).any(|next| !holds_thumbnails || Some(next) == first)
}
