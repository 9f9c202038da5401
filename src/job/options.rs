//! The choices of a job.

use std::str::FromStr;

use super::{Faces, Fit};
use crate::error::{Error, Result, ensure};
use crate::picture::{Format, Shape, check_input};

/// How a [`Job`](super::Job) reads and writes. Start from `Options::default()`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The format of the pictures. By default it is PNG, or the one that the output's name tells;
    /// members of a tar keep theirs, and frames are PNM.
    pub format: Option<Format>,
    /// The quality of JPEG, from 1 to 100. By default 95.
    pub quality: u8,
    /// Whether to keep EXIF, which may hold a location.
    pub keep_metadata: bool,
    /// Whether to replace files that this job did not write. An input is never replaced.
    pub overwrite: bool,
    /// The part of the job that this process does.
    pub shard: Option<Shard>,
    /// The width and height to which each picture is resized first.
    pub size: Option<[usize; 2]>,
    /// How it is fitted to that size.
    pub fit: Fit,
    /// Where the faces are, for a job on whole photos.
    pub faces: Option<Faces>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            format: None,
            quality: 95,
            keep_metadata: false,
            overwrite: false,
            shard: None,
            size: None,
            fit: Fit::default(),
            faces: None,
        }
    }
}

impl Options {
    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            (1..=100).contains(&self.quality),
            "quality must be from 1 to 100, not {}",
            self.quality
        );
        ensure!(
            self.size.is_none() || self.faces.is_none(),
            "--size cannot go with faces, which are fitted by their landmarks"
        );
        self.size.map_or(Ok(()), |[width, height]| check_input(Shape::grey(width, height)))
    }

    /// The `job` of the records: a hash of all that decides an output's bytes, besides its input.
    /// Records are stored, so the text that is hashed must never change for the same job.
    pub(super) fn job_hash(&self, task: &str, may_be_jpeg: bool) -> u64 {
        let format = self.format.map_or("", Format::extension);
        let quality = if may_be_jpeg { self.quality } else { 0 };
        let size = self.size.map_or_else(String::new, |[width, height]| {
            format!("{width}x{height} {}", self.fit as u8)
        });
        xxhash_rust::xxh3::xxh3_64(
            format!("{task},{format},{quality},{},{size}", self.keep_metadata).as_bytes(),
        )
    }
}

/// One of several processes that share a job without talking to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    /// Number `index` of `count`, from 0.
    pub fn new(index: u64, count: u64) -> Result<Self> {
        ensure!(index < count, "shards count from 0, so there is no shard {index} of {count}");
        Ok(Self { index, count })
    }

    pub(super) fn count(self) -> u64 {
        self.count
    }

    pub(super) fn owns(self, key: u64) -> bool {
        key % self.count == self.index
    }
}

impl FromStr for Shard {
    type Err = Error;

    /// Reads `I/N`.
    fn from_str(text: &str) -> Result<Self> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let (index, count) = numbers.ok_or_else(|| Error::input("a shard is I/N, such as 0/4"))?;
        Self::new(index, count)
    }
}
