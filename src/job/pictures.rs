//! One side of a dataset: pictures on disk or in memory, and their decoding to 8 bits.

use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::entry::{Content, Entry, Halt};
use super::ledger::SHEET;
use super::source::{Found, Input, row};
use crate::Engine;
use crate::error::{Error, Result, ensure};
use crate::picture::{Depth, Layout, Level, Raster, Shape, Stack, count_pictures, to_colours};

/// Pictures that are decoded together.
pub(super) const TOGETHER: usize = 256;

/// Pictures of any sizes and depths, not yet decoded. Those in memory are read just as files are.
///
/// ```
/// use couplet::{Dataset, Pictures, Shape};
///
/// let mut targets = Pictures::named("targets");
/// targets.add(Shape::grey(8, 8), &[0.5_f32; 2 * 64])?;
/// assert_eq!(Dataset::shrunk_from(targets, 2)?.count(), 2);
/// # Ok::<(), couplet::Error>(())
/// ```
pub struct Pictures {
    name: Arc<Path>,
    entries: Vec<Entry>,
}

impl Pictures {
    /// Lists folders, pictures, tars and stacks.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self> {
        Ok(Self { entries: list(paths)?, name: paths[0].as_ref().into() })
    }

    /// None yet. Messages call them `name`.
    pub fn named(name: &str) -> Self {
        Self { name: Path::new(name).into(), entries: Vec::new() }
    }

    /// Copies whole pictures in. They are numbered as the rows of a stack are, and pair so.
    pub fn add<T: Level>(&mut self, shape: Shape, levels: &[T]) -> Result<()> {
        count_pictures(shape, levels.len()).map_err(|error| error.at(&self.name))?;
        for picture in levels.chunks_exact(shape.len()) {
            let (layout, bytes) =
                (Layout { shape, depth: Depth::of::<T>() }, bytemuck::cast_slice(picture).to_vec());
            let content = Content::Raw(Raster { layout, bytes, metadata: Default::default() });
            self.entries.push(row(
                &self.name,
                Path::new(""),
                self.entries.len(),
                layout.bytes(),
                content,
            ));
        }
        Ok(())
    }

    /// Decodes them to 8 bits, as training and scoring see them. They must have one size.
    pub fn load(self, engine: &Engine) -> Result<Stack> {
        load_all(engine, &mut self.into_entries()?, false)
    }

    /// There is at least one.
    pub(super) fn into_entries(self) -> Result<Vec<Entry>> {
        if self.entries.is_empty() {
            Err(Error::input("there are no pictures").at(self.name))
        } else {
            Ok(self.entries)
        }
    }
}

impl std::fmt::Debug for Pictures {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pictures")
            .field("name", &self.name)
            .field("count", &self.entries.len())
            .finish()
    }
}

fn list(paths: &[impl AsRef<Path>]) -> Result<Vec<Entry>> {
    ensure!(!paths.is_empty(), "there are no inputs");
    let mut entries = Vec::new();
    for input in
        Input::classify(&paths.iter().map(|path| path.as_ref().to_owned()).collect::<Vec<_>>())?
    {
        let (before, mut skipped) = (entries.len(), 0);
        let flow = input.read(None, &mut |found| {
            match found {
                Found::Entry(entry) if entry.is_picture() => entries.push(entry),
                Found::Failed(error) => return Err(error.into()),
                Found::Skipped => skipped += 1,
                Found::Entry(_) => {}
            }
            Ok(())
        });
        if let Err(Halt::Failed(error) | Halt::Fatal(error)) = flow {
            return Err(error);
        } else if entries.len() == before {
            return Err(Error::input("no pictures were found").at(&input.path));
        }
        // `align` leaves its sheet among the faces.
        let skipped = skipped - usize::from(input.path.join(SHEET).is_file()).min(skipped);
        if skipped > 0 {
            log::warn!(
                "{}: files that are no pictures were skipped: {skipped}",
                input.path.display()
            );
        }
    }
    Ok(entries)
}

/// Each picture as 8-bit RGB, or as grey if `as_luma` or if it has no colour anyway.
pub(super) fn decode(engine: &Engine, entries: &mut [Entry], as_luma: bool) -> Result<Vec<Stack>> {
    engine.check_stop()?;
    let decode = |entry: &mut Entry| {
        let (raster, _) = entry.take_picture(&|_| Ok(())).map_err(|error| entry.blame(error))?;
        let (layout, shape) =
            (raster.layout, raster.layout.shape.with_channels(raster.layout.shape.colours()));
        let levels = if layout.depth == Depth::U8 && layout.shape == shape {
            raster.bytes
        } else {
            layout.convert(&raster.bytes, Depth::U8, shape.channels)
        };
        match shape.has_colour()
            && (as_luma
                || levels
                    .as_chunks()
                    .0
                    .iter()
                    .all(|[red, green, blue]| red == green && green == blue))
        {
            true => Stack::new(shape.with_channels(1), to_colours(shape, &levels, 1)),
            false => Stack::new(shape, levels),
        }
    };
    // Collected first, so that the error is that of the first bad file on every run.
    engine.install(|| entries.par_iter_mut().map(decode).collect::<Vec<_>>()).into_iter().collect()
}

pub(super) fn load_all(engine: &Engine, entries: &mut [Entry], as_luma: bool) -> Result<Stack> {
    let (mut shape, mut levels, count, first_name) =
        (None::<Shape>, Vec::new(), entries.len(), entries[0].name.clone());
    for entries in entries.chunks_mut(TOGETHER / 4) {
        for (picture, entry) in decode(engine, entries, as_luma)?.into_iter().zip(entries.iter()) {
            let all = shape.get_or_insert(picture.shape());
            if all.size() != picture.shape().size() {
                let cause = format!(
                    "it is {}, but {} is {all}: training needs aligned pictures of one size",
                    picture.shape(),
                    first_name.display()
                );
                let help = "--method network, without --aligned, learns from pictures of any sizes";
                return Err(entry.blame(Error::input(cause).with_help(help)));
            }
            if picture.shape().channels > all.channels {
                (levels, *all) = (to_colours(*all, &levels, 3), picture.shape());
            }
            levels.try_reserve_exact(count * all.len() - levels.len()).map_err(|_| {
                Error::input(format!("{count} pictures of {all} do not fit in memory"))
            })?;
            match picture.shape() == *all {
                true => levels.extend_from_slice(picture.levels()),
                false => levels.extend(to_colours(picture.shape(), picture.levels(), 3)),
            }
        }
    }
    Stack::new(shape.unwrap_or(Shape::grey(1, 1)), levels)
}
