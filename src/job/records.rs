//! The records in `.couplet/`, from which a later run learns what each output is.
//!
//! Each process appends to a log of its own, without locks, before it renames an output into
//! place. So whenever it is killed, each output matches a record: the new one or an older one.
//! `docs/jobs.md` specifies the format.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::error::{At, Error, Result};
use crate::{files, lock};

/// The folder beside the outputs that holds the logs and the temporaries.
pub(super) const FOLDER: &str = ".couplet";

const HEADING: &str = "couplet records ";
const VERSION: u64 = 1;

/// What an output is made from, as hashes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Recipe {
    /// The model, and the options that change the output.
    pub job: u64,
    /// Where the input lies. Zero for a stream, which matches nothing.
    pub address: u64,
    /// The state of the input. Zero, which matches nothing, where the output must be made again.
    pub input: u64,
}

/// What an output holds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Written {
    pub len: u64,
    pub crc: u32,
    /// For tars and stacks, which are too large to read on every run. Zero for pictures.
    pub modified: u64,
}

#[derive(Clone, Copy)]
struct Record {
    name: u128,
    recipe: Recipe,
    written: Written,
}

/// What lies where an output belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    Missing,
    Done,
    /// This job wrote it, from an input that has changed, or it no longer decodes.
    Outdated,
    /// No job is known to have written it.
    Unknown,
    /// It is not this job's to replace, for this reason.
    Foreign(&'static str),
}

pub(super) struct Records {
    root: PathBuf,
    folder: PathBuf,
    /// This process, in file names.
    id: u64,
    /// Sorted by name.
    earlier: Vec<Record>,
    /// Temporaries that other processes left, by the name of their output.
    leftovers: HashMap<u128, Vec<PathBuf>>,
    log: Mutex<Option<File>>,
}

impl Records {
    /// Reads the records of the outputs in `root`. It creates nothing yet.
    pub fn open(root: &Path) -> Result<Self> {
        let (folder, mut earlier, mut leftovers) =
            (root.join(FOLDER), Vec::new(), HashMap::<_, Vec<_>>::new());
        let children = match folder.read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            children => Some(children.at(root)?),
        };
        for child in children.into_iter().flatten() {
            let path = child.at(&folder)?.path();
            match path
                .file_name()
                .and_then(|name| name.to_str())
                .unwrap_or_default()
                .split('.')
                .collect::<Vec<_>>()[..]
            {
                [_, "log"] => read_log(&path, &mut earlier).at(&path)?,
                [name, _, "tmp"] => leftovers
                    .entry(u128::from_str_radix(name, 16).unwrap_or(0))
                    .or_default()
                    .push(path.clone()),
                _ => {}
            }
        }
        earlier.sort_unstable_by_key(|record| record.name);
        let id = fresh_id();
        Ok(Self { root: root.to_owned(), folder, id, earlier, leftovers, log: Mutex::default() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn of(&self, name: u128) -> &[Record] {
        let records = &self.earlier[self.earlier.partition_point(|record| record.name < name)..];
        &records[..records.iter().take_while(|record| record.name == name).count()]
    }

    /// Whether some job wrote a file `name`, and one lies there.
    pub fn has(&self, name: &Path) -> bool {
        !self.of(files::path_hash(name)).is_empty() && self.root.join(name).exists()
    }

    /// Judges the file `name`, and clears away earlier attempts at it. Only the process that
    /// owns an output may ask, which is why shards do not disturb each other.
    pub fn standing(
        &self,
        name: &Path,
        recipe: impl FnOnce() -> Recipe,
        decodes: impl FnOnce(&Path) -> bool,
    ) -> io::Result<Standing> {
        let (path, key) = (self.root.join(name), files::path_hash(name));
        self.leftovers
            .get(&key)
            .into_iter()
            .flatten()
            .for_each(|leftover| drop(fs::remove_file(leftover)));
        let metadata = match path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Standing::Missing),
            metadata => metadata?,
        };
        let records = self.of(key);
        if records.is_empty() || !metadata.is_file() {
            return Ok(Standing::Unknown);
        }

        let mut matching: Vec<_> =
            records.iter().filter(|record| record.written.len == metadata.len()).collect();
        let untouched = |record: &&Record| {
            record.written.modified != 0 && record.written.modified == files::modified(&metadata)
        };
        if let Some(record) = matching.iter().copied().find(untouched) {
            matching.retain(|other| other.written.crc == record.written.crc);
        } else if !matching.is_empty() {
            let crc = crc_of(&path, metadata.len())?;
            matching.retain(|record| record.written.crc == crc);
        }

        let wanted = recipe();
        let ours = || {
            matching.iter().map(|record| record.recipe).filter(|recipe| recipe.job == wanted.job)
        };
        Ok(match () {
            () if wanted.input != 0 && ours().any(|recipe| recipe.input == wanted.input) => {
                Standing::Done
            }
            () if wanted.address != 0 && ours().any(|recipe| recipe.address == wanted.address) => {
                Standing::Outdated
            }
            () if ours().next().is_some() => Standing::Foreign("it was made from another input"),
            () if !matching.is_empty() => {
                Standing::Foreign("it was made with another model or other options")
            }
            () if records.iter().any(|record| record.recipe.job == wanted.job)
                && !decodes(&path) =>
            {
                Standing::Outdated
            }
            () => Standing::Foreign("it was changed after it was written"),
        })
    }

