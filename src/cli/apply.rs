//! `couplet apply`, and the flags and summary of every command that writes pictures.

use std::path::{Path, PathBuf};

use crate::{DEFAULT_MODEL, Fit, Format, Job, Model, Options, Result, Shard, Summary, Task};
use clap::Args;

use super::align::FaceFlags;
use super::output::{COULD_NOT_RUN, Outcome, complain, counted};
use super::{Global, pair, watch};

#[derive(Args)]
pub struct Apply {
    /// A model file, or photo, face, csl, bicubic or bspline [default: photo; face where faces
    /// are given]
    #[arg(long)]
    model: Option<PathBuf>,
    /// Map targets back to sources
    #[arg(long)]
    reverse: bool,
    /// Resize each picture to this first
    #[arg(long, value_name = "WxH", value_parser = pair)]
    size: Option<[usize; 2]>,
    /// crop, pad or stretch, where the proportions differ [default: crop]
    #[arg(long, requires = "size")]
    fit: Option<Fit>,
    #[command(flatten)]
    faces: FaceFlags,
    #[command(flatten)]
    pub files: Files,
}

impl Apply {
    pub fn run(self, global: &Global) -> Result<Outcome> {
        let options = Options {
            faces: self.faces.open()?,
            size: self.size,
            fit: self.fit.unwrap_or_default(),
            ..Options::default()
        };
        let usual = if options.faces.is_some() { "face" } else { DEFAULT_MODEL };
        let model = Model::open(self.model.unwrap_or(usual.into()))?;
        self.files.run(
            global,
            &Task::Apply(if self.reverse { model.reversed()? } else { model }),
            options,
        )
    }
}

#[derive(Args)]
pub struct Files {
    /// Pictures, folders, .tar files, .npy stacks, or - for a piped tar or PNM frames
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// A folder, a picture, a .tar, a .npy, or - for a pipe
    #[arg(long, short)]
    output: PathBuf,
    /// png, jpg, webp or tiff [default: png; members of a tar keep theirs]
    #[arg(long)]
    format: Option<Format>,
    /// The quality of JPEG, from 1 to 100
    #[arg(long, default_value_t = Options::default().quality)]
    quality: u8,
    /// Keep EXIF, which may hold a location
    #[arg(long)]
    keep_metadata: bool,
    /// Replace files that this job did not write
    #[arg(long)]
    overwrite: bool,
    /// Do part I of N, counted from 0
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

impl Files {
    pub fn is_piped(&self) -> bool {
        self.output == Path::new("-")
    }

    pub fn run(self, global: &Global, task: &Task, mut options: Options) -> Result<Outcome> {
        (options.format, options.quality, options.keep_metadata) =
            (self.format, self.quality, self.keep_metadata);
        (options.overwrite, options.shard) = (self.overwrite, self.shard);
        let has_faces = options.faces.is_some();
        let (job, engine) = (Job::new(self.inputs, self.output, options)?, global.engine()?);
        let (summary, signal) = watch::run(&job, &engine, task, global.quiet)?;

        summary.warn();
        summary.error.iter().for_each(|error| complain(error, true));
        let status = match () {
            () if summary.stopped => 128 + signal,
            () if summary.error.is_some() => COULD_NOT_RUN,
            () => u8::from(!summary.failures.is_empty()),
        };
        let json = summary.to_json(task, has_faces);
        Ok(Outcome { text: sentence(&summary), json, status, is_summary: true })
    }
}

fn sentence(Summary { counts, device, seconds, stopped, error, .. }: &Summary) -> String {
    let mut parts =
        vec![format!("{} done in {seconds:.2} s on {device}", counted(counts.done, "picture"))];
    for (count, noun, what) in [
        (counts.faces, "face", "found"),
        (counts.large_faces, "face", "too large for the model, and enlarged by photo"),
        (counts.without_face, "picture", "without a face"),
        (counts.already_done, "output", "already done"),
        (counts.skipped, "other file", "skipped"),
        (counts.failed, "input", "failed"),
    ] {
        parts.extend((count > 0).then(|| format!("{} {what}", counted(count, noun))));
    }
    parts.extend(stopped.then(|| "stopped early: run it again to finish".to_owned()));
    parts.extend(error.as_ref().map(|_| "stopped early by the error above".to_owned()));
    parts.join("; ") + "\n"
}
