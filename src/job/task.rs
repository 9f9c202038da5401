//! What a job does to its pictures.

use super::{Options, Progress};
use crate::backend::cpu::LANES;
use crate::engine::describe;
use crate::picture::{Raster, Shape, Style, with_level};
use crate::{Model, Result, Runner};

/// What a [`Job`](super::Job) does to each picture.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Task {
    /// Applies a model.
    Apply(Model),
    /// Renders a style, on the CPU.
    Render(Style),
}

/// A task that is ready to run.
pub(super) enum Action {
    /// On whole batches.
    Apply(Box<Runner>),
    Render(Style),
}

/// What all threads of a job share.
pub(super) struct Work<'a> {
    pub action: &'a Action,
    pub options: &'a Options,
    pub progress: &'a Progress,
}

impl Work<'_> {
    /// What runs on batches of prepared pictures. Without it, they are the outputs.
    pub fn runner(&self) -> Option<&Runner> {
        match self.action {
            Action::Apply(runner) => Some(runner),
            Action::Render(_) => None,
        }
    }

    /// The pictures in a full parcel.
    pub fn batch(&self) -> usize {
        self.runner().map_or(LANES, Runner::batch)
    }

    pub fn device(&self) -> String {
        self.runner().map_or_else(|| describe(None), Runner::device)
    }

    /// What tells this task from others in the records. It must never change for the same task.
    pub fn identity(&self) -> String {
        match self.action {
            Action::Apply(runner) => runner.model().checksum().to_owned(),
            Action::Render(style) => style.name().to_owned(),
        }
    }

    /// Refuses a picture that cannot be used, before it is decoded.
    pub fn accept(&self, input: Shape) -> Result<()> {
        let shape =
            self.options.size.map_or(input, |[width, height]| Shape { width, height, ..input });
        self.runner().map_or(Ok(()), |runner| runner.output_shape(shape).map(drop))
    }

    /// All that is done to one picture by itself.
    pub fn prepare(&self, mut raster: Raster) -> Raster {
        let Options { size, fit, keep_metadata, .. } = *self.options;
        if let Some(size) = size {
            raster = fit.resize(raster, size);
        }
        if !keep_metadata {
            (raster.metadata.exif, raster.metadata.other) = (None, false);
        }
        match self.action {
            Action::Apply(_) => raster,
            Action::Render(style) => with_level!(raster.layout.depth, |T| {
                let mut levels = raster.levels::<T>().into_owned();
                style.render_in_place(raster.layout.shape, &mut levels);
                raster.with_levels(raster.layout.shape, levels)
            }),
        }
    }
}
