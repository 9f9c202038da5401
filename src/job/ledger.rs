//! The landmarks behind each aligned face, and the sheet that is made of them.
//!
//! As with the records, each process appends to a log of its own, before its outputs appear. So the
//! sheet is whole after a kill, a run that goes on detects nothing twice, and shards share one sheet.
//! `docs/jobs.md` specifies the format.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::faces::Finder;
use super::records::{self, FOLDER};
use crate::align::sheet_of;
use crate::error::{At, Error, Result};
use crate::{Face, files, lock};

pub(super) const SHEET: &str = "landmarks.csv";
const EXTENSION: &str = "faces";

/// One line of a log.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line {
    Picture(String, Picture),
    /// The hash of a sheet that is about to be written.
    Sheet(u64),
}

#[derive(Clone, Serialize, Deserialize)]
struct Picture {
    /// Of two lines for one name, the higher counts.
    version: u64,
    /// A hash of the picture's content, and of what its faces came from.
    source: u64,
    faces: Vec<Face>,
    /// If a sheet gave them, a hash of the picture's content alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    listed: Option<u64>,
}

#[derive(Default)]
struct Logs {
    pictures: BTreeMap<String, Picture>,
    sheets: HashSet<u64>,
}

pub(super) struct Ledger {
    sheet: PathBuf,
    /// Whether this run's landmarks come from that sheet.
    pub is_read: bool,
    /// The start of the names of this sheet's logs.
    prefix: String,
    earlier: Logs,
    log: Mutex<Option<File>>,
    /// Where the output is one file, which is made whole, the pictures of this run.
    only: Option<Mutex<HashSet<String>>>,
}

impl Ledger {
    /// For the sheet beside a file, or in a folder. It creates nothing yet.
    pub fn open(output: &Path, is_folder: bool, finder: &Finder) -> Result<Self> {
        let sheet = if is_folder { output.join(SHEET) } else { output.with_extension(SHEET) };
        let prefix = format!("{:032x}.", files::path_hash(&files::own_name(&sheet)));
        let only = (!is_folder).then(Mutex::default);
        let ledger = Self {
            is_read: finder.reads(&sheet),
            sheet,
            prefix,
            earlier: Logs::default(),
            log: Mutex::default(),
            only,
        };
        Ok(Self { earlier: ledger.read()?, ..ledger })
    }

    fn folder(&self) -> PathBuf {
        files::folder_of(&self.sheet).join(FOLDER)
    }

    /// A line that a kill left unfinished is passed over.
    fn read(&self) -> Result<Logs> {
        let mut logs = Logs::default();
        let is_own = |path: &PathBuf| {
            path.extension().is_some_and(|own| own == EXTENSION)
                && path
                    .file_name()
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(self.prefix.as_bytes()))
        };
        for path in self
            .folder()
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|child| child.path())
            .filter(is_own)
        {
            for line in BufReader::new(File::open(&path).at(&path)?).split(b'\n') {
                match serde_json::from_slice(&line.at(&path)?) {
                    Ok(Line::Sheet(hash)) => logs.sheets.extend([hash]),
                    Ok(Line::Picture(name, own)) => {
                        let rank = |picture: &Picture| (picture.version, picture.source);
                        if logs.pictures.get(&name).is_none_or(|other| rank(other) < rank(&own)) {
                            logs.pictures.insert(name, own);
                        }
                    }
                    Err(_) => {}
                }
            }
        }
        Ok(logs)
    }

    fn append(&self, line: &Line) -> Result<()> {
        let (mut log, mut text) =
            (lock(&self.log), serde_json::to_vec(line).map_err(Error::input)?);
        let file = match &mut *log {
            Some(file) => file,
            None => {
                let path = self.folder().join(format!(
                    "{}{:016x}.{EXTENSION}",
                    self.prefix,
                    records::fresh_id()
                ));
                log.insert(
                    std::fs::create_dir_all(self.folder())
                        .and_then(|()| File::create_new(path))
                        .at(self.folder())?,
                )
            }
        };
        text.push(b'\n');
        file.write_all(&text).at(self.folder())
    }

    /// The faces that an earlier run found in the same picture in the same way, or was given for it.
    /// So no detector undoes a correction.
    pub fn recall(&self, name: &str, source: u64, content: u64) -> Option<Vec<Face>> {
        let own = self.earlier.pictures.get(name)?;
        (own.source == source || own.listed == Some(content)).then(|| own.faces.clone())
    }

    pub fn note(
        &self,
        name: String,
        source: u64,
        (content, is_listed): (u64, bool),
        faces: &[Face],
    ) -> Result<()> {
        if let Some(names) = &self.only {
            lock(names).insert(name.clone());
        }
        match self.earlier.pictures.get(&name) {
            Some(own)
                if (own.source == source || own.listed == Some(content)) && own.faces == faces =>
            {
                Ok(())
            }
            earlier => {
                let version = earlier.map_or(0, |own| own.version.saturating_add(1));
                self.append(&Line::Picture(
                    name,
                    Picture {
                        version,
                        source,
                        faces: faces.to_vec(),
                        listed: is_listed.then_some(content),
                    },
                ))
            }
        }
    }

    /// Brings the sheet up to date with all logs. Another shard may do so at the same time and rename
    /// an older sheet into place, so each looks again after it has written.
    pub fn publish(&self, overwrite: bool) -> Result<()> {
        loop {
            // A sheet is in a log before it is in its place, so it is read first.
            let there = self
                .sheet
                .symlink_metadata()
                .ok()
                .map(|_| std::fs::read(&self.sheet))
                .transpose()
                .at(&self.sheet)?;
            let (Logs { mut pictures, sheets }, only) =
                (self.read()?, self.only.as_ref().map(lock));
            pictures.retain(|name, _| only.as_ref().is_none_or(|names| names.contains(name)));
            let mut faces = pictures
                .iter()
                .flat_map(|(name, own)| own.faces.iter().map(move |face| (name.as_str(), face)))
                .peekable();
            if faces.peek().is_none() && (there.is_none() || only.is_some()) {
                return Ok(());
            }
            let bytes = sheet_of(faces)?;
            match there {
                Some(there) if there == bytes => return Ok(()),
                Some(there) if !overwrite && !sheets.contains(&xxh3_64(&there)) => {
                    let cause = "it exists, and this job did not write it or it was changed since; --overwrite replaces it";
                    let help = "if you corrected it, first run with it as --landmarks, which keeps the corrections";
                    return Err(Error::input(cause).at(&self.sheet).with_help(help));
                }
                _ => {}
            }
            self.append(&Line::Sheet(xxh3_64(&bytes)))?;
            files::write_whole(&self.sheet, &bytes).at(&self.sheet)?;
            if only.is_some() {
                return Ok(());
            }
        }
    }
}
