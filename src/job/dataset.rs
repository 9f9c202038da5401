//! Pairs of pictures on disk, for training and scoring. They are read as a job reads them, but any
//! failure is an error: a model or a score never rests on a silently smaller set.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::entry::Entry;
use super::pictures::{Pictures, TOGETHER, decode, load_all};
use crate::error::{Error, Result};
use crate::picture::{Pairs, Shape, Stack};
use crate::{Engine, Method, files};

const PAIRING: &str = "pictures pair by their relative paths without the extensions, and those of arrays by their order";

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
    /// How many times targets are shrunk, where nothing else tells.
    pub const SCALE: usize = 4;

    /// Targets whose sources are themselves, as luma, shrunk `scale` times. Each path is a folder,
    /// a picture, a tar or a stack.
    pub fn shrunk(targets: &[impl AsRef<Path>], scale: usize) -> Result<Self> {
        Self::shrunk_from(Pictures::open(targets)?, scale)
    }

    /// Like [`Self::shrunk`], for pictures that may be in memory.
    pub fn shrunk_from(targets: Pictures, scale: usize) -> Result<Self> {
        crate::Model::shrinking(scale)?;
        Ok(Self { targets: targets.into_entries()?, sources: Sources::Shrunk(scale) })
    }

    /// Targets and sources that pair by their relative paths without the extensions.
    pub fn paired(targets: &[impl AsRef<Path>], source: impl AsRef<Path>) -> Result<Self> {
        Self::paired_from(Pictures::open(targets)?, Pictures::open(&[source])?)
    }

    /// Like [`Self::paired`], for pictures that may be in memory.
    pub fn paired_from(targets: Pictures, sources: Pictures) -> Result<Self> {
        let (targets, mut sources) =
            (by_key(targets.into_entries()?)?, by_key(sources.into_entries()?)?);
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
        let (mut all, mut found, mut missing) =
            (by_key(Pictures::open(&[path])?.into_entries()?)?, Vec::new(), Vec::new());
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
