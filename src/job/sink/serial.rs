//! One output that holds all pictures in order: a tar, a stack or frames, in a file or a pipe.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::{Hasher, Sink, stack, tar};
use crate::error::{At, Result};
use crate::job::Progress;
use crate::job::entry::{Entry, Flow, Halt, Place};
use crate::job::pipeline::Turn;
use crate::job::records::{Recipe, Records, Temporary, Written};
use crate::job::worker::{Item, State};
use crate::picture::{Format, Layout};
use crate::{Error, Printable, files, lock};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::job) enum Container {
    Tar,
    Stack,
    Frames,
}

pub(in crate::job) enum Destination {
    File(WholeFile),
    StandardOutput,
}

/// A file that appears whole or not at all.
pub(in crate::job) struct WholeFile {
    name: PathBuf,
    file: File,
    temporary: Temporary,
    /// Of what follows the heading.
    crc: crc32fast::Hasher,
}

impl WholeFile {
    /// Starts the output `name`, with room for a heading that is known only in the end.
    pub fn create(records: &Records, name: &Path, heading_len: usize) -> Result<Self> {
        let (mut file, temporary) = records.temporary(name)?;
        file.write_all(&vec![0; heading_len]).at(&temporary.output)?;
        Ok(Self { name: name.to_owned(), file, temporary, crc: crc32fast::Hasher::new() })
    }

    fn commit(mut self, records: &Records, recipe: Recipe, heading: &[u8]) -> Result<()> {
        let finished = self
            .file
            .rewind()
            .and_then(|()| self.file.write_all(heading))
            .and_then(|()| self.file.metadata());
        let (metadata, mut crc) = (finished.at(&self.temporary.output)?, crc32fast::Hasher::new());
        drop(self.file);
        crc.update(heading);
        crc.combine(&self.crc);
        let written = Written {
            len: metadata.len(),
            crc: crc.finalize(),
            modified: files::modified(&metadata),
        };
        records.append([(self.name.as_path(), recipe, written)].into_iter())?;
        self.temporary.rename()
    }
}

impl Destination {
    fn write(&mut self, bytes: &[u8], crc: &crc32fast::Hasher) -> Flow {
        let written = match self {
            Self::File(whole) => {
                whole.crc.combine(crc);
                whole.file.write_all(bytes).at(&whole.temporary.output)
            }
            Self::StandardOutput => std::io::stdout()
                .write_all(bytes)
                .and_then(|()| std::io::stdout().flush())
                .at("standard output"),
        };
        written.map_err(Halt::Fatal)
    }

    fn write_summed(&mut self, bytes: &[u8]) -> Flow {
        self.write(bytes, &crc_of(bytes))
    }
}

fn crc_of(bytes: &[u8]) -> crc32fast::Hasher {
    let mut crc = crc32fast::Hasher::new();
    crc.update(bytes);
    crc
}

pub(in crate::job) struct Serial<'a> {
    container: Container,
    /// What the user asked for, if anything.
    format: Option<Format>,
    progress: &'a Progress,
    tail: Mutex<Tail>,
}

/// What the thread whose turn it is may change.
struct Tail {
    destination: Destination,
    /// The names of a stack's rows.
    names: Option<Destination>,
    /// That of a stack's rows.
    layout: Option<Layout>,
    pictures: u64,
    is_empty: bool,
}

impl<'a> Serial<'a> {
    pub fn new(
        container: Container,
        format: Option<Format>,
        progress: &'a Progress,
        destination: Destination,
        names: Option<WholeFile>,
    ) -> Self {
        let tail = Tail {
            destination,
            names: names.map(Destination::File),
            layout: None,
            pictures: 0,
            is_empty: true,
        };
        Self { container, format, progress, tail: Mutex::new(tail) }
    }

    /// The bytes at the start of a file that [`Self::finish`] writes.
    pub fn heading_len(container: Container) -> usize {
        if container == Container::Stack { stack::HEADER_LEN } else { 0 }
    }

    /// Ends the output and, if it is a file, puts it in place. One with nothing in it is dropped,
    /// unless it mirrors a tar.
    pub fn finish(self, records: Option<&Records>, recipe: Recipe, keep_empty: bool) -> Flow {
        let Tail { mut destination, names, layout, pictures, is_empty } =
            self.tail.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner);
        if is_empty && !keep_empty {
            return Ok(());
        }
        if self.container == Container::Tar {
            destination.write_summed(&tar::END)?;
        }
        let heading = layout.map_or_else(Vec::new, |layout| stack::header(pictures, layout));
        for (destination, heading) in
            names.map(|names| (names, &[][..])).into_iter().chain([(destination, &heading[..])])
        {
            if let (Destination::File(whole), Some(records)) = (destination, records) {
                whole.commit(records, recipe, heading).map_err(Halt::Fatal)?;
            }
        }
        Ok(())
    }

    /// Takes back the pictures of a file that will never appear.
    pub fn abandon(self) {
        if let Tail { destination: Destination::File(_), pictures, .. } = *lock(&self.tail) {
            self.progress.count(|counts| counts.done -= pictures);
        }
    }
}

impl Sink for Serial<'_> {
    fn is_ordered(&self) -> bool {
        true
    }

    fn admit(&self, _: &mut Entry, _: Hasher) -> Result<Option<Recipe>> {
        Ok(Some(Recipe::default()))
    }

    fn is_bare(&self) -> bool {
        self.container == Container::Stack
    }

    fn format(&self, entry: &Entry, input: Option<Format>) -> Option<Format> {
        match (self.container, &entry.place) {
            (Container::Stack, _) => None,
            (Container::Frames, _) => self.format.or(Some(Format::Pnm)),
            (Container::Tar, Place::Member(_)) => self.format.or(input),
            (Container::Tar, _) => self.format.or(Some(Format::Png)),
        }
    }

    fn put(&self, items: Vec<Item>, bytes: &[u8], turn: &Turn) -> Flow {
        let (bytes, pictures, failure) = match self.container {
            Container::Tar => {
                let (bytes, pictures) =
                    tar::pack(&items, bytes, self.format, self.progress).map_err(Halt::Fatal)?;
                (bytes.into(), pictures, None)
            }
            Container::Stack | Container::Frames => stack::rows(&items, bytes, self.progress),
        };
        let crc = crc_of(&bytes);

        turn.wait()?;
        let mut tail = lock(&self.tail);
        if self.container == Container::Stack {
            tail.note_rows(&items[..])?;
        }
        tail.destination.write(&bytes, &crc)?;
        tail.pictures += pictures;
        tail.is_empty &= bytes.is_empty();
        self.progress.count(|counts| counts.done += pictures);
        failure.map_or(Ok(()), |error| Err(Halt::Failed(error)))
    }
}

impl Tail {
    /// Checks that rows fit the stack, and lists their names.
    fn note_rows(&mut self, items: &[Item]) -> Flow {
        let mut names = String::new();
        for Item { entry, state, .. } in
            items.iter().take_while(|item| !matches!(item.state, State::Failed(_)))
        {
            let &State::Made { layout, .. } = state else { continue };
            let first = *self.layout.get_or_insert(layout);
            if layout != first {
                return Err(entry
                    .blame(Error::input(format!(
                        "it gives {layout}, but the stack's first picture is {first}"
                    )))
                    .into());
            }
            if self.names.is_some() {
                names += &format!("{}\n", Printable(&entry.name_as_text()));
            }
        }
        self.names.as_mut().map_or(Ok(()), |list| list.write_summed(names.as_bytes()))
    }
}
