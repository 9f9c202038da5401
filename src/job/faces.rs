//! Where a job gets each picture's faces from.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use xxhash_rust::xxh3::xxh3_64;

use super::entry::{Entry, Place};
use crate::align::Sought;
use crate::picture::{Raster, with_level};
use crate::{Detector, Error, Face, Landmarks, Result, files};

/// Where the faces of a job's pictures are.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Faces {
    /// Where a sheet says.
    Landmarks(Arc<Landmarks>),
    /// Where a detector finds them.
    Detector(Arc<Detector>),
}

impl Faces {
    /// From a CSV file.
    pub fn landmarks(path: impl AsRef<Path>) -> Result<Self> {
        Landmarks::open(path).map(|own| Self::Landmarks(own.into()))
    }

    /// From YuNet's ONNX file.
    pub fn detector(path: impl AsRef<Path>) -> Result<Self> {
        Detector::open(path).map(|own| Self::Detector(own.into()))
    }
}

/// What is known of a picture's faces before it is decoded.
#[derive(Clone)]
pub(super) enum Known<'a> {
    Listed(Vec<Face>),
    Pending(&'a Detector),
}

impl Known<'_> {
    /// It changes whenever the faces could.
    pub fn hash(&self) -> u64 {
        match self {
            Self::Listed(faces) => hash_of(faces),
            Self::Pending(detector) => detector.hash(),
        }
    }

    pub fn find(self, picture: &Raster) -> Result<Vec<Face>> {
        match self {
            Self::Listed(faces) => Ok(faces),
            Self::Pending(detector) => {
                with_level!(picture.layout.depth, |T| detector
                    .faces::<T>(picture.layout.shape, &picture.levels()))
            }
        }
    }
}

/// Of the points that a fit uses.
pub(super) fn hash_of(faces: &[Face]) -> u64 {
    let points: Vec<_> =
        faces.iter().map(|face| [face.eyes, face.mouth.unwrap_or_default()]).collect();
    xxh3_64(bytemuck::cast_slice(&points))
}

/// The faces of one run.
pub(super) struct Finder<'a> {
    faces: &'a Faces,
    /// Whether a picture had each row of the sheet.
    used: Vec<AtomicBool>,
}

impl<'a> Finder<'a> {
    pub fn new(faces: &'a Faces) -> Self {
        let rows = if let Faces::Landmarks(sheet) = faces { sheet.names().len() } else { 0 };
        Self { faces, used: (0..rows).map(|_| AtomicBool::new(false)).collect() }
    }

    /// Of the sheet or the detector.
    pub fn hash(&self) -> u64 {
        match self.faces {
            Faces::Landmarks(sheet) => sheet.hash(),
            Faces::Detector(detector) => detector.hash(),
        }
    }

    /// Whether the landmarks are read from this file.
    pub fn reads(&self, path: &Path) -> bool {
        let Faces::Landmarks(sheet) = self.faces else { return false };
        files::identity(path)
            .is_ok_and(|own| files::identity(sheet.path()).is_ok_and(|other| own == other))
    }

    pub fn known(&self, entry: &Entry) -> Result<Known<'a>> {
        let sheet = match self.faces {
            Faces::Landmarks(sheet) => sheet,
            Faces::Detector(detector) => return Ok(Known::Pending(detector)),
        };
        let file = std::path::absolute(&entry.file)?;
        let (path, has_twin) = match entry.place {
            Place::File { keeps_extension, .. } => (file, keeps_extension),
            Place::Member(_) => (file.join(&entry.name), false),
            Place::Row(_) => (entry.name.clone(), false),
        };
        let (text, depth) =
            (files::portable(&path), entry.name.iter().filter(|part| *part != ".").count());
        let mut rows =
            sheet.find(&Sought { path: &String::from_utf8_lossy(&text), depth, has_twin });
        // In a folder `a` that holds another `a`, the row `a/b.png` is the inner picture's.
        let is_another = |name: &str| {
            let other = path.ancestors().nth(depth).map(|root| root.join(name));
            other.is_some_and(|other| {
                files::identity(&other)
                    .is_ok_and(|other| files::identity(&path).is_ok_and(|own| own != other))
            })
        };
        rows.retain(|&row| !sheet.deeper_name(row, depth).is_some_and(is_another));
        rows.iter().for_each(|&row| self.used[row].store(true, Ordering::Relaxed));
        sheet.faces_in(&rows).map(Known::Listed)
    }

    /// The number of rows that no picture had, and what to say of them.
    pub fn unused(&self) -> Option<(u64, Error)> {
        let Faces::Landmarks(sheet) = self.faces else { return None };
        let mut unused =
            sheet.names().zip(&self.used).filter(|(_, used)| !used.load(Ordering::Relaxed));
        let (((line, name), _), count) = (unused.next()?, 1 + unused.count());
        let cause = format!(
            "{count} of its {} rows name no picture among the inputs, such as \"{name}\" on line {line}",
            self.used.len()
        );
        let help = "a row names a picture by its path below the input folder";
        Some((count as u64, Error::input(cause).at(sheet.path()).with_help(help)))
    }
}
