//! What a job does to its pictures.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Mutex;

use super::faces::Finder;
use super::ledger::Ledger;
use super::{Options, Progress};
use crate::backend::cpu::LANES;
use crate::engine::describe;
use crate::picture::{Shape, Style};
use crate::{Engine, Error, Model, PhotoRunner, Result, Runner, files, lock};

/// What a [`Job`](super::Job) does to each picture.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Task {
    /// Applies a model. With [`Options::faces`], an aligned one is applied to the faces in photos.
    Apply(Model),
    /// Renders a style, on the CPU.
    Render(Style),
    /// Fits each of [`Options::faces`] to a frame of this width and height, on the CPU.
    Align([usize; 2]),
}

/// A task that is ready to run.
pub(super) enum Action<'a> {
    /// On whole batches. The others take one picture at a time.
    Apply(Box<Runner>),
    Render(Style),
    Photos(Box<PhotoRunner>, Finder<'a>),
    /// A pipe has no ledger.
    Align([usize; 2], Finder<'a>, Option<Box<Ledger>>),
}

/// What all threads of a job share.
pub(super) struct Work<'a> {
    pub action: Action<'a>,
    pub engine: &'a Engine,
    pub options: &'a Options,
    pub progress: &'a Progress,
    /// Output names that are taken, ignoring case. Every shard claims every input's, so all agree.
    pub claimed: Mutex<HashSet<u128>>,
}

impl Work<'_> {
    pub fn is_stopped(&self) -> bool {
        self.progress.is_stopped() || self.engine.check_stop().is_err()
    }

    /// What runs on batches of prepared pictures. Without it, they are the outputs.
    pub fn runner(&self) -> Option<&Runner> {
        if let Action::Apply(runner) = &self.action { Some(runner) } else { None }
    }

    pub fn finder(&self) -> Option<&Finder<'_>> {
        match &self.action {
            Action::Photos(_, finder) | Action::Align(_, finder, _) => Some(finder),
            Action::Apply(_) | Action::Render(_) => None,
        }
    }

    /// The pictures in a full parcel. Photos take long, so few at a time spread them evenly.
    pub fn batch(&self) -> usize {
        self.runner().map_or(if self.finder().is_some() { 8 } else { LANES }, Runner::batch)
    }

    pub fn device(&self) -> String {
        match &self.action {
            Action::Apply(runner) => runner.device(),
            Action::Photos(runner, _) => runner.device(),
            Action::Render(_) | Action::Align(..) => describe(None),
        }
    }

    /// What tells this task from others in the records. It must never change for the same task.
    /// Faces count as a part of the input.
    pub fn identity(&self) -> String {
        match &self.action {
            Action::Apply(runner) => runner.model().checksum().to_owned(),
            Action::Render(style) => style.name().to_owned(),
            Action::Photos(runner, _) => format!("photos with {}", runner.checksums()),
            Action::Align([width, height], ..) => format!("align {width}x{height}"),
        }
    }

    /// Refuses a picture that cannot be used, before it is decoded.
    pub fn accept(&self, input: Shape) -> Result<()> {
        let shape =
            self.options.size.map_or(input, |[width, height]| Shape { width, height, ..input });
        match &self.action {
            Action::Apply(runner) => runner.output_shape(shape).map(drop),
            Action::Photos(runner, _) => runner.output_shape(shape).map(drop),
            Action::Render(_) | Action::Align(..) => Ok(()),
        }
    }

    pub fn claim(&self, name: &Path) -> Result<()> {
        match lock(&self.claimed).insert(files::folded_hash(name)) {
            true => Ok(()),
            false => {
                Err(Error::input(format!("another input also gives the output {}", name.display())))
            }
        }
    }
}