    /// Creates the file in which the output `name` is written until it is whole.
    pub fn temporary(&self, name: &Path) -> Result<(File, Temporary)> {
        let (output, name) = (self.root.join(name), files::path_hash(name));
        let path = self.folder.join(format!("{name:032x}.{:016x}.tmp", self.id));
        Ok((self.create(&path).at(&output)?, Temporary { path: Some(path), output }))
    }

    fn create(&self, path: &Path) -> io::Result<File> {
        File::create_new(path)
            .or_else(|_| fs::create_dir_all(&self.folder).and_then(|()| File::create_new(path)))
    }

    /// Records outputs that are about to be renamed into place.
    pub fn append<'a>(
        &self,
        outputs: impl Iterator<Item = (&'a Path, Recipe, Written)>,
    ) -> Result<()> {
        let mut lines = String::new();
        for (name, Recipe { job, address, input }, Written { len, crc, modified }) in outputs {
            let _ = writeln!(
                lines,
                "{:032x} {job:x} {address:x} {input:x} {len:x} {crc:x} {modified:x}",
                files::path_hash(name)
            );
        }
        let (mut log, path) = (lock(&self.log), self.folder.join(format!("{:016x}.log", self.id)));
        let file = match &mut *log {
            Some(file) => file,
            None => {
                lines.insert_str(0, &format!("{HEADING}{VERSION}\n"));
                log.insert(self.create(&path).at(&self.root)?)
            }
        };
        file.write_all(lines.as_bytes()).at(&path)
    }
}

/// Hashers are seeded by the system, so processes that start together differ.
pub(super) fn fresh_id() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id())
}

/// An output that is not in its place yet. It is deleted unless it gets there.
pub(super) struct Temporary {
    path: Option<PathBuf>,
    pub output: PathBuf,
}

impl Temporary {
    /// Reads what it holds.
    pub fn written(&self) -> io::Result<Written> {
        let path = self.path.as_ref().unwrap_or(&self.output);
        let len = path.metadata()?.len();
        Ok(Written { len, crc: crc_of(path, len)?, modified: 0 })
    }

    pub fn rename(mut self) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let renamed = fs::rename(path, &self.output).or_else(|_| {
            fs::create_dir_all(files::folder_of(&self.output))
                .and_then(|()| fs::rename(path, &self.output))
        });
        renamed.map(|()| self.path = None).at(&self.output)
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        self.path.take().map(fs::remove_file);
    }
}

/// A line that a kill or a power cut left unfinished is passed over.
fn read_log(path: &Path, records: &mut Vec<Record>) -> Result<()> {
    let (mut reader, mut line) = (BufReader::new(File::open(path)?), Vec::new());
    while reader.read_until(b'\n', &mut line)? > 0 {
        let text =
            line.strip_suffix(b"\n").and_then(|line| str::from_utf8(line).ok()).unwrap_or_default();
        if let Some(version) = text
            .strip_prefix(HEADING)
            .and_then(|version| version.parse::<u64>().ok())
            .filter(|&version| version > VERSION)
        {
            let cause = format!(
                "these records have format {version}, which is newer than this release's {VERSION}"
            );
            return Err(Error::input(cause).with_help("upgrade Couplet"));
        }
        records.extend(parse(text));
        line.clear();
    }
    Ok(())
}

fn parse(line: &str) -> Option<Record> {
    let mut fields = line.split(' ');
    let name = u128::from_str_radix(fields.next()?, 16).ok()?;
    let mut next = || u64::from_str_radix(fields.next()?, 16).ok();
    let recipe = Recipe { job: next()?, address: next()?, input: next()? };
    Some(Record {
        name,
        recipe,
        written: Written { len: next()?, crc: next()?.try_into().ok()?, modified: next()? },
    })
}

fn crc_of(path: &Path, len: u64) -> io::Result<u32> {
    let mut reader = BufReader::with_capacity(
        len.clamp(1, 1 << 18) as usize,
        io::Read::take(File::open(path)?, len),
    );
    let mut crc = crc32fast::Hasher::new();
    while let bytes @ [_, ..] = reader.fill_buf()? {
        let len = bytes.len();
        crc.update(bytes);
        reader.consume(len);
    }
    Ok(crc.finalize())
}
