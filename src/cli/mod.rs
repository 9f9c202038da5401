//! Arguments in, text out. One file for each command.

mod align;
mod apply;
mod bench;
mod devices;
mod eval;
mod info;
mod meter;
mod method;
mod output;
mod render;
mod train;
mod watch;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::{Dataset, Device, Engine, Result};
use clap::{Args, CommandFactory, Parser, Subcommand};

use self::output::{Outcome, Style};

/// Learns to turn tiny faces and photos into sharp ones, and one style of picture into another, on
/// any GPU or on the CPU.
///
/// Exit status: 0 if everything was done; 1 if some inputs failed; 2 if the job could not run or
/// found no input.
#[derive(Parser)]
#[command(name = "couplet", bin_name = "couplet", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Everywhere")]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    /// Apply a model to pictures, folders, tars, stacks or a pipe
    Apply(apply::Apply),
    /// Learn a model from pictures, or from pairs of them
    Train(train::Train),
    /// Score models beside bicubic: PSNR, SSIM and MSE
    Eval(eval::Eval),
    /// Make the other side of training pairs
    Render(render::Render),
    /// Cut the faces out of photos, fitted to one frame
    Align(align::Align),
    /// Time training and applying on the CPU and on each GPU
    Bench(bench::Bench),
    /// List the devices that Couplet can use
    Devices,
    /// Describe a model
    Info(info::Info),
    /// Print a shell's script for completing commands
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
struct Global {
    /// auto, cpu, gpu, gpu:N or software
    #[arg(long, global = true, default_value = "auto")]
    device: Device,
    /// The most cores to keep busy [default: all]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,
    /// Print no progress and no summary
    #[arg(long, short, global = true)]
    quiet: bool,
}

impl Global {
    fn engine(&self) -> Result<Engine> {
        Engine::with_threads(self.device, self.threads())
    }

    fn threads(&self) -> usize {
        self.threads.map_or_else(Engine::default_threads, NonZeroUsize::get)
    }
}

/// The pairs that `train` and `eval` read.
#[derive(Args)]
struct Data {
    /// The pictures that a model should give: folders, tars or .npy stacks
    #[arg(long, required = true, num_args = 1.., value_name = "DIR")]
    target: Vec<PathBuf>,
    /// The pictures that it takes, paired with the targets by name
    #[arg(long, value_name = "DIR", conflicts_with = "scale")]
    source: Option<PathBuf>,
    /// Without --source, the sources are the targets shrunk this many times [default: 4]
    #[arg(long, value_name = "N")]
    scale: Option<usize>,
}

impl Data {
    fn open(&self, default_scale: Option<usize>) -> Result<Dataset> {
        match &self.source {
            Some(source) => Dataset::paired(&self.target, source),
            None => Dataset::shrunk(
                &self.target,
                self.scale.or(default_scale).unwrap_or(Dataset::SCALE),
            ),
        }
    }
}

/// Reads two numbers with an `x` between them.
fn pair(text: &str) -> Result<[usize; 2], &'static str> {
    let numbers = text
        .split_once(['x', 'X', '×'])
        .and_then(|(a, b)| Some([a.trim().parse().ok()?, b.trim().parse().ok()?]));
    numbers.ok_or("expected two whole numbers, such as 24x30")
}

/// What `couplet devices --json` prints.
pub fn devices() -> Result<serde_json::Value> {
    devices::run(Engine::default_threads()).map(|outcome| outcome.json)
}

fn completions(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "couplet", &mut script);
    let script = String::from_utf8_lossy(&script);
    Outcome::answer(script.to_string(), serde_json::json!({ "script": script }))
}

/// Runs a command line, whose first word is the program, and gives its exit status.
pub fn main(arguments: Vec<OsString>) -> u8 {
    let Cli { command, global } = Cli::try_parse_from(&arguments).unwrap_or_else(|error| {
        if error.use_stderr() && arguments.iter().any(|argument| argument == "--json") {
            output::print_usage_error(&error);
        }
        error.exit()
    });
    output::start_logging();
    let pictures_on_stdout = match &command {
        Command::Apply(apply) => apply.files.is_piped(),
        Command::Render(render) => render.files.is_piped(),
        Command::Align(align) => align.files.is_piped(),
        _ => false,
    };
    let outcome: Result<Outcome> = match command {
        Command::Apply(apply) => apply.run(&global),
        Command::Train(train) => train.run(&global),
        Command::Eval(eval) => eval.run(&global),
        Command::Render(render) => render.run(&global),
        Command::Align(align) => align.run(&global),
        Command::Bench(bench) => bench.run(&global),
        Command::Devices => devices::run(global.threads()),
        Command::Info(info) => info.run(),
        Command::Completions { shell } => Ok(completions(shell)),
    };
    Style { json: global.json, quiet: global.quiet, pictures_on_stdout }.finish(outcome)
}
