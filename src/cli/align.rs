//! `couplet align`, and the flags that say where faces are.

use std::path::PathBuf;

use crate::{Faces, Options, Result, Task};
use clap::{ArgGroup, Args};

use super::apply::Files;
use super::output::Outcome;
use super::{Global, pair};

#[derive(Args)]
#[command(group(ArgGroup::new("faces").args(["landmarks", "detector"]).required(true)))]
pub struct Align {
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    faces: FaceFlags,
    /// The size of the frame
    #[arg(long, value_name = "WxH", value_parser = pair, default_value = "96x120")]
    size: [usize; 2],
}

impl Align {
    pub fn run(self, global: &Global) -> Result<Outcome> {
        let options = Options { faces: self.faces.open()?, ..Options::default() };
        self.files.run(global, &Task::Align(self.size), options)
    }
}

#[derive(Args)]
pub struct FaceFlags {
    /// A sheet with a row for each face: its file, its eyes, and perhaps its nose and mouth
    #[arg(long, value_name = "CSV", conflicts_with = "detector")]
    landmarks: Option<PathBuf>,
    /// Find the faces with YuNet, from this file of its makers
    #[arg(long, value_name = "ONNX")]
    detector: Option<PathBuf>,
}

impl FaceFlags {
    pub fn open(&self) -> Result<Option<Faces>> {
        self.landmarks
            .as_ref()
            .map(Faces::landmarks)
            .or(self.detector.as_ref().map(Faces::detector))
            .transpose()
    }
}
