//! Inputs. Each pushes its entries, in a fixed order, to whoever reads it.

mod folder;
mod frames;
pub(super) mod stack;
pub(super) mod tar;

use std::collections::HashSet;
use std::io::{BufReader, Cursor, IsTerminal, Read};
use std::path::{Path, PathBuf};

use super::entry::{Content, Entry, Flow, Place};
use crate::error::{At, Error, Result, ensure};
use crate::files;
use crate::picture::{Format, MAX_FILE_BYTES, has_second_picture};

/// What a source comes across.
pub(crate) enum Found {
    Entry(Entry),
    /// A file that is no picture.
    Skipped,
    /// A folder that cannot be listed.
    Failed(Error),
}

pub(crate) type Visit<'a> = &'a mut dyn FnMut(Found) -> Flow;

pub(crate) struct Input {
    pub path: PathBuf,
    pub kind: Kind,
    /// The folder that its outputs go in, where several inputs share an output.
    pub prefix: PathBuf,
}

pub(crate) enum Kind {
    /// All pictures that were named one by one.
    Files(Vec<PathBuf>),
    Folder,
    Tar,
    Stack,
    /// Standard input, with the bytes that told what it holds.
    Stream(Stream, Vec<u8>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stream {
    Tar,
    Frames,
    Picture,
}

/// What [`Input::estimate`] counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Pictures,
    Bytes,
}

impl Unit {
    fn of_file(self, path: &Path) -> u64 {
        match self {
            Self::Pictures => 1,
            Self::Bytes => path.metadata().map_or(0, |metadata| metadata.len()),
        }
    }
}

/// Whether a path ends in an extension, in any letter case.
pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// Whether a path is named like a compressed archive, which jobs neither read nor write.
pub(super) fn is_compressed(path: &Path) -> bool {
    ["gz", "tgz", "zip", "npz"].iter().any(|kind| has_extension(path, kind))
}

impl Input {
    /// Tells what each path is. The same file named twice counts once.
    pub fn classify(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let (mut inputs, mut pictures, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for path in paths {
            if path == Path::new("-") {
                ensure!(paths.len() == 1, "standard input cannot be mixed with other inputs");
                return Ok(vec![Self::stream().at("standard input")?]);
            }
            let (metadata, name) = (path.metadata().at(path)?, files::own_name(path));
            let (kind, prefix) = match () {
                () if !seen.insert((files::identity(path).at(path)?, name.clone())) => continue,
                () if metadata.is_dir() => (Kind::Folder, name),
                () if has_extension(path, "tar") => (Kind::Tar, PathBuf::new()),
                () if has_extension(path, "npy") => (Kind::Stack, name.with_extension("")),
                () if is_compressed(path) => {
                    let help = "unpack it first; a tar can be piped: zcat FILE | couplet apply - -o OUTPUT";
                    return Err(Error::input("it is compressed").at(path).with_help(help));
                }
                () => {
                    pictures.push(path.clone());
                    continue;
                }
            };
            inputs.push(Self { path: path.clone(), kind, prefix });
        }
        if let Some(first) = pictures.first() {
            inputs.insert(
                0,
                Self { path: first.clone(), kind: Kind::Files(pictures), prefix: PathBuf::new() },
            );
        }
        if let [only] = &mut inputs[..] {
            only.prefix.clear();
        }
        Ok(inputs)
    }

    fn stream() -> Result<Self> {
        ensure!(
            !std::io::stdin().is_terminal(),
            "it is a terminal, where a tar or PNM frames should be piped"
        );
        let mut start = Vec::new();
        std::io::stdin().take(512).read_to_end(&mut start)?;
        ensure!(!start.is_empty(), "it is empty");
        let stream = match Format::of_content(&start) {
            _ if start.get(257..262) == Some(b"ustar") => Stream::Tar,
            Some(Format::Pnm) => Stream::Frames,
            Some(_) => Stream::Picture,
            None if start.starts_with(b"\x93NUMPY") => {
                return Err(Error::input("a stack cannot be piped").with_help("give its path"));
            }
            None => Stream::Tar,
        };
        Ok(Self {
            path: "standard input".into(),
            kind: Kind::Stream(stream, start),
            prefix: PathBuf::new(),
        })
    }

    /// The paths that the user gave.
    pub fn paths(&self) -> &[PathBuf] {
        match &self.kind {
            Kind::Files(paths) => paths,
            _ => std::slice::from_ref(&self.path),
        }
    }

    pub fn is_tar(&self) -> bool {
        matches!(self.kind, Kind::Tar | Kind::Stream(Stream::Tar, _))
    }

    pub fn is_stream(&self) -> bool {
        matches!(self.kind, Kind::Stream(..))
    }

    /// Whether its pictures are files of their own.
    pub fn is_loose(&self) -> bool {
        matches!(self.kind, Kind::Files(_) | Kind::Folder)
    }

    /// A quick guess at its size, which need not go on past `enough`.
    pub fn estimate(&self, unit: Unit, enough: u64) -> u64 {
        /// About the bytes that a small face takes in a tar.
        const MEMBER_BYTES: u64 = 2048;
        match &self.kind {
            Kind::Files(paths) => paths.iter().map(|path| unit.of_file(path)).sum(),
            Kind::Folder => folder::estimate(&self.path, unit, enough),
            Kind::Tar | Kind::Stack if unit == Unit::Bytes => unit.of_file(&self.path),
            Kind::Tar => Unit::Bytes.of_file(&self.path) / MEMBER_BYTES,
            Kind::Stack => stack::StackFile::open(&self.path).map_or(0, |stack| stack.count as u64),
            Kind::Stream(Stream::Picture, _) => 1,
            Kind::Stream(..) => enough,
        }
    }

    /// Visits each entry. Folders are read without the folder `except`, where the outputs go.
    pub fn read(&self, except: Option<&Path>, visit: Visit) -> Flow {
        let Self { path, kind, prefix } = self;
        let flow = match kind {
            Kind::Files(paths) => folder::read_files(paths, visit),
            Kind::Folder => folder::read(path, prefix, except, visit),
            Kind::Stack => stack::read(path, prefix, visit),
            Kind::Tar => std::fs::File::open(path)
                .map_err(Into::into)
                .and_then(|file| tar::read(path, buffered(file), visit)),
            Kind::Stream(stream, start) => {
                let reader = buffered(Cursor::new(start).chain(std::io::stdin()));
                match stream {
                    Stream::Tar => tar::read(path, reader, visit),
                    Stream::Frames => frames::read(path, reader, visit),
                    Stream::Picture => read_picture(path, reader, visit),
                }
            }
        };
        flow.map_err(|halt| halt.at(path))
    }
}

fn buffered<R: Read>(reader: R) -> BufReader<R> {
    BufReader::with_capacity(1 << 16, reader)
}

fn read_picture(path: &Path, reader: impl Read, visit: Visit) -> Flow {
    let mut bytes = Vec::new();
    reader.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    if has_second_picture(&bytes) {
        let error =
            Error::input("it holds several pictures, but only PNM frames can be told apart");
        return Err(error.with_help("give ffmpeg -c:v ppm, or pipe a tar").into());
    }
    visit(Found::Entry(row(&path.into(), Path::new(""), 0, bytes.len(), Content::Encoded(bytes))))
}

/// A picture that has a number and no name.
pub(super) fn row(
    file: &std::sync::Arc<Path>,
    prefix: &Path,
    index: usize,
    size: usize,
    content: Content,
) -> Entry {
    Entry {
        file: file.clone(),
        name: prefix.join(format!("{index:08}")),
        place: Place::Row(index),
        content,
        size: size as u64,
        address: None,
        face: 0,
    }
}
