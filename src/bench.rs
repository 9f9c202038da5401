//! Times training and applying on the CPU and on each GPU, on generated faces.

use std::time::Instant;

use serde::Serialize;

use crate::backend::cpu::Cpu;
use crate::backend::gpu::{Adapters, Gpu, Peak, Profile};
use crate::engine::describe;
use crate::{Csl, Device, Engine, Filter, Model, Network, Result, Shape, Stack};

/// The size of a source face, and the scale, of the training that is timed.
const FACE: Shape = Shape::grey(24, 30);
const SCALE: usize = 4;

/// A model that takes more multiply-adds than this for a picture is timed on fewer.
const MULTIPLY_ADDS: usize = 10_000_000;

/// One device's figures.
#[derive(Debug, Serialize)]
pub struct Report {
    /// Its name.
    pub device: String,
    /// Bytes read plus bytes written, a second, by a kernel that only copies.
    pub peak_bytes: Option<f64>,
    /// Multiply-adds a second, by a kernel that does nothing else.
    pub peak_multiply_adds: Option<f64>,
    /// Training, then each model.
    pub timings: Vec<Timing>,
}

/// One piece of work on one device.
#[derive(Debug, Serialize)]
pub struct Timing {
    /// `train` and a method's name, or `apply` and a model's.
    pub work: String,
    /// The pictures in one run.
    pub pictures: usize,
    /// The best run, from host memory to host memory, once the kernels are compiled.
    pub seconds: f64,
    /// On a GPU, one more run with each dispatch timed by itself.
    pub profile: Option<Profile>,
}

/// Measures the CPU and then: each hardware GPU under [`Device::Auto`], or else the one named.
pub fn run(device: Device, threads: usize, models: &[Model]) -> Result<Vec<Report>> {
    let adapters = (device != Device::Cpu).then(Adapters::find);
    let adapters = match (device, &adapters) {
        (Device::Auto, Some(Adapters { hardware: Ok(all), .. })) => all.iter().collect(),
        (Device::Gpu(index), Some(adapters)) => vec![adapters.gpu(index)?],
        (Device::Software, Some(adapters)) => vec![adapters.software()?],
        _ => Vec::new(),
    };
    // A software driver is a hundred times slower, and proves only that this runs.
    let sizes = if device == Device::Software { [32, 128] } else { [2048, 16_384] };

    let cpu = Engine::with_threads(Device::Cpu, threads)?;
    let peak = cpu.install(|| Cpu::default().peak());
    let mut reports = vec![Report {
        device: describe(None),
        peak_bytes: None,
        peak_multiply_adds: Some(peak),
        timings: time(&cpu, None, models, sizes)?,
    }];
    for adapter in adapters {
        let gpu = Gpu::open(adapter)?;
        let peak: Option<Peak> = gpu.peak()?;
        let timings = time(
            &Engine::with_gpu(Device::Gpu(0), gpu.clone(), threads)?,
            Some(&gpu),
            models,
            sizes,
        )?;
        reports.push(Report {
            device: describe(Some(&gpu)),
            peak_bytes: peak.map(|peak| peak.bytes),
            peak_multiply_adds: peak.map(|peak| peak.multiply_adds),
            timings,
        });
    }
    Ok(reports)
}

fn time(
    engine: &Engine,
    gpu: Option<&Gpu>,
    models: &[Model],
    [to_train, to_apply]: [usize; 2],
) -> Result<Vec<Timing>> {
    let runs = if gpu.is_some_and(|gpu| gpu.adapter().software) { 1 } else { 4 };
    let measure =
        |work: String, pictures: usize, run: &mut dyn FnMut() -> Result<()>| -> Result<Timing> {
            // This run also compiles the kernels.
            let profile = gpu.map(|gpu| gpu.profile(&mut *run)).transpose()?;
            let mut seconds = f64::MAX;
            for _ in 0..runs {
                let start = Instant::now();
                run()?;
                seconds = seconds.min(start.elapsed().as_secs_f64());
            }
            // Once the clocks are up, kernel times are steadier.
            let profile =
                if runs > 1 { gpu.map(|gpu| gpu.profile(run)).transpose()? } else { profile };
            Ok(Timing { work, pictures, seconds, profile })
        };

    let targets = Engine::new(Device::Cpu)?
        .load(&Model::enlarging(Filter::Bicubic, SCALE)?)?
        .apply(&noise(FACE, to_train)?)?;
    let pairs = engine.shrink(targets, SCALE)?;
    let mut timings = vec![measure("train csl".to_owned(), to_train, &mut || {
        engine.train(&pairs, Csl::default().dim(20).components(4)).map(drop)
    })?];
    // With so few pairs, none are held out and scored.
    let few = engine.shrink(noise(pairs.target().shape(), 8)?, SCALE)?;
    let (steps, batch) = if runs > 1 { (50, 8) } else { (1, 1) };
    timings.push(measure("train network".to_owned(), steps * batch, &mut || {
        engine.train(&few, Network::default().steps(steps).batch(batch)).map(drop)
    })?);
    for model in models {
        let (runner, shape) =
            (engine.load(model)?, model.shapes().map_or(FACE, |[source, _]| source));
        // No more bytes than that many faces take, nor much more arithmetic.
        let output = runner.output_shape(shape)?;
        let count = (to_apply * FACE.len() * SCALE * SCALE / shape.len().max(output.len()))
            .min(to_apply * MULTIPLY_ADDS / model.pipeline().multiply_adds(shape).max(1))
            .clamp(1, to_apply);
        let (input, mut output) = (noise(shape, count)?, vec![0; count * output.len()]);
        timings.push(measure(format!("apply {}", model.name()), count, &mut || {
            runner.apply_into(shape, input.levels(), &mut output)
        })?);
    }
    Ok(timings)
}

/// No kernel's time depends on what the pictures show.
fn noise(shape: Shape, count: usize) -> Result<Stack> {
    let mut levels = vec![0; count * shape.len()];
    fastrand::Rng::with_seed(0).fill(&mut levels);
    Stack::new(shape, levels)
}
