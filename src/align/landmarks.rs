//! A sheet of landmarks, and which of its rows belong to a picture.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::Face;
use super::columns::{self, COLUMNS, Row};
use crate::error::{At, Error, Result, ensure};
use crate::sheet;

/// The size of the largest sheet: some three million faces.
const MAX_BYTES: u64 = 256 << 20;

/// The faces that a CSV file lists, by the names of their pictures. `docs/photos.md` has the rules.
pub struct Landmarks {
    path: PathBuf,
    hash: u64,
    rows: Vec<Row>,
    /// The rows by their file's name, in lower case and without its extension.
    by_stem: HashMap<String, Vec<usize>>,
}

/// A picture whose rows are looked for.
pub(crate) struct Sought<'a> {
    /// Its whole path, with `/` between the parts.
    pub path: &'a str,
    /// How many of those parts a row must give at least: those below the input.
    pub depth: usize,
    /// Whether another picture there differs from it in its extension alone.
    pub has_twin: bool,
}

/// From the last.
fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.rsplit(['/', '\\'])
        .filter(|part| !matches!(*part, "" | "."))
        .take_while(|part| *part != "..")
}

fn stem(path: &str) -> &str {
    let name = parts(path).next().unwrap_or_default();
    name.rsplit_once('.')
        .filter(|_| crate::picture::is_picture_name(name.as_ref()))
        .map_or(name, |(stem, _)| stem)
}

impl Landmarks {
    /// Reads a sheet. A bad row is an error only for its own picture.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref()).at(path)
    }

    fn read(path: &Path) -> Result<Self> {
        let (file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
        let check = |len: u64| {
            ensure!(
                len <= MAX_BYTES,
                "it is past the limit of {} MiB for landmarks",
                MAX_BYTES >> 20
            );
            Ok(())
        };
        check(file.metadata()?.len())?;
        check(file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64)?;
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
        if is_damaged {
            return Err(Error::input("it is not UTF-8 text").with_help("save it as \"CSV UTF-8\""));
        }
        let (rows, mut by_stem) = (columns::read(&text)?, HashMap::<_, Vec<_>>::new());
        for (index, row) in rows.iter().enumerate() {
            by_stem.entry(stem(&row.name).to_lowercase()).or_default().push(index);
        }
        Ok(Self { path: path.to_owned(), hash: xxhash_rust::xxh3::xxh3_64(&bytes), rows, by_stem })
    }

    /// The faces of the picture with this path, in the order of their rows.
    pub fn faces(&self, picture: &str) -> Result<Vec<Face>> {
        self.faces_in(&self.find(&Sought {
            path: picture,
            depth: parts(picture).count(),
            has_twin: false,
        }))
    }

    pub(crate) fn faces_in(&self, rows: &[usize]) -> Result<Vec<Face>> {
        let mut faces = Vec::new();
        for &row in rows {
            let face =
                self.rows[row].face.clone().map_err(|error| error.within(self.path.display()))?;
            if !faces.contains(&face) {
                faces.push(face);
            }
        }
        Ok(faces)
    }

    /// The rows whose names end the picture's path. Those that differ from it in letter case or in
    /// their extension count only if none agrees better.
    pub(crate) fn find(&self, &Sought { path, depth, has_twin }: &Sought) -> Vec<usize> {
        // Some systems store an accent apart from its letter.
        let path = &path.nfc().collect::<String>();
        let agreement = |&row: &usize| {
            let name = &self.rows[row].name;
            let pairs = || parts(name).zip(parts(path));
            let is_alike = |(a, b): (&str, &str)| a == b || a.to_lowercase() == b.to_lowercase();
            let has_extension = pairs().take(1).all(is_alike);
            let fits = (depth..=parts(path).count()).contains(&parts(name).count())
                && pairs().skip(1).all(is_alike)
                && (has_extension || !has_twin);
            let has_case = stem(name) == stem(path) && pairs().skip(1).all(|(a, b)| a == b);
            fits.then_some(((has_case, has_extension), row))
        };
        let rows = self.by_stem.get(&stem(path).to_lowercase()).into_iter().flatten();
        let rows: Vec<_> = rows.filter_map(agreement).collect();
        let best = rows.iter().map(|(agreement, _)| *agreement).max();
        rows.into_iter()
            .filter_map(|(agreement, row)| (Some(agreement) == best).then_some(row))
            .collect()
    }

    /// A row's name, if it has more parts than `depth`.
    pub(crate) fn deeper_name(&self, row: usize, depth: usize) -> Option<&str> {
        Some(self.rows[row].name.as_str()).filter(|name| parts(name).count() > depth)
    }

    /// Each row's line and name.
    pub(crate) fn names(&self) -> impl ExactSizeIterator<Item = (u64, &str)> {
        self.rows.iter().map(|row| (row.line, row.name.as_str()))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Of the file's bytes.
    pub(crate) fn hash(&self) -> u64 {
        self.hash
    }
}

impl std::fmt::Debug for Landmarks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Landmarks")
            .field("path", &self.path)
            .field("rows", &self.rows.len())
            .finish()
    }
}

/// The bytes of a sheet that reads back as exactly these faces.
pub(crate) fn sheet_of<'a>(faces: impl Iterator<Item = (&'a str, &'a Face)>) -> Result<Vec<u8>> {
    let rows = faces.map(|(name, &Face { eyes, nose, mouth })| {
        let points = eyes
            .map(Some)
            .into_iter()
            .chain([nose])
            .chain([0, 1].map(|corner| mouth.map(|own| own[corner])));
        let cells = points.flat_map(|point| {
            [0, 1].map(|axis| point.map(|own| own[axis].to_string()).unwrap_or_default())
        });
        [sheet::guarded(name)].into_iter().chain(cells).collect()
    });
    sheet::write(&COLUMNS, rows)
}
