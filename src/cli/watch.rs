//! Runs a job while showing its progress and failures, and stops it on a signal.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::{Counts, Engine, Job, Progress, Result, Summary, Task};
use indicatif::HumanCount;

use super::meter::{Meter, SHORT, TICK, catch_signals};
use super::output::{complain, say};

/// How long a stopped job may take, which matters when it waits on a silent pipe. Leaving then is
/// as safe as a kill, which the records are made for.
const GRACE: Duration = Duration::from_secs(3);

/// Also returns the signal that stopped the job, or zero.
pub fn run(job: &Job, engine: &Engine, task: &Task, quiet: bool) -> Result<(Summary, u8)> {
    let signal = catch_signals()?;
    let (progress, total, over) = (Progress::default(), OnceLock::new(), AtomicBool::new(false));
    let summary = std::thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel::<()>();
        let running = scope.spawn(|| {
            let _ends_the_wait = sender;
            job.perform(engine, task, &progress)
        });
        let (mut view, mut counting, mut stopped_at) = (View::new(), None, None);
        while receiver.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            view.show_failures(&progress);
            if signal() != 0 {
                progress.stop();
                if stopped_at.get_or_insert_with(Instant::now).elapsed() > GRACE {
                    view.meter.bar.finish_and_clear();
                    say(format_args!("stopped early: run it again to finish"));
                    std::process::exit((128 + signal()).into());
                }
            } else if !quiet && view.meter.start.elapsed() > SHORT {
                counting.get_or_insert_with(|| {
                    scope.spawn(|| total.set(job.input_bytes(|| over.load(Ordering::Relaxed))))
                });
                view.show(progress.counts(), total.get().copied().flatten());
            }
        }
        over.store(true, Ordering::Relaxed);
        view.meter.bar.finish_and_clear();
        view.show_failures(&progress);
        running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    Ok((summary?, signal()))
}

struct View {
    meter: Meter,
    failures_shown: usize,
    helps_shown: HashSet<String>,
}

impl View {
    fn new() -> Self {
        Self { meter: Meter::new(), failures_shown: 0, helps_shown: HashSet::new() }
    }

    fn show_failures(&mut self, progress: &Progress) {
        for failure in progress.failures_after(self.failures_shown) {
            self.failures_shown += 1;
            let is_new =
                failure.help().is_some_and(|help| self.helps_shown.insert(help.to_owned()));
            self.meter.bar.suspend(|| complain(&failure, is_new));
        }
    }

    fn show(&mut self, counts: Counts, total_bytes: Option<u64>) {
        let rate = counts.done as f64 / self.meter.start.elapsed().as_secs_f64();
        let line =
            format!("{} done, {} a second", HumanCount(counts.done), HumanCount(rate as u64));
        let shares =
            total_bytes.map(|total| [0.0, (counts.input_bytes as f64 / total as f64).min(1.0)]);
        self.meter.show(line, shares);
    }
}
