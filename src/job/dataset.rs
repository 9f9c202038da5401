//! Pairs of pictures on disk, for training and scoring. They are read as a job reads them, but any
//! failure is an error: a model or a score never rests on a silently smaller set.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::entry::{Entry, Halt};
use super::source::{Found, Input};
use crate::error::{Error, Result, ensure};
use crate::picture::{Depth, Pairs, Shape, Stack, to_colours};
use crate::{Engine, Method, files};

/// Pairs that are decoded together.
const TOGETHER: usize = 256;

const PAIRING: &str = "pictures pair by their relative paths without the extensions";

/// Targets with their sources, listed but not yet decoded.
///
/// ```no_run
/// use couplet::{Csl, Dataset, Device, Engine};
///
/// let engine = Engine::new(Device::Auto)?;
/// let pairs = Dataset::paired(&["sketches"], "photos")?.load(&engine)?;
/// engine.train(&pairs, Csl::default())?.save("sketch.safetensors")?;
/// # Ok::<(), couplet::Error>(())
/// ```
pub struct Dataset {
    targets: Vec<Entry>,
    sources: Sources,
}

enum Sources {
    /// One for each target.
    Listed(Vec<Entry>),
    Shrunk(usize),
}

impl Dataset {
    /// Targets whose sources are themselves, as luma, shrunk `scale` times. Each path is a folder,
    /// a picture, a tar or a stack.
    pub fn shrunk(targets: &[impl AsRef<Path>], scale: usize) -> Result<Self> {
        crate::Model::shrinking(scale)?;
        Ok(Self { targets: list(targets)?, sources: Sources::Shrunk(scale) })
    }

    /// Targets and sources that pair by their relative paths without the extensions.
    pub fn paired(targets: &[impl AsRef<Path>], source: impl AsRef<Path>) -> Result<Self> {
        let (targets, mut sources) = (by_key(list(targets)?)?, by_key(list(&[source])?)?);
        for (own, others, partner) in
            [(&targets, &sources, "source"), (&sources, &targets, "target")]
        {
            let mut alone = own.iter().filter(|(key, _)| !others.contains_key(*key));
            if let Some((_, entry)) = alone.next() {
                let more = Some(alone.count())
                    .filter(|&more| more > 0)
                    .map_or_else(String::new, |more| format!(", nor have {more} more files"));
                let error = Error::input(format!("it has no partner among the {partner}s{more}"));
                return Err(entry.blame(error.with_help(PAIRING)));
            }
        }
        let sources = targets.keys().filter_map(|key| sources.remove(key)).collect();
        Ok(Self { targets: targets.into_values().collect(), sources: Sources::Listed(sources) })
    }

    /// The number of pairs.
    pub fn count(&self) -> usize {
        self.targets.len()
    }

    /// Whether `path` leads to a file that the pictures come from.
    pub fn contains(&self, path: &Path) -> bool {
        let sources = if let Sources::Listed(sources) = &self.sources { &sources[..] } else { &[] };
        files::identity(path).is_ok_and(|file| {
            self.targets
                .iter()
                .chain(sources)
                .any(|entry| files::identity(&entry.file).is_ok_and(|own| own == file))
        })
    }

    /// Decodes everything to 8 bits. Each side must have one size, and is in colour if any of its
    /// pictures is.
    pub fn load(mut self, engine: &Engine) -> Result<Pairs> {
        match &mut self.sources {
            Sources::Shrunk(scale) => {
                engine.shrink(load_all(engine, &mut self.targets, *scale > 1)?, *scale)
            }
            Sources::Listed(sources) => engine.pair(
                load_all(engine, sources, false)?,
                load_all(engine, &mut self.targets, false)?,
            ),
        }
    }

    /// Decodes everything as `method` learns from it, for [`Engine::train_on`]: into one set of
    /// pairs, or into many if it takes pictures of any size.
    pub fn load_for(self, engine: &Engine, method: &Method) -> Result<Vec<Pairs>> {
        if !method.takes_any_size() {
            let first = self.targets[0].file.to_path_buf();
            return Ok(vec![self.load(engine)?.read_from(first)]);
        }
        let mut sets = Vec::new();
        self.for_each_batch(engine, |pairs, _| pairs.for_training().map(|pairs| sets.push(pairs)))?;
        Ok(sets)
    }

    /// The targets' paths below their inputs.
    pub(crate) fn names(&self) -> Vec<String> {
        self.targets.iter().map(Entry::name_as_text).collect()
    }

