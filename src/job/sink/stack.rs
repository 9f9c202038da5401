//! Outputs in which picture `i` is input `i`: stacks and frames.

use std::borrow::Cow;

use crate::Error;
use crate::job::Progress;
use crate::job::worker::{Item, State};
use crate::picture::{Depth, Layout, Shape};

/// The length of a stack's header, as NumPy pads it. It has room for any count.
pub(super) const HEADER_LEN: usize = 128;

/// The header of a `.npy` file, version 1.0.
pub(super) fn header(
    count: u64,
    Layout { shape: Shape { width, height, channels }, depth }: Layout,
) -> Vec<u8> {
    let kind = match depth {
        Depth::U8 => "|u1",
        Depth::U16 => "<u2",
        Depth::F32 => "<f4",
    };
    let channels = if channels == 1 { String::new() } else { format!(", {channels}") };
    let text = format!(
        "{{'descr': '{kind}', 'fortran_order': False, 'shape': ({count}, {height}, {width}{channels}), }}"
    );
    let text = format!("{text:len$}\n", len = HEADER_LEN - 11);
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat()
}

/// The outputs up to the first failure, their number, and that failure.
pub(super) fn rows<'a>(
    items: &[Item],
    bytes: &'a [u8],
    progress: &Progress,
) -> (Cow<'a, [u8]>, u64, Option<Error>) {
    let (mut ranges, mut failure) = (Vec::with_capacity(items.len()), None);
    for item in items {
        match &item.state {
            State::Made { bytes, .. } => ranges.push(bytes.clone()),
            State::Failed(error) => {
                failure = Some(error.clone());
                break;
            }
            State::Faceless => {}
            _ => progress.count(|counts| counts.skipped += 1),
        }
    }
    // Pictures of one layout were made in order, so they need no copy.
    let joined = ranges.iter().try_fold(0, |end, range| (range.start == end).then_some(range.end));
    let rows = joined.map_or_else(
        || ranges.iter().flat_map(|range| &bytes[range.clone()]).copied().collect(),
        |end| Cow::Borrowed(&bytes[..end]),
    );
    (rows, ranges.len() as u64, failure)
}
