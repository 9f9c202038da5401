//! One thread's part of a job: decode a parcel, run it in batches, encode it, and hand it over.

use std::io::Cursor;
use std::ops::Range;

use super::entry::{Entry, Flow, Halt};
use super::pipeline::Turn;
use super::records::{Recipe, Temporary, Written};
use super::sink::Sink;
use super::task::Work;
use crate::picture::{Format, LARGE, Layout, Raster, encode, with_level};
use crate::scratch::room;
use crate::{Error, ErrorKind, Result};

/// A worker hands over what it has once its outputs take this many bytes.
const HAND_OVER: usize = 16 << 20;

/// An entry on its way through a worker.
pub(super) struct Item {
    pub entry: Entry,
    pub recipe: Recipe,
    pub state: State,
}

pub(super) enum State {
    /// And prepared, with the format of its file if it had one.
    Decoded(Raster, Option<Format>),
    /// Where its output lies in the bytes that the sink is given.
    Made {
        bytes: Range<usize>,
        layout: Layout,
    },
    /// Its output is in a file of its own already.
    Spilt(Temporary, Written),
    /// It is no picture.
    Passing(Vec<u8>),
    /// It has no face to align, and gives nothing.
    Faceless,
    Failed(Error),
}

pub(super) struct Worker<'a> {
    pub work: &'a Work<'a>,
    pub sink: &'a dyn Sink,
    items: Vec<Item>,
    /// The levels of a batch's inputs and of all outputs, in words so that any depth is aligned.
    input: Vec<u32>,
    output: Vec<u32>,
    /// One output's file, and those of all `items` one after another.
    file: Vec<u8>,
    bytes: Vec<u8>,
}

impl<'a> Worker<'a> {
    pub fn new(work: &'a Work<'a>, sink: &'a dyn Sink) -> Self {
        Self {
            work,
            sink,
            items: Vec::new(),
            input: Vec::new(),
            output: Vec::new(),
            file: Vec::new(),
            bytes: Vec::new(),
        }
    }

    pub fn process(&mut self, parcel: Vec<Entry>, turn: &Turn) -> Flow {
        let (mut pending, mut size) = (0, 0);
        for entry in parcel {
            if self.work.is_stopped() {
                return Err(Halt::Stopped);
            }
            if pending >= HAND_OVER && !entry.continues_sample() {
                self.finish(turn, std::mem::take(&mut size))?;
                pending = 0;
            }
            size += entry.size;
            let before = self.items.len();
            self.work.prepare(entry, self.sink, &mut self.items)?;
            for layout in self.items[before..].iter().filter_map(Item::decoded) {
                pending += layout.bytes() + self.output_layout(layout)?.bytes();
            }
        }
        self.finish(turn, size)
    }

    fn output_layout(&self, input: Layout) -> Result<Layout> {
        let shape = self
            .work
            .runner()
            .map_or(Ok(input.shape), |runner| runner.output_shape(input.shape))?;
        Ok(Layout { shape, ..input })
    }

    /// Makes the outputs of all items, and gives them to the sink.
    fn finish(&mut self, turn: &Turn, input_bytes: u64) -> Flow {
        let layouts =
            self.items.iter().filter_map(Item::decoded).map(|from| self.output_layout(from));
        let len = layouts.map(|to| Ok(to?.bytes().next_multiple_of(4))).sum::<Result<_>>()?;
        bytes_in(&mut self.output, len);
        self.bytes.clear();
        let mut start = 0;
        while let Some(layout) = self.items.iter().find_map(Item::decoded) {
            start = self
                .make(layout, start)
                .map_err(|error| {
                    if error.kind() == ErrorKind::Stopped {
                        Halt::Stopped
                    } else {
                        Halt::Fatal(error)
                    }
                })?
                .next_multiple_of(4);
        }
        let bytes =
            if self.sink.is_bare() { bytemuck::cast_slice(&self.output) } else { &self.bytes[..] };
        self.sink.put(std::mem::take(&mut self.items), bytes, turn)?;
        self.work.progress.count(|counts| counts.input_bytes += input_bytes);
        Ok(())
    }

    /// Runs the items of one layout as one batch, into the output's levels from `start` on, and
    /// encodes them. Returns where their levels end.
    fn make(&mut self, from: Layout, start: usize) -> Result<usize> {
        let (to, quality) = (self.output_layout(from)?, self.work.options.quality);
        let mut batch: Vec<_> =
            self.items.iter_mut().filter(|item| item.decoded() == Some(from)).collect();
        let end = start + batch.len() * to.bytes();
        let output = &mut bytemuck::cast_slice_mut(&mut self.output)[start..end];
        let mut join = |levels: &mut [u8]| {
            for (item, levels) in batch.iter_mut().zip(levels.chunks_exact_mut(from.bytes())) {
                if let State::Decoded(raster, _) = &mut item.state {
                    levels.copy_from_slice(&std::mem::take(&mut raster.bytes));
                }
            }
        };
        if let Some(runner) = self.work.runner() {
            let input = bytes_in(&mut self.input, output.len() / to.bytes() * from.bytes());
            join(input);
            with_level!(from.depth, |T| runner.apply_into::<T>(
                from.shape,
                bytemuck::cast_slice(input),
                bytemuck::cast_slice_mut::<u8, _>(output)
            ))?;
        } else if self.sink.is_bare() {
            join(output);
        }

        let outputs = output.chunks_exact(to.bytes()).zip((start..).step_by(to.bytes()));
        for (item, (levels, start)) in batch.into_iter().zip(outputs) {
            let State::Decoded(Raster { metadata, bytes: own, .. }, format) = &mut item.state
            else {
                continue;
            };
            // A picture that was not joined to the others is its own output.
            let levels = if own.is_empty() { levels } else { own };
            let (metadata, format) =
                (std::mem::take(metadata), self.sink.format(&item.entry, *format));
            let spill = if to.bytes() > LARGE { self.sink.spill(&item.entry)? } else { None };
            let (losses, state) = match (format, spill) {
                (None, _) => (
                    Ok(metadata.losses()),
                    State::Made { bytes: start..start + to.bytes(), layout: to },
                ),
                (Some(format), Some(mut spill)) => {
                    let losses = encode(to, levels, metadata, format, quality, &mut spill);
                    (losses, spill.finish().map(|(file, written)| State::Spilt(file, written))?)
                }
                (Some(format), None) => {
                    let (start, file) = (self.bytes.len(), &mut Cursor::new(&mut self.file));
                    let losses = encode(to, levels, metadata, format, quality, file);
                    if start == 0 {
                        std::mem::swap(&mut self.bytes, &mut self.file);
                    }
                    self.bytes.append(&mut self.file);
                    (losses, State::Made { bytes: start..self.bytes.len(), layout: to })
                }
            };
            item.state = match losses.map(|losses| self.work.progress.lose(losses)) {
                Ok(()) => state,
                Err(error) => State::Failed(item.entry.blame(error)),
            };
        }
        Ok(end)
    }
}

impl Item {
    fn decoded(&self) -> Option<Layout> {
        match &self.state {
            State::Decoded(raster, _) => Some(raster.layout),
            _ => None,
        }
    }
}

/// Room for `len` bytes in a buffer of words.
fn bytes_in(words: &mut Vec<u32>, len: usize) -> &mut [u8] {
    &mut bytemuck::cast_slice_mut(room(words, len.div_ceil(4)))[..len]
}
