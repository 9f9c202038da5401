//! The library's own times, which `benches/python.py` sets the package's against.
//!
//! `cargo bench --bench library -- MODEL COUNT CALLS` applies a model to so many faces so many times,
//! on one thread, and prints the median seconds of a call.

use std::time::Instant;

use couplet::{Device, Engine, Error, Model, Result, Shape, Stack};

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|own| own != "--bench").collect();
    let argument =
        |index: usize, usual: &'static str| arguments.get(index).map_or(usual, String::as_str);
    let [count, calls] = [argument(1, "10000"), argument(2, "5")].map(str::parse::<usize>);
    let (count, calls) = (count.map_err(Error::input)?, calls.map_err(Error::input)?.max(1));

    let runner = Engine::with_threads(Device::Cpu, 1)?.load(&Model::open(argument(0, "csl"))?)?;
    let (shape, mut levels) = (Shape::grey(24, 30), vec![0; 720 * count]);
    fastrand::Rng::with_seed(0).fill(&mut levels);
    let faces = Stack::new(shape, levels)?;
    let time = |_| {
        let start = Instant::now();
        runner.apply(&faces).map(drop).map(|()| start.elapsed())
    };
    let mut times = (0..calls).map(time).collect::<Result<Vec<_>>>()?;
    times.sort();
    println!("{}", times[calls / 2].as_secs_f64());
    Ok(())
}
