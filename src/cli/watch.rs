//! Runs a job while showing its progress and failures, and stops it on a signal.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use couplet::{Counts, Engine, Job, Model, Progress, Result, Summary};
use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::output::{complain, say};

const TICK: Duration = Duration::from_millis(100);

/// A shorter job shows no progress, and its inputs are not counted.
const SHORT: Duration = Duration::from_secs(1);

/// The time between lines of progress when there is no terminal.
const BETWEEN_LINES: Duration = Duration::from_secs(10);

/// How long a stopped job may take, which matters when it waits on a silent pipe. Leaving then is
/// as safe as a kill, which the records are made for.
const GRACE: Duration = Duration::from_secs(3);

/// Also returns the signal that stopped the job, or zero.
pub fn run(job: &Job, engine: &Engine, model: &Model, quiet: bool) -> Result<(Summary, u8)> {
    let signal = Arc::new(AtomicUsize::new(0));
    for number in [SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(number, signal.clone(), number as usize)?;
    }
    let signal = || signal.load(Ordering::Relaxed) as u8;

    let (progress, total, over) = (Progress::default(), OnceLock::new(), AtomicBool::new(false));
    let summary = std::thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel::<()>();
        let running = scope.spawn(|| {
            let _ends_the_wait = sender;
            job.run_watched(engine, model, &progress)
        });
        let (mut view, mut counting, mut stopped_at) = (View::new(), None, None);
        while receiver.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            view.show_failures(&progress);
            if signal() != 0 {
                progress.stop();
                if stopped_at.get_or_insert_with(Instant::now).elapsed() > GRACE {
                    view.bar.finish_and_clear();
                    say(format_args!("stopped early: run it again to finish"));
                    std::process::exit((128 + signal()).into());
                }
            } else if !quiet && view.start.elapsed() > SHORT {
                counting.get_or_insert_with(|| {
                    scope.spawn(|| total.set(job.input_bytes(|| over.load(Ordering::Relaxed))))
                });
                view.show(progress.counts(), total.get().copied().flatten());
            }
        }
        over.store(true, Ordering::Relaxed);
        view.bar.finish_and_clear();
        view.show_failures(&progress);
        running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    Ok((summary?, signal()))
}

struct View {
    start: Instant,
    last_line: Instant,
    /// It draws nothing without a terminal.
    bar: ProgressBar,
    failures_shown: usize,
    helps_shown: HashSet<String>,
}

impl View {
    fn new() -> Self {
        let now = Instant::now();
        Self {
            start: now,
            last_line: now,
            bar: ProgressBar::hidden(),
            failures_shown: 0,
            helps_shown: HashSet::new(),
        }
    }

    fn show_failures(&mut self, progress: &Progress) {
        for failure in progress.failures_after(self.failures_shown) {
            self.failures_shown += 1;
            let is_new =
                failure.help().is_some_and(|help| self.helps_shown.insert(help.to_owned()));
            self.bar.suspend(|| complain(&failure, is_new));
        }
    }

    fn show(&mut self, counts: Counts, total_bytes: Option<u64>) {
        let seconds = self.start.elapsed().as_secs_f64();
        let mut line = format!(
            "{} done, {} a second",
            HumanCount(counts.done),
            HumanCount((counts.done as f64 / seconds) as u64)
        );
        let share = total_bytes
            .filter(|_| counts.input_bytes > 0)
            .map(|total| (counts.input_bytes as f64 / total as f64).min(1.0));
        if let Some(share) = share {
            line += &format!(
                ", {:.0}%, {} left",
                100.0 * share,
                HumanDuration(Duration::from_secs((seconds * (1.0 - share) / share).ceil() as u64))
            );
        }
        if std::io::stderr().is_terminal() {
            if self.bar.length().is_none() {
                self.bar = ProgressBar::new(1000);
            }
            let template =
                if share.is_some() { "{bar:30} {wide_msg}" } else { "{spinner} {wide_msg}" };
            self.bar.set_style(
                ProgressStyle::with_template(template)
                    .unwrap_or_else(|_| ProgressStyle::default_bar()),
            );
            self.bar.set_message(line);
            self.bar.set_position((1000.0 * share.unwrap_or(0.0)) as u64);
        } else if self.last_line.elapsed() > BETWEEN_LINES {
            self.last_line = Instant::now();
            say(format_args!("{line}"));
        }
    }
}
