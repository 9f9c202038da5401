//! The library at work, for `benches/speed.py`.
//!
//! - `library apply MODEL STACK THREADS CALLS` prints the median seconds from a `Stack` to a new one.
//! - `library train FOLDER MODEL THREADS` trains `csl` from files to a file.

use std::time::Instant;

use couplet::{Csl, Dataset, Device, Engine, Error, Model, Pictures, Result};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let number = |text: &str| text.parse::<usize>().map_err(Error::input);
    let engine = |threads| Engine::with_threads(Device::Cpu, number(threads)?);
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["apply", model, stack, threads, calls] => {
            let engine = engine(threads)?;
            let (runner, pictures) =
                (engine.load(&Model::open(model)?)?, Pictures::open(&[stack])?.load(&engine)?);
            let time = |_| {
                let start = Instant::now();
                runner.apply(&pictures).map(|_| start.elapsed())
            };
            let mut times = (0..number(calls)?.max(1)).map(time).collect::<Result<Vec<_>>>()?;
            times.sort();
            println!("{}", times[times.len() / 2].as_secs_f64());
            Ok(())
        }
        ["train", folder, model, threads] => {
            let engine = engine(threads)?;
            let pairs = Dataset::shrunk(&[folder], 4)?.load(&engine)?;
            engine.train(&pairs, Csl::default().components(4))?.save(model)
        }
        _ => Err(Error::input("benches/speed.py runs this")),
    }
}
