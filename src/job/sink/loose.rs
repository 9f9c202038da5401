//! A file for each picture.

use std::io::{ErrorKind as Io, Write};
use std::path::{Path, PathBuf};

use super::{Hasher, Sink, Spill};
use crate::error::{At, ErrorKind, Result};
use crate::job::Progress;
use crate::job::entry::{Entry, Flow, Halt};
use crate::job::outputs::Outputs;
use crate::job::pipeline::Turn;
use crate::job::records::{Recipe, Written};
use crate::job::worker::{Item, State};
use crate::picture::{Format, decode};

pub(in crate::job) struct Loose<'a> {
    pub outputs: &'a Outputs<'a>,
    pub progress: &'a Progress,
    pub job: u64,
    pub format: Format,
    /// The output's name, where the user gave the only picture one.
    pub only_name: Option<&'a Path>,
}

impl Loose<'_> {
    fn name(&self, entry: &Entry) -> PathBuf {
        self.only_name
            .map_or_else(|| entry.output_name(self.format), |name| entry.numbered(name.to_owned()))
    }
}

impl Sink for Loose<'_> {
    fn is_ordered(&self) -> bool {
        false
    }

    fn admit(&self, entry: &mut Entry, input: Hasher) -> Result<Option<Recipe>> {
        let recipe =
            Recipe { job: self.job, address: entry.address.unwrap_or(0), input: input(entry)? };
        let decodes = |path: &Path| {
            std::fs::read(path).is_ok_and(|bytes| decode(&bytes, &|_| Ok(())).is_ok())
        };
        let needed = self.outputs.is_needed(&self.name(entry), || recipe, decodes)?;
        if !needed {
            self.progress.count(|counts| counts.already_done += 1);
        }
        Ok(needed.then_some(recipe))
    }

    fn retire(&self, entry: &Entry, meant: bool) -> Result<bool> {
        let recipe = Recipe { job: self.job, address: entry.address.unwrap_or(0), input: 0 };
        self.outputs.retire(&self.name(entry), recipe, meant)
    }

    fn format(&self, _: &Entry, _: Option<Format>) -> Option<Format> {
        Some(self.format)
    }

    fn spill(&self, entry: &Entry) -> Result<Option<Spill>> {
        self.outputs.records.temporary(&self.name(entry)).map(|file| Some(Spill::new(file)))
    }

    fn put(&self, items: Vec<Item>, bytes: &[u8], _: &Turn) -> Flow {
        let (records, mut made) = (&self.outputs.records, Vec::with_capacity(items.len()));
        for Item { entry, recipe, state } in items {
            match state {
                State::Made { bytes: range, .. } => {
                    let bytes = &bytes[range];
                    let written = Written {
                        len: bytes.len() as u64,
                        crc: crc32fast::hash(bytes),
                        modified: 0,
                    };
                    made.push((self.name(&entry), recipe, written, bytes, None));
                }
                State::Spilt(temporary, written) => {
                    made.push((self.name(&entry), recipe, written, &[], Some(temporary)))
                }
                State::Failed(error) => self.progress.fail(error),
                State::Faceless => {}
                State::Passing(_) | State::Decoded(..) => {
                    self.progress.count(|counts| counts.skipped += 1)
                }
            }
        }
        if !made.is_empty() {
            let lines =
                made.iter().map(|(name, recipe, written, ..)| (name.as_path(), *recipe, *written));
            records.append(lines).map_err(Halt::Fatal)?;
        }
        for (name, _, _, bytes, spilt) in made {
            let write = || {
                let (mut file, temporary) = records.temporary(&name)?;
                file.write_all(bytes).at(&temporary.output).map(|()| temporary)
            };
            let temporary = spilt.map_or_else(write, Ok).map_err(Halt::Fatal)?;
            match temporary.rename() {
                Ok(()) => self.progress.count(|counts| counts.done += 1),
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::Io(Io::StorageFull | Io::QuotaExceeded)
                    ) =>
                {
                    return Err(Halt::Fatal(error));
                }
                Err(error) => self.progress.fail(error),
            }
        }
        Ok(())
    }
}
