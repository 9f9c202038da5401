//! Jobs over files.

use std::path::PathBuf;

use couplet::{Error, Faces, Job, Options, Progress, Result, Shard, Style, Task};
use pyo3::prelude::*;
use serde::Deserialize;

use crate::calls::{long, parse};
use crate::model::Model;
use crate::process::Where;

/// What Python calls [`Options`].
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keywords {
    format: Option<String>,
    quality: Option<u8>,
    keep_metadata: Option<bool>,
    overwrite: Option<bool>,
    shard: Option<[u64; 2]>,
    size: Option<[usize; 2]>,
    fit: Option<String>,
}

impl Keywords {
    fn options(self, faces: Option<Faces>) -> Result<Options> {
        let mut options = Options::default();
        options.format = self.format.map(|name| name.parse()).transpose()?;
        options.quality = self.quality.unwrap_or(options.quality);
        options.keep_metadata = self.keep_metadata.unwrap_or_default();
        options.overwrite = self.overwrite.unwrap_or_default();
        options.shard = self.shard.map(|[index, count]| Shard::new(index, count)).transpose()?;
        options.fit = self.fit.map(|name| name.parse()).transpose()?.unwrap_or_default();
        (options.size, options.faces) = (self.size, faces);
        Ok(options)
    }
}

#[derive(FromPyObject)]
pub enum Work {
    /// With whether it is reversed.
    Apply(Py<Model>, bool),
    /// With the scale of `low-res`.
    Render(String, usize),
    Align(usize, usize),
}

impl Work {
    fn task(self) -> Result<Task> {
        Ok(match self {
            Self::Apply(model, reverse) => Task::Apply(model.get().directed(reverse)?),
            Self::Render(name, scale) if name == "low-res" => {
                Task::Apply(couplet::Model::shrinking(scale)?)
            }
            Self::Render(name, _) => {
                let style = [Style::PosterEdge, Style::Halftone]
                    .into_iter()
                    .find(|style| style.name() == name);
                Task::Render(
                    style.ok_or_else(|| {
                        Error::input("a style is low-res, poster-edge or halftone")
                    })?,
                )
            }
            Self::Align(width, height) => Task::Align([width, height]),
        })
    }
}

/// Gives the summary.
#[pyfunction]
pub fn job(
    py: Python,
    work: Work,
    files: (Vec<PathBuf>, PathBuf),
    faces: (Option<PathBuf>, Option<PathBuf>),
    keywords: &str,
    place: Where,
) -> PyResult<String> {
    let ((inputs, output), (landmarks, detector)) = (files, faces);
    let (engine, task) = (place.engine(py)?, work.task().map_err(crate::calls::exception)?);
    long(py, |stop| {
        let faces =
            landmarks.map(Faces::landmarks).or(detector.map(Faces::detector)).transpose()?;
        let (has_faces, options) = (faces.is_some(), parse::<Keywords>(keywords)?.options(faces)?);
        let summary = Job::new(inputs, output, options)?.perform(
            &engine.until(stop),
            &task,
            &Progress::default(),
        )?;
        summary.warn();
        Ok(summary.to_json(&task, has_faces).to_string())
    })
}
