//! How results, errors and logs are printed.

use std::io::{self, Write};

use crate::{Error, Printable, Result};
use serde_json::{Value, json};

pub(super) use crate::error::counted;

/// The exit status of a job that could not run.
pub const COULD_NOT_RUN: u8 = 2;

/// What a command has to say.
pub struct Outcome {
    pub text: String,
    pub json: Value,
    pub status: u8,
    /// Whether the text only tells what was done, so that `--quiet` drops it.
    pub is_summary: bool,
}

impl Outcome {
    pub fn answer(text: String, json: Value) -> Self {
        Self { text, json, status: 0, is_summary: false }
    }
}

pub struct Style {
    pub json: bool,
    pub quiet: bool,
    pub pictures_on_stdout: bool,
}

impl Style {
    pub fn finish(&self, outcome: Result<Outcome>) -> u8 {
        let outcome = outcome.unwrap_or_else(|error| {
            complain(&error, true);
            Outcome {
                text: String::new(),
                json: json!({ "error": error }),
                status: COULD_NOT_RUN,
                is_summary: true,
            }
        });
        let text = match () {
            () if self.json => format!("{}\n", outcome.json),
            () if self.quiet && outcome.is_summary => String::new(),
            () => outcome.text,
        };
        let printed = if self.pictures_on_stdout {
            io::stderr().write_all(text.as_bytes())
        } else {
            io::stdout().write_all(text.as_bytes())
        };
        match printed {
            // A reader such as `head` has seen all that it wants.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                complain(&Error::from(error).at("standard output"), false);
                COULD_NOT_RUN
            }
            _ => outcome.status,
        }
    }
}

/// Writes a line to standard error. If that is closed, there is nobody to tell.
pub fn say(line: std::fmt::Arguments) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn complain(error: &Error, with_help: bool) {
    say(format_args!("error: {error}"));
    if let Some(help) = error.help().filter(|_| with_help) {
        say(format_args!("  help: {}", Printable(help)));
    }
}

/// Keeps the promise of `--json` when the flags cannot be read.
pub fn print_usage_error(error: &clap::Error) {
    let text = error.to_string();
    let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    let _ = writeln!(io::stdout(), "{}", json!({ "error": Error::input(cause) }));
}

pub fn start_logging() {
    // A program that calls the command may have a logger of its own.
    let _ = env_logger::Builder::from_env(env_logger::Env::new().default_filter_or("couplet=warn"))
        .format(|out, record| {
            let level = if record.level() == log::Level::Warn {
                "warning".to_owned()
            } else {
                record.level().as_str().to_lowercase()
            };
            writeln!(out, "{level}: {}", Printable(&record.args().to_string()))
        })
        .try_init();
}

/// Columns two spaces apart. The first `labels` are aligned left, and the rest right.
pub fn table(rows: &[Vec<String>], labels: usize) -> String {
    let rows: Vec<Vec<String>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| Printable(cell).to_string()).collect())
        .collect();
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(column, cell)| match width(column) {
            width if column < labels => format!("{cell:<width$}"),
            width => format!("{cell:>width$}"),
        });
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// A row of [`table`].
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(super) use row;
