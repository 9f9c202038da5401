//! The rows of a NumPy `.npy` file.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use npyz::{DType, NpyHeader, Order};

use super::{Found, Visit, buffered, row};
use crate::error::{Error, Result, ensure};
use crate::files;
use crate::job::entry::{Content, Entry, Flow};
use crate::picture::{Depth, Layout, Metadata, Raster, Shape, check_input};

/// The size of the largest header. NumPy writes 128 bytes for a plain array.
const MAX_HEADER: usize = 4096;

/// A stack whose header and length have been checked.
pub(crate) struct StackFile {
    pub count: usize,
    layout: Layout,
    /// The bytes of a stored level. Doubles are read as floats.
    level_bytes: usize,
    by_columns: bool,
    reader: BufReader<File>,
}

impl StackFile {
    pub fn open(path: &Path) -> Result<Self> {
        let mut reader = buffered(File::open(path)?);
        let header = read_header(&mut reader)?;
        let kind = match header.dtype() {
            DType::Plain(kind) => kind.to_string(),
            _ => "records".to_owned(),
        };
        let (depth, level_bytes) = match kind.as_str() {
            "|u1" | "<u1" => (Depth::U8, 1),
            "<u2" => (Depth::U16, 2),
            "<f4" => (Depth::F32, 4),
            "<f8" => (Depth::F32, 8),
            _ => {
                return Err(Error::input(format!("its type is {kind}")).with_help(
                    "save it little-endian, as uint8, uint16, or float32 or float64 from 0 to 1",
                ));
            }
        };
        let sizes: Vec<_> = header
            .shape()
            .iter()
            .map(|&size| usize::try_from(size).unwrap_or(usize::MAX))
            .collect();
        let (count, shape) = match sizes[..] {
            [count, height, width] => (count, Shape::grey(width, height)),
            [count, height, width, channels @ 1..=4] => (count, Shape { width, height, channels }),
            _ => {
                return Err(Error::input(format!(
                    "its shape is {sizes:?}, where a stack is N x H x W, or N x H x W x 3"
                )));
            }
        };
        check_input(shape)?;

        let (found, needed) = (
            reader.get_ref().metadata()?.len().saturating_sub(reader.stream_position()?),
            count as u128 * (shape.len() * level_bytes) as u128,
        );
        ensure!(
            u128::from(found) >= needed,
            "the stack is truncated: it has {found} of {needed} bytes"
        );
        ensure!(
            u128::from(found) == needed,
            "the file goes on after its array, as if several were saved in it"
        );
        Ok(Self {
            count,
            layout: Layout { shape, depth },
            level_bytes,
            by_columns: header.order() == Order::Fortran,
            reader,
        })
    }

    /// Picture `index` of an array whose first axis varies fastest.
    fn gather(&self, all: &[u8], index: usize) -> Vec<u8> {
        let Shape { width, height, channels } = self.layout.shape;
        let places = (0..height).flat_map(|y| {
            (0..width).flat_map(move |x| {
                (0..channels).map(move |channel| (channel * width + x) * height + y)
            })
        });
        places
            .flat_map(|place| {
                &all[(place * self.count + index) * self.level_bytes..][..self.level_bytes]
            })
            .copied()
            .collect()
    }
}

fn read_header(reader: &mut impl Read) -> Result<NpyHeader> {
    let mut header = Vec::new();
    reader.take(12).read_to_end(&mut header)?;
    let len = match header[..] {
        [0x93, b'N', b'U', b'M', b'P', b'Y', 1, _, a, b, _, _] => {
            10 + u64::from(u16::from_le_bytes([a, b]))
        }
        [0x93, b'N', b'U', b'M', b'P', b'Y', _, _, a, b, c, d] => {
            12 + u64::from(u32::from_le_bytes([a, b, c, d]))
        }
        _ => return Err(Error::input("it is not a NumPy .npy file")),
    };
    ensure!(
        len <= MAX_HEADER as u64,
        "its header of {len} bytes is past the limit of {MAX_HEADER}"
    );
    reader.take(len.saturating_sub(12)).read_to_end(&mut header)?;

    // The parser's time doubles with each level of nesting, and it multiplies sizes unchecked.
    let text = header.get(10..).unwrap_or_default();
    ensure!(
        text.iter().filter(|byte| b"([{".contains(byte)).count() <= 3,
        "it holds records, not a plain array"
    );
    let digits: usize = text.split(|byte| !byte.is_ascii_digit()).map(<[u8]>::len).sum();
    ensure!(digits <= 19, "its header gives sizes that no file can have");
    NpyHeader::from_reader(&header[..]).map_err(|error| {
        Error::input(format!(
            "its header is damaged: {}",
            error.to_string().lines().next().unwrap_or_default()
        ))
    })
}

pub(super) fn read(path: &Path, prefix: &Path, visit: Visit) -> Flow {
    let (mut stack, file, address) =
        (StackFile::open(path)?, path.into(), files::path_hash(&files::real(path)) as u64);
    let size = stack.layout.shape.len() * stack.level_bytes;
    // In Fortran order every picture is spread over the whole file.
    let mut all = Vec::new();
    if stack.by_columns {
        stack.reader.read_to_end(&mut all)?;
        if all.len() != stack.count * size {
            return Err(Error::input("the stack changed while it was read").into());
        }
    }
    for index in 0..stack.count {
        let mut bytes = if stack.by_columns { stack.gather(&all, index) } else { vec![0; size] };
        if !stack.by_columns {
            stack.reader.read_exact(&mut bytes)?;
        }
        if stack.level_bytes == 8 {
            bytes = bytes
                .as_chunks()
                .0
                .iter()
                .flat_map(|&double| (f64::from_le_bytes(double) as f32).to_ne_bytes())
                .collect();
        }
        let content =
            Content::Raw(Raster { layout: stack.layout, bytes, metadata: Metadata::default() });
        visit(Found::Entry(Entry {
            address: Some(address),
            ..row(&file, prefix, index, size, content)
        }))?;
    }
    Ok(())
}
