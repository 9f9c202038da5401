//! Progress on standard error, and the signals that ask for a stop.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::Result;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::output::say;

/// The time between redrawings.
pub const TICK: Duration = Duration::from_millis(100);

/// Shorter work shows no progress.
pub const SHORT: Duration = Duration::from_secs(1);

/// The time between lines of progress when there is no terminal.
const BETWEEN_LINES: Duration = Duration::from_secs(10);

/// From now on SIGINT and SIGTERM end nothing. The function gives the last one's number, or zero.
pub fn catch_signals() -> Result<impl Fn() -> u8 + Sync> {
    let signal = Arc::new(AtomicUsize::new(0));
    for number in [SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(number, signal.clone(), number as usize)?;
    }
    Ok(move || signal.load(Ordering::Relaxed) as u8)
}

/// A bar on a terminal, and otherwise a plain line now and then.
pub struct Meter {
    pub start: Instant,
    last_line: Instant,
    /// It draws nothing without a terminal.
    pub bar: ProgressBar,
}

impl Meter {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { start: now, last_line: now, bar: ProgressBar::hidden() }
    }

    /// Shows `line`, and if they are known the shares of the work that were done at the start and
    /// that are done now.
    pub fn show(&mut self, mut line: String, shares: Option<[f64; 2]>) {
        let shares = shares.filter(|[before, now]| now > before);
        if let Some([before, now]) = shares {
            let left = self.start.elapsed().as_secs_f64() * (1.0 - now) / (now - before);
            line += &format!(
                ", {:.0}%, {} left",
                100.0 * now,
                HumanDuration(Duration::from_secs(left.ceil() as u64))
            );
        }
        if std::io::stderr().is_terminal() {
            if self.bar.length().is_none() {
                self.bar = ProgressBar::new(1000);
            }
            let template =
                if shares.is_some() { "{bar:20} {wide_msg}" } else { "{spinner} {wide_msg}" };
            self.bar.set_style(
                ProgressStyle::with_template(template)
                    .unwrap_or_else(|_| ProgressStyle::default_bar()),
            );
            self.bar.set_message(line);
            self.bar.set_position(shares.map_or(0, |[_, now]| (1000.0 * now) as u64));
        } else if self.last_line.elapsed() > BETWEEN_LINES {
            self.last_line = Instant::now();
            say(format_args!("{line}"));
        }
    }
}
