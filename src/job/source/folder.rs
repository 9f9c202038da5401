//! Pictures in folders, in order of their paths. One folder is listed at a time, so work starts
//! as soon as the first is known.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Found, Unit, Visit};
use crate::error::{At, Error, Result};
use crate::files::{self, Identity};
use crate::job::entry::{Content, Entry, Flow, Place};
use crate::job::records::FOLDER;
use crate::picture::is_picture_name;

/// Reads pictures that were named one by one, whatever their extensions.
pub(super) fn read_files(paths: &[PathBuf], visit: Visit) -> Flow {
    let mut files: Vec<_> = paths
        .iter()
        .map(|path| (files::own_name(path), path, files::real(files::folder_of(path))))
        .collect();
    files.sort();
    let shared = shared_keys(
        files
            .iter()
            .map(|(name, _, folder)| files::folded_hash(&folder.join(name).with_extension(""))),
    );
    for (name, path, folder) in files {
        let real = folder.join(&name);
        let keeps_extension = shared.contains(&files::folded_hash(&real.with_extension("")));
        visit(Found::Entry(entry(path, name, &real, keeps_extension, false)))?;
    }
    Ok(())
}

pub(super) fn read(root: &Path, prefix: &Path, except: Option<&Path>, visit: Visit) -> Flow {
    Walk { except, open: Vec::new(), visit }.folder(root, prefix)
}

/// Counts the files with a picture's name, in any order and without following links, up to `enough`.
pub(super) fn estimate(folder: &Path, unit: Unit, enough: u64) -> u64 {
    let (mut children, mut count) = (folder.read_dir().into_iter().flatten().flatten(), 0);
    while count < enough
        && let Some(child) = children.next()
    {
        count += match child.file_type().is_ok_and(|kind| kind.is_dir()) {
            true => estimate(&child.path(), unit, enough - count),
            false if is_picture_name(child.file_name().as_ref()) => unit.of_file(&child.path()),
            false => 0,
        };
    }
    count
}

struct Walk<'a> {
    /// It may come to exist during the walk.
    except: Option<&'a Path>,
    /// The folders above this one. A link to one of them is a loop.
    open: Vec<Identity>,
    visit: Visit<'a>,
}

impl Walk<'_> {
    fn holds_outputs(&self, folder: Identity) -> bool {
        let outputs = self.except.and_then(|except| files::identity(except).ok());
        !self.open.is_empty() && outputs == Some(folder)
    }

    fn folder(&mut self, folder: &Path, prefix: &Path) -> Flow {
        let (identity, children) = match files::identity(folder)
            .at(folder)
            .and_then(|identity| Ok((identity, list(folder).at(folder)?)))
        {
            Ok((identity, _)) if self.holds_outputs(identity) => return Ok(()),
            Ok((identity, _)) if self.open.contains(&identity) => {
                log::info!("skipping {}: it is a link to a folder above it", folder.display());
                return (self.visit)(Found::Skipped);
            }
            Ok(listed) => listed,
            Err(error) => return (self.visit)(Found::Failed(error)),
        };
        let stem = |name: &OsString| files::folded_hash(&Path::new(name).with_extension(""));
        let shared = shared_keys(
            children
                .iter()
                .filter(|(name, is_folder)| !is_folder && is_picture_name(name.as_ref()))
                .map(|(name, _)| stem(name)),
        );
        let real = files::real(folder);

        self.open.push(identity);
        for (name, is_folder) in children {
            if is_folder {
                self.folder(&folder.join(&name), &prefix.join(&name))?;
            } else if is_picture_name(name.as_ref()) {
                let keeps_extension = !shared.is_empty() && shared.contains(&stem(&name));
                (self.visit)(Found::Entry(entry(
                    &folder.join(&name),
                    prefix.join(&name),
                    &real.join(&name),
                    keeps_extension,
                    true,
                )))?;
            } else if name.as_encoded_bytes().contains(&b'.') || folder.join(&name).exists() {
                (self.visit)(Found::Skipped)?;
            } else {
                // It may well stand for a folder on a disk that is not mounted.
                let error = Error::input("it is a link that leads nowhere");
                (self.visit)(Found::Failed(error.at(folder.join(&name))))?;
            }
        }
        self.open.pop();
        Ok(())
    }
}

/// The names in a folder, and whether each is a folder or a link to one.
fn list(folder: &Path) -> std::io::Result<Vec<(OsString, bool)>> {
    let mut children = Vec::new();
    for child in folder.read_dir()? {
        let child = child?;
        let (name, kind) = (child.file_name(), child.file_type()?);
        if name != FOLDER {
            children.push((name, kind.is_dir() || (kind.is_symlink() && child.path().is_dir())));
        }
    }
    // A folder sorts as its name and a slash, as the paths below it would.
    fn key((name, is_folder): &(OsString, bool)) -> impl Iterator<Item = &u8> {
        name.as_encoded_bytes().iter().chain(is_folder.then_some(&b'/'))
    }
    children.sort_unstable_by(|a, b| if a.1 || b.1 { key(a).cmp(key(b)) } else { a.0.cmp(&b.0) });
    Ok(children)
}

/// The keys that occur more than once.
fn shared_keys(keys: impl Iterator<Item = u128>) -> HashSet<u128> {
    let mut repeats = HashMap::new();
    for key in keys {
        repeats.entry(key).and_modify(|repeats| *repeats = true).or_insert(false);
    }
    repeats.into_iter().filter_map(|(key, repeats)| repeats.then_some(key)).collect()
}

fn entry(
    path: &Path,
    name: PathBuf,
    real: &Path,
    keeps_extension: bool,
    must_be_regular: bool,
) -> Entry {
    // Opening a named pipe that merely lies in a folder would wait for ever.
    let metadata: Result<_> = path.metadata().map_err(Into::into).and_then(|metadata| {
        match must_be_regular && !metadata.is_file() {
            true => Err(Error::input("it is not a regular file")),
            false => Ok(metadata),
        }
    });
    let (size, stamp) =
        metadata.as_ref().map_or((0, 0), |metadata| (metadata.len(), files::stamp(metadata)));
    let content = metadata.map_or_else(Content::Refused, |_| Content::Unread);
    Entry {
        file: path.into(),
        name,
        place: Place::File { keeps_extension, stamp },
        content,
        size,
        address: Some(files::path_hash(real) as u64),
        face: 0,
    }
}
