//! `couplet render`.

use crate::{Error, Model, Options, Result, Style, Task};
use clap::{Args, ValueEnum};

use super::Global;
use super::apply::Files;
use super::output::Outcome;

#[derive(Args)]
pub struct Render {
    #[arg(value_name = "STYLE")]
    kind: Kind,
    /// For low-res, how many times to shrink [default: 4]
    #[arg(long, value_name = "N")]
    scale: Option<usize>,
    #[command(flatten)]
    pub files: Files,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// Antialiased bicubic shrinking, as `train` and `eval` make their sources
    LowRes,
    /// Five tones of each colour, with black ink along edges
    PosterEdge,
    /// Dots on a screen at 45 degrees
    Halftone,
}

impl Render {
    pub fn run(self, global: &Global) -> Result<Outcome> {
        let task = match (self.kind, self.scale) {
            (Kind::LowRes, scale) => Task::Apply(Model::shrinking(scale.unwrap_or(4))?),
            (_, Some(_)) => {
                return Err(Error::input("--scale is for low-res alone: a style keeps the size"));
            }
            (Kind::PosterEdge, None) => Task::Render(Style::PosterEdge),
            (Kind::Halftone, None) => Task::Render(Style::Halftone),
        };
        self.files.run(global, &task, Options::default())
    }
}
