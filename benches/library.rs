//! The library's own times, for `benches/speed.py`. It prints seconds.
//!
//! - `library apply MODEL STACK THREADS CALLS`: the median call, from a `Stack` to a new one.
//! - `library train FOLDER MODEL THREADS`: `csl`, from files to a file.

use std::time::{Duration, Instant};

use couplet::{Csl, Dataset, Device, Engine, Error, Model, Pictures, Result};

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let start = Instant::now();
    work().map(drop).map(|()| start.elapsed())
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let number = |text: &str| text.parse::<usize>().map_err(Error::input);
    let engine = |threads| Engine::with_threads(Device::Cpu, number(threads)?);
    let time = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["apply", model, stack, threads, calls] => {
            let engine = engine(threads)?;
            let (runner, pictures) =
                (engine.load(&Model::open(model)?)?, Pictures::open(&[stack])?.load(&engine)?);
            let times = (0..number(calls)?.max(1)).map(|_| timed(|| runner.apply(&pictures)));
            let mut times = times.collect::<Result<Vec<_>>>()?;
            times.sort();
            times[times.len() / 2]
        }
        ["train", folder, model, threads] => timed(|| {
            let engine = engine(threads)?;
            engine
                .train(&Dataset::shrunk(&[folder], 4)?.load(&engine)?, Csl::default())?
                .save(model)
        })?,
        _ => return Err(Error::input("benches/speed.py runs this")),
    };
    println!("{}", time.as_secs_f64());
    Ok(())
}