    /// The picture in `path` that goes with each target. Others there are left alone.
    pub(crate) fn counterparts(&self, path: &Path) -> Result<Counterparts> {
        let (mut all, mut found, mut missing) = (by_key(list(&[path])?)?, Vec::new(), Vec::new());
        for target in &self.targets {
            // Where inputs differ only in their extensions, a job's outputs keep them.
            match all.remove(&target.name).or_else(|| all.remove(&key(target))) {
                Some(entry) => found.push(entry),
                None => missing.push(&target.name),
            }
        }
        let Some(first) = missing.first() else { return Ok(Counterparts(found)) };
        let cause = format!(
            "it lacks the results for {} of {} pictures, such as {}",
            missing.len(),
            self.count(),
            first.display()
        );
        Err(Error::input(cause).at(path).with_help(PAIRING))
    }

    /// Decodes a few pairs at a time, which may be of any sizes. `visit` also gets their numbers.
    pub(crate) fn for_each_batch(
        mut self,
        engine: &Engine,
        mut visit: impl FnMut(Pairs, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        let mut start = 0;
        while start < self.targets.len() {
            // Large pictures come one at a time.
            let sizes = self.targets[start..]
                .iter()
                .take(TOGETHER)
                .scan(0, |bytes, entry| Some(std::mem::replace(bytes, *bytes + entry.size)));
            let range = start..start + sizes.take_while(|&before| before < 4 << 20).count();
            let targets = decode(
                engine,
                &mut self.targets[range.clone()],
                matches!(self.sources, Sources::Shrunk(2..)),
            )?;
            let sources = match &mut self.sources {
                Sources::Listed(sources) => decode(engine, &mut sources[range.clone()], false)?,
                Sources::Shrunk(_) => Vec::new(),
            };
            let indices: Vec<_> = (0..targets.len()).collect();
            let shapes =
                |&index: &usize| (targets[index].shape(), sources.get(index).map(Stack::shape));
            for run in indices.chunk_by(|a, b| shapes(a) == shapes(b)) {
                let join = |all: &[Stack]| {
                    Stack::new(
                        all[run[0]].shape(),
                        run.iter().map(|&index| all[index].levels()).collect::<Vec<_>>().concat(),
                    )
                };
                let first = &self.targets[start + run[0]];
                let pairs = match self.sources {
                    Sources::Shrunk(scale) => engine.shrink(join(&targets)?, scale),
                    Sources::Listed(_) => engine.pair(join(&sources)?, join(&targets)?),
                };
                visit(
                    pairs.map_err(|error| first.blame(error))?.read_from(first.file.to_path_buf()),
                    start + run[0]..start + run[0] + run.len(),
                )?;
            }
            start = range.end;
        }
        Ok(())
    }
}

impl std::fmt::Debug for Dataset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Dataset").field("count", &self.count()).finish_non_exhaustive()
    }
}

/// One more picture for each pair of a dataset.
pub(crate) struct Counterparts(Vec<Entry>);

impl Counterparts {
    /// Decodes those of some pairs, which must have the size of `like`.
    pub fn decode(
        &mut self,
        engine: &Engine,
        range: Range<usize>,
        like: Shape,
    ) -> Result<Vec<Stack>> {
        let pictures = decode(engine, &mut self.0[range.clone()], false)?;
        match pictures.iter().zip(&self.0[range]).find(|(own, _)| own.shape().size() != like.size())
        {
            Some((own, entry)) => Err(entry
                .blame(Error::input(format!("it is {}, but its truth is {like}", own.shape())))),
            None => Ok(pictures),
        }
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
        } else if skipped > 0 {
            log::warn!(
                "{}: files that are no pictures were skipped: {skipped}",
                input.path.display()
            );
        }
    }
    Ok(entries)
}

fn key(entry: &Entry) -> PathBuf {
    entry
        .name
        .with_extension("")
        .components()
        .filter(|part| *part != std::path::Component::CurDir)
        .collect()
}

fn by_key(entries: Vec<Entry>) -> Result<BTreeMap<PathBuf, Entry>> {
    let mut map = BTreeMap::<_, Entry>::new();
    for entry in entries {
        let key = key(&entry);
        if let Some(other) = map.get(&key) {
            return Err(entry.blame(Error::input(format!(
                "it differs from {} only in its extension, so its partner is ambiguous",
                other.name.display()
            ))));
        }
        map.insert(key, entry);
    }
    Ok(map)
}

/// Each picture as 8-bit RGB, or as grey if `as_luma` or if it has no colour anyway.
fn decode(engine: &Engine, entries: &mut [Entry], as_luma: bool) -> Result<Vec<Stack>> {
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
    engine
        .pool()
        .install(|| entries.par_iter_mut().map(decode).collect::<Vec<_>>())
        .into_iter()
        .collect()
}

fn load_all(engine: &Engine, entries: &mut [Entry], as_luma: bool) -> Result<Stack> {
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
