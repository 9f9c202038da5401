//! `couplet render`.

use clap::{Args, ValueEnum};
use couplet::{Model, Options, Result};

use super::Global;
use super::apply::Files;
use super::output::Outcome;

#[derive(Args)]
pub struct Render {
    style: Style,
    /// How many times to shrink
    #[arg(long, default_value_t = 4, value_name = "N")]
    scale: usize,
    #[command(flatten)]
    pub files: Files,
}

#[derive(Clone, Copy, ValueEnum)]
enum Style {
    /// Antialiased bicubic shrinking, as `train` and `eval` make their sources
    LowRes,
}

impl Render {
    pub fn run(self, global: &Global) -> Result<Outcome> {
        let model = match self.style {
            Style::LowRes => Model::shrinking(self.scale)?,
        };
        self.files.run(global, &model, Options::default())
    }
}
