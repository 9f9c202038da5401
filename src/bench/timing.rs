//! Timing one piece of work on one device.

use std::collections::BTreeMap;
use std::time::Instant;

use serde::Serialize;

use super::work::Work;
use crate::backend::gpu::{Gpu, Kernel, Peak, Profile, Tiles};
use crate::{Device, Engine, Error, Model, Result, Stack};

/// Work is run so many times, unless it has taken so many seconds.
const RUNS: usize = 4;
const PATIENCE: f64 = 2.0;

/// One piece of work on one device.
#[derive(Debug, Default, Serialize)]
pub struct Timing {
    /// `train` and a method's name, or `apply` and a model's.
    pub work: String,
    /// The pictures in one run.
    pub pictures: usize,
    /// The best run, from host memory to host memory, once the kernels are compiled.
    pub seconds: f64,
    /// On a GPU, one more run with each dispatch timed by itself.
    pub profile: Option<Profile>,
    /// The sum of those times.
    pub resident_seconds: Option<f64>,
    /// For each kernel, the time that memory or arithmetic alone would need, over its own.
    pub of_limit: BTreeMap<&'static str, f64>,
    /// Fewer pictures, and their `seconds`.
    pub batches: Vec<(usize, f64)>,
    /// The fewest pictures from which a GPU is faster than the CPU at every size that was tried.
    pub wins_from: Option<usize>,
    /// The same with other tiles.
    pub trials: Vec<Trial>,
}

impl Timing {
    pub(super) fn set_against(&mut self, cpu: &Self) {
        let all = |own: &Self| [&own.batches[..], &[(own.pictures, own.seconds)]].concat();
        let wins = all(self).into_iter().zip(all(cpu)).rev().take_while(|(own, cpu)| own.1 < cpu.1);
        self.wins_from = wins.last().map(|((count, _), _)| count);
    }
}

/// A [`Timing`] with other tiles.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct Trial {
    pub tiles: Tiles,
    pub seconds: f64,
    pub resident_seconds: Option<f64>,
}

pub(super) struct Stopwatch {
    pub threads: usize,
    pub gpu: Option<Gpu>,
    pub peak: Option<Peak>,
    /// Whether to try smaller batches and other tiles.
    pub full: bool,
    /// Whether one run of each is enough.
    pub rehearsal: bool,
}

impl Stopwatch {
    pub fn time(&self, work: &Work) -> Result<Timing> {
        match work {
            Work::Train(method, pairs, pictures) => {
                let engine = self.engine()?;
                let timing = self.measure(&mut || engine.train(pairs, method.clone()).map(drop))?;
                Ok(Timing {
                    work: format!("train {}", method.name()),
                    pictures: *pictures,
                    ..timing
                })
            }
            Work::Apply(model, pictures) => {
                let mut timing = self.apply(model, pictures)?;
                for gpu in self.gpu.iter().filter(|_| self.full) {
                    for tiles in Tiles::others(model.pipeline().plan()) {
                        let other =
                            Self { gpu: Some(gpu.with_tiles(tiles)?), full: false, ..*self };
                        let Timing { seconds, resident_seconds, .. } =
                            other.apply(model, pictures)?;
                        timing.trials.push(Trial { tiles, seconds, resident_seconds });
                    }
                }
                Ok(timing)
            }
        }
    }

    fn engine(&self) -> Result<Engine> {
        match &self.gpu {
            Some(gpu) => Engine::with_gpu(Device::Gpu(0), gpu.clone(), self.threads),
            None => Engine::with_threads(Device::Cpu, self.threads),
        }
    }

    fn apply(&self, model: &Model, pictures: &Stack) -> Result<Timing> {
        let (runner, shape, count) =
            (self.engine()?.load(model)?, pictures.shape(), pictures.count());
        let len = runner.output_shape(shape)?.len();
        let mut output = vec![0; count * len];
        let mut run = |count: usize| {
            runner.apply_into(
                shape,
                &pictures.levels()[..count * shape.len()],
                &mut output[..count * len],
            )
        };

        let mut timing = self.measure(&mut || run(count))?;
        for fewer in
            (0..).map(|power| 4_usize.pow(power)).take_while(|&own| self.full && own < count)
        {
            timing.batches.push((fewer, self.best(&mut || run(fewer))?));
        }
        Ok(Timing { work: format!("apply {}", model.name()), pictures: count, ..timing })
    }

    fn best(&self, run: &mut dyn FnMut() -> Result<()>) -> Result<f64> {
        let (first, mut best) = (Instant::now(), f64::MAX);
        for _ in 0..RUNS {
            let start = Instant::now();
            run()?;
            best = best.min(start.elapsed().as_secs_f64());
            if self.rehearsal || first.elapsed().as_secs_f64() > PATIENCE {
                break;
            }
        }
        Ok(best)
    }

    fn measure(&self, run: &mut dyn FnMut() -> Result<()>) -> Result<Timing> {
        let Some(gpu) = &self.gpu else {
            return Ok(Timing { seconds: self.best(run)?, ..Timing::default() });
        };
        if !self.rehearsal {
            // This compiles the kernels.
            run()?;
        }
        // By the last run the clocks are up, and kernel times are steadier.
        let (seconds, profile) = (self.best(run)?, gpu.profile(run)?);
        if gpu.has_failed() {
            return Err(Error::device("the GPU failed during a run, so its time means nothing"));
        }
        let share = |kernel: &Kernel| {
            let (peak, seconds) = self.peak.zip(kernel.seconds.filter(|&own| own > 0.0))?;
            Some(
                (kernel.bytes as f64 / peak.bytes)
                    .max(kernel.multiply_adds as f64 / peak.multiply_adds)
                    / seconds,
            )
        };
        Ok(Timing {
            seconds,
            resident_seconds: profile.kernels.values().map(|kernel| kernel.seconds).sum(),
            of_limit: profile
                .kernels
                .iter()
                .filter_map(|(&name, kernel)| Some((name, share(kernel)?)))
                .collect(),
            profile: Some(profile),
            ..Timing::default()
        })
    }
}

#[test]
fn a_gpu_wins_from_where_it_stays_ahead() {
    let timing = |[a, b, c, seconds]: [f64; 4]| Timing {
        batches: vec![(1, a), (4, b), (16, c)],
        pictures: 50,
        seconds,
        ..Timing::default()
    };
    for (times, expected) in
        [([1.0, 3.0, 1.0, 1.0], Some(16)), ([1.0; 4], Some(1)), ([1.0, 1.0, 1.0, 3.0], None)]
    {
        let mut gpu = timing(times);
        gpu.set_against(&timing([2.0; 4]));
        assert_eq!(gpu.wins_from, expected);
    }
}
