//! What a job has done so far, and in the end.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::Task;
use super::entry::Entry;
use crate::error::counted;
use crate::picture::Loss;
use crate::{Error, lock};

/// Counts that grow as a job runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Pictures that were made and kept.
    pub done: u64,
    /// Output files that an earlier run had finished.
    pub already_done: u64,
    /// Files that are no pictures.
    pub skipped: u64,
    /// Inputs that failed.
    pub failed: u64,
    /// Faces that were found, in a job on whole photos.
    pub faces: u64,
    /// Those that were too large for an enlarging model, and were left to `photo`.
    pub large_faces: u64,
    /// Pictures in which no face was found.
    pub without_face: u64,
    /// The bytes of input that have been dealt with, in any of these ways.
    pub input_bytes: u64,
}

/// How a job ended.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// What became of the inputs.
    pub counts: Counts,
    /// Each input that failed, in order of path.
    pub failures: Vec<Error>,
    /// The names of the pictures without a face, in order.
    pub faceless: Vec<String>,
    /// The rows of the landmarks that name no picture, and a message about them. Only a job that saw
    /// all its pictures can tell.
    pub unused_rows: Option<(u64, Error)>,
    /// How many pictures lost something that their output format cannot hold.
    pub losses: BTreeMap<Loss, u64>,
    /// What ended the job early. Finished outputs are kept, and another run does the rest.
    pub error: Option<Error>,
    /// Whether [`Progress::stop`] ended it early.
    pub stopped: bool,
    /// What ran the model.
    pub device: String,
    /// The time that it took.
    pub seconds: f64,
}

impl Summary {
    /// Whether everything was done.
    pub fn is_complete(&self) -> bool {
        self.failures.is_empty() && self.error.is_none() && !self.stopped
    }

    /// Logs what did not fail, but may surprise.
    #[doc(hidden)]
    pub fn warn(&self) {
        for (loss, &count) in &self.losses {
            log::warn!(
                "dropped the {loss} of {}, which the output cannot hold",
                counted(count, "picture")
            );
        }
        if let Some((_, error)) = &self.unused_rows {
            log::warn!("{error}; {}", error.help().unwrap_or_default());
        }
        if let [first, ..] = &self.faceless[..] {
            log::warn!(
                "no face in {}, such as {first}",
                counted(self.counts.without_face, "picture")
            );
        }
    }

    /// What `--json` prints.
    #[doc(hidden)]
    pub fn to_json(&self, task: &Task, has_faces: bool) -> serde_json::Value {
        let Counts { done, already_done, skipped, failed, faces, without_face, .. } = self.counts;
        let mut json = json!({
            "model": if let Task::Apply(model) = task { Some(model.name()) } else { None },
            "device": self.device,
            "seconds": self.seconds,
            "done": done,
            "already_done": already_done,
            "skipped": skipped,
            "failed": failed,
            "failures": self.failures,
            "dropped": self.losses,
            "stopped": self.stopped,
            "error": self.error,
        });
        if has_faces {
            (json["faces"], json["without_face"]) = (faces.into(), without_face.into());
            json["large_faces"] = self.counts.large_faces.into();
            json["faceless"] = json!(self.faceless);
            json["unused_rows"] = self.unused_rows.as_ref().map_or(0, |(count, _)| *count).into();
        }
        json
    }
}

/// Lets another thread watch a job and stop it. Each run needs its own.
#[derive(Debug, Default)]
pub struct Progress {
    summary: Mutex<Summary>,
    stop: AtomicBool,
}

impl Progress {
    /// The counts so far.
    pub fn counts(&self) -> Counts {
        lock(&self.summary).counts
    }

    /// The failures so far, in the order in which they happened, without the first `seen`.
    pub fn failures_after(&self, seen: usize) -> Vec<Error> {
        lock(&self.summary).failures.get(seen..).unwrap_or_default().to_vec()
    }

    /// Asks the job to end once the batches in hand are written.
    pub fn stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    /// Whether [`Self::stop`] was called.
    pub fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    pub(super) fn count(&self, change: impl FnOnce(&mut Counts)) {
        change(&mut lock(&self.summary).counts);
    }

    pub(super) fn fail(&self, error: Error) {
        let mut summary = lock(&self.summary);
        summary.counts.failed += 1;
        summary.failures.push(error);
    }

    pub(super) fn found(&self, entry: &Entry, faces: usize) {
        let mut summary = lock(&self.summary);
        summary.counts.faces += faces as u64;
        if faces == 0 {
            summary.counts.without_face += 1;
            summary.faceless.push(entry.name_as_text());
        }
    }

    pub(super) fn lose(&self, losses: Vec<Loss>) {
        for loss in losses {
            *lock(&self.summary).losses.entry(loss).or_default() += 1;
        }
    }

    pub(super) fn summary(&self) -> Summary {
        let mut summary = lock(&self.summary).clone();
        summary.failures.sort_by(|a, b| (a.path(), a.cause()).cmp(&(b.path(), b.cause())));
        summary.faceless.sort_unstable();
        summary
    }
}
