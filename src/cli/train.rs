//! `couplet train`.

use std::path::PathBuf;
use std::time::Instant;

use clap::{Args, ValueEnum};
use couplet::{Csl, Error, Method, Model, Printable, Result};
use serde_json::json;

use super::output::{Outcome, counted};
use super::{Data, Global, pair};

#[derive(Args)]
pub struct Train {
    #[command(flatten)]
    data: Data,
    /// The model file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Replace the output even if it is not a model
    #[arg(long)]
    overwrite: bool,
    /// How to learn
    #[arg(long, default_value = "csl")]
    method: Name,
    /// On one device, one seed gives one file
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// Gaussians in the mixture, from 1 (plain CSL) to 32 [default: up to 4, as the data allows]
    #[arg(long, value_name = "K")]
    components: Option<usize>,
    /// Dimensions of the hidden spaces [default: up to 20, as the data allows]
    #[arg(long, value_name = "D")]
    dim: Option<usize>,
    /// The size of a patch, in source pixels [default: a sixth of each side, and at least 4]
    #[arg(long, value_name = "WxH", value_parser = pair)]
    patch: Option<[usize; 2]>,
    /// Columns and rows of patches [default: enough to overlap by half]
    #[arg(long, value_name = "CxR", value_parser = pair)]
    grid: Option<[usize; 2]>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    /// Coupled Space Learning
    Csl,
}

impl Train {
    fn method(&self) -> Method {
        match self.method {
            Name::Csl => {
                let mut csl = Csl::default().seed(self.seed);
                csl = self.components.into_iter().fold(csl, Csl::components);
                csl = self.dim.into_iter().fold(csl, Csl::dim);
                csl = self
                    .patch
                    .into_iter()
                    .fold(csl, |csl, [width, height]| csl.patch(width, height));
                self.grid
                    .into_iter()
                    .fold(csl, |csl, [columns, rows]| csl.grid(columns, rows))
                    .into()
            }
        }
    }

    pub fn run(self, global: &Global) -> Result<Outcome> {
        let (start, dataset, output) = (Instant::now(), self.data.open(None)?, &self.output);
        let is_other_file = || {
            output.metadata().is_ok_and(|file| file.len() > 0)
                && Model::open(std::path::Path::new(".").join(output)).is_err()
        };
        let refusal = match () {
            () if output.is_dir() || output.as_os_str() == "-" => {
                Some("a model is written to a file")
            }
            () if dataset.contains(output) => Some("it is an input, which is never replaced"),
            () if !self.overwrite && is_other_file() => {
                Some("it exists and is not a model; --overwrite replaces it")
            }
            () => None,
        };
        refusal.map_or(Ok(()), |cause| Err(Error::input(cause).at(output)))?;

        let engine = global.engine()?;
        let (model, device) = engine.train_on(&dataset.load(&engine)?, &self.method())?;
        model.save(output)?;

        let (info, seconds, path) =
            (model.info(), start.elapsed().as_secs_f64(), output.to_string_lossy());
        let text = format!(
            "{} learned from {} in {seconds:.2} s on {device}\n{}\n",
            Printable(&path),
            counted(info.pairs as u64, "pair"),
            super::info::settings(&info)
        );
        let json = json!({ "output": path, "device": device, "seconds": seconds, "model": info });
        Ok(Outcome { text, json, status: 0, is_summary: true })
    }
}
