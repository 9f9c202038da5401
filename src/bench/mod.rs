//! Times training and applying on the CPU and on each GPU, on generated faces.

mod timing;
mod work;

use serde::Serialize;

use self::timing::Stopwatch;
pub use self::timing::{Timing, Trial};
use self::work::Work;
use crate::backend::cpu::Cpu;
use crate::backend::gpu::{Adapters, Gpu};
use crate::engine::describe;
use crate::{Device, Engine, Model, Result};

/// One device's figures.
#[derive(Debug, Serialize)]
pub struct Report {
    /// Its name.
    pub device: String,
    /// Bytes read plus bytes written, a second, by a kernel that only copies.
    pub peak_bytes: Option<f64>,
    /// Multiply-adds a second, by a kernel that does nothing else.
    pub peak_multiply_adds: Option<f64>,
    /// Training, then each model. All devices have the same list.
    pub timings: Vec<Timing>,
}

/// Measures the CPU and then: each hardware GPU under [`Device::Auto`], or else the one named.
/// `full` adds every other method, smaller batches, and other tiles.
pub fn run(device: Device, threads: usize, models: &[Model], full: bool) -> Result<Vec<Report>> {
    let adapters = (device != Device::Cpu).then(Adapters::find);
    let adapters = match (device, &adapters) {
        (Device::Auto, Some(Adapters { hardware: Ok(all), .. })) => all.iter().collect(),
        (Device::Gpu(index), Some(adapters)) => vec![adapters.gpu(index)?],
        (Device::Software, Some(adapters)) => vec![adapters.software()?],
        _ => Vec::new(),
    };
    // A software driver is a hundred times slower, and proves only that this runs.
    let rehearsal = device == Device::Software;
    let cpu = Engine::with_threads(Device::Cpu, threads)?;
    let (peak, list) =
        (cpu.install(|| Cpu::default().peak()), Work::list(&cpu, models, full, rehearsal)?);
    let time = |watch: Stopwatch| list.iter().map(|work| watch.time(work)).collect::<Result<_>>();

    let mut reports = vec![Report {
        device: describe(None),
        peak_bytes: None,
        peak_multiply_adds: Some(peak),
        timings: time(Stopwatch { threads, gpu: None, peak: None, full, rehearsal })?,
    }];
    for adapter in adapters {
        let gpu = Gpu::open(adapter)?;
        let peak = gpu.peak()?;
        let device = describe(Some(&gpu));
        let mut timings: Vec<Timing> =
            time(Stopwatch { threads, gpu: Some(gpu), peak, full, rehearsal })?;
        timings.iter_mut().zip(&reports[0].timings).for_each(|(own, cpu)| own.set_against(cpu));
        reports.push(Report {
            device,
            peak_bytes: peak.map(|peak| peak.bytes),
            peak_multiply_adds: peak.map(|peak| peak.multiply_adds),
            timings,
        });
    }
    Ok(reports)
}
