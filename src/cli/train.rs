//! `couplet train`.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use crate::{Error, ErrorKind, HeldOut, Model, Printable, Result, Step, Training};
use clap::Args;
use serde_json::json;

use super::meter::{Meter, SHORT, TICK, catch_signals};
use super::method::MethodFlags;
use super::output::{Outcome, counted, say};
use super::{Data, Global};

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
    #[command(flatten)]
    method: MethodFlags,
}

impl Train {
    pub fn run(self, global: &Global) -> Result<Outcome> {
        let method = self.method.method()?;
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
        let sets = dataset.load_for(&engine, &method)?;
        // Until the first step there is nothing to keep, and a signal ends the process at once.
        let (view, signal) = (Mutex::new(View::new(global.quiet)), OnceLock::new());
        let signal =
            || signal.get_or_init(|| catch_signals().ok()).as_ref().map_or(0, |signal| signal());
        let watch = |step: &Step| {
            view.lock().iter_mut().for_each(|view| view.show(step));
            if signal() == 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let (checkpoint, mut training) =
            (output.with_added_extension("checkpoint"), Training::default());
        training.checkpoint = Some(checkpoint.clone());
        training.watch = Some(&watch);
        let trained = engine.train_on(&sets, &method, &training);
        let last = view.into_inner().ok().and_then(View::finish);

        let (model, device) = match trained {
            Err(error) if error.kind() == ErrorKind::Stopped => {
                let text = format!("{error}: run it again to go on\n");
                let json = json!({ "stopped": true, "steps_done": last.map(|step| step.done), "checkpoint": checkpoint.to_string_lossy() });
                return Ok(Outcome { text, json, status: 128 + signal(), is_summary: true });
            }
            // Going on from the checkpoint would only diverge again.
            Err(error) if error.kind() == ErrorKind::Diverged => {
                let _ = std::fs::remove_file(checkpoint);
                return Err(error);
            }
            trained => trained?,
        };
        model.save(output)?;
        if last.is_some() {
            let _ = std::fs::remove_file(checkpoint);
        }

        let (info, seconds, path) =
            (model.info(), start.elapsed().as_secs_f64(), output.to_string_lossy());
        let mut text = format!(
            "{} learned from {} in {seconds:.2} s on {device}\n{}\n",
            Printable(&path),
            counted(info.pairs as u64, "pair"),
            super::info::settings(&info)
        );
        let held_out = last.and_then(|step| step.held_out);
        if let Some(HeldOut { pictures, psnr, bicubic, .. }) = held_out {
            let pictures = counted(pictures as u64, "picture");
            text += &format!(
                "{psnr:.2} dB on {pictures} held out, where bicubic has {bicubic:.2} dB\n"
            );
        }
        let json = json!({ "output": path, "device": device, "seconds": seconds, "model": info, "held_out": held_out, "stopped": false });
        Ok(Outcome { text, json, status: 0, is_summary: true })
    }
}

/// Shows the loss and the time left.
struct View {
    quiet: bool,
    meter: Meter,
    drawn: Instant,
    /// The first step of this run and the latest, with its loss smoothed.
    steps: Option<[Step; 2]>,
}

impl View {
    fn new(quiet: bool) -> Self {
        Self { quiet, meter: Meter::new(), drawn: Instant::now(), steps: None }
    }

    fn show(&mut self, step: &Step) {
        if self.steps.is_none() {
            self.meter = Meter::new();
            if step.done > 1 && !self.quiet {
                say(format_args!("going on from step {} of {}", step.done - 1, step.steps));
            }
        }
        let [first, last] = self.steps.get_or_insert([*step; 2]);
        let smoothed =
            last.psnr + (step.psnr - last.psnr) / (1 + step.done - first.done).min(200) as f64;
        (*last, last.psnr) = (*step, smoothed);
        if self.quiet || self.meter.start.elapsed() < SHORT || self.drawn.elapsed() < TICK {
            return;
        }
        let mut line = format!("{smoothed:.2} dB");
        line.extend(step.held_out.map(|held_out| format!(", held out {:.2} dB", held_out.psnr)));
        self.meter
            .show(line, Some([first.done, step.done].map(|done| done as f64 / step.steps as f64)));
        self.drawn = Instant::now();
    }

    fn finish(self) -> Option<Step> {
        self.meter.bar.finish_and_clear();
        self.steps.map(|[_, last]| last)
    }
}
