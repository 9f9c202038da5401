//! The engine: a device and threads, on which models are trained and applied.

mod channels;
mod runner;
mod stop;
mod tiles;
mod training;

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Mutex, OnceLock};

use rayon::ThreadPool;

pub use self::runner::Runner;
use self::stop::Heeding;
pub use self::stop::Stop;
use self::training::Keeper;
pub use self::training::{Training, Watch};
use crate::backend::cpu::Cpu;
use crate::backend::gpu::{Adapters, Gpu};
use crate::error::{Error, ErrorKind, Result, ensure};
use crate::methods::Method;
use crate::model::Model;
use crate::picture::{Filter, Pairs, Shape, Stack};
use crate::stage::{MAX_SCALE, Resample};

/// Roughly the multiply-adds that one core does while a GPU starts up.
const START_UP: f64 = 5e10;

/// The most threads that an engine takes.
const MAX_THREADS: usize = 1024;

/// Where to compute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Device {
    /// The best hardware GPU if the job repays its start-up, else the CPU. If the GPU fails, the
    /// CPU finishes the job.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The hardware GPU of this number. The best is 0.
    Gpu(usize),
    /// The real shaders on a software driver, for testing.
    Software,
}

impl FromStr for Device {
    type Err = Error;

    /// Reads `auto`, `cpu`, `gpu`, `gpu:N` or `software`.
    fn from_str(name: &str) -> Result<Self> {
        match name {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "gpu" => Ok(Self::Gpu(0)),
            "software" => Ok(Self::Software),
            _ => {
                let index = name.strip_prefix("gpu:").and_then(|index| index.parse().ok());
                index
                    .map(Self::Gpu)
                    .ok_or_else(|| Error::input("a device is auto, cpu, gpu, gpu:N or software"))
            }
        }
    }
}

/// Trains models and makes them ready to apply. Clones share their device and threads.
#[derive(Clone)]
pub struct Engine {
    device: Device,
    pool: Arc<ThreadPool>,
    busy: Arc<Mutex<()>>,
    /// Under [`Device::Auto`] it is looked for when a job first repays it.
    gpu: Arc<OnceLock<Option<Mutex<Gpu>>>>,
    stop: Stop,
}

impl Engine {
    /// An engine with a thread for each core.
    pub fn new(device: Device) -> Result<Self> {
        Self::with_threads(device, Self::default_threads())
    }

    /// The number of cores that this process may use.
    pub fn default_threads() -> usize {
        std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS))
    }

    /// An engine that keeps at most `threads` cores busy.
    pub fn with_threads(device: Device, threads: usize) -> Result<Self> {
        ensure!(
            (1..=MAX_THREADS).contains(&threads),
            "threads must be from 1 to {MAX_THREADS}, not {threads}"
        );
        let gpu: OnceLock<_> = match device {
            Device::Auto => OnceLock::new(),
            Device::Cpu => None.into(),
            Device::Gpu(index) => Some(Gpu::open(Adapters::find().gpu(index)?)?.into()).into(),
            Device::Software => Some(Gpu::open(Adapters::find().software()?)?.into()).into(),
        };
        Ok(Self {
            device,
            pool: pool(threads)?.into(),
            busy: Arc::default(),
            gpu: gpu.into(),
            stop: Stop::default(),
        })
    }

    /// An engine that behaves as `device` does, had it found this GPU.
    #[doc(hidden)]
    pub fn with_gpu(device: Device, gpu: Gpu, threads: usize) -> Result<Self> {
        Ok(Self {
            device,
            gpu: Arc::new(Some(gpu.into()).into()),
            ..Self::with_threads(Device::Cpu, threads)?
        })
    }

    /// The same engine, whose training, scoring, jobs and runners heed `stop`.
    ///
    /// ```
    /// use couplet::{Device, Engine, ErrorKind, Model, Shape, Stack, Stop};
    ///
    /// let stop = Stop::default();
    /// let runner = Engine::new(Device::Cpu)?.until(&stop).load(&Model::open("csl")?)?;
    /// stop.request();
    /// let error = runner.apply(&Stack::new(Shape::grey(24, 30), vec![0_u8; 720])?).unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::Stopped);
    /// # Ok::<(), couplet::Error>(())
    /// ```
    #[must_use]
    pub fn until(&self, stop: &Stop) -> Self {
        Self { stop: stop.clone(), ..self.clone() }
    }

    pub(crate) fn check_stop(&self) -> Result<()> {
        self.stop.check()
    }

    /// Runs work that takes no engine, such as [`Scoring::compare`](crate::Scoring::compare), on this
    /// one's threads and not on rayon's global ones.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.pool.install(work)
    }

    /// The number of threads.
    pub fn threads(&self) -> usize {
        self.pool.current_num_threads()
    }

    /// Runs `work` once on each thread. The threads may wait for each other, so two such runs
    /// must not interleave.
    pub(crate) fn on_each_thread(&self, work: impl Fn() + Sync) {
        let _alone = crate::lock(&self.busy);
        self.pool.broadcast(|_| work());
    }

    /// The multiply-adds from which a job could be worth opening a GPU for. Zero once the choice
    /// is made.
    pub(crate) fn break_even(&self) -> f64 {
        if self.gpu.get().is_some() { 0.0 } else { START_UP * self.threads() as f64 }
    }

    /// The GPU for a job of so many multiply-adds, or `None` for the CPU.
    fn gpu_for(&self, multiply_adds: f64) -> Option<Gpu> {
        if multiply_adds < self.break_even() {
            return None;
        }
        let open = || Gpu::open(Adapters::find().gpu(0)?).map(Mutex::new);
        let gpu = self
            .gpu
            .get_or_init(|| open().inspect_err(|error| log::info!("using the CPU: {error}")).ok());
        let mut gpu = crate::lock(gpu.as_ref()?);
        // One job's fault must not fail the next.
        if let Some(Ok(fresh)) = gpu.has_failed().then(|| gpu.reopen(1)) {
            *gpu = fresh;
        }
        Some(gpu.clone())
    }

    /// Learns a model. Pairs of unequal size are learned as luma.
    ///
    /// ```
    /// use couplet::{Csl, Device, Engine, Shape, Stack};
    ///
    /// let engine = Engine::new(Device::Auto)?;
    /// # let levels = (0..200 * 32 * 32).map(|i: u32| (i.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
    /// let faces = Stack::new(Shape::grey(32, 32), levels)?;
    /// let pairs = engine.shrink(faces, 4)?;
    /// let model = engine.train(&pairs, Csl::default().components(4))?;
    /// let large = engine.load(&model)?.apply(pairs.source())?;
    /// assert_eq!(large.shape(), Shape::grey(32, 32));
    /// # Ok::<(), couplet::Error>(())
    /// ```
    pub fn train(&self, pairs: &Pairs, method: impl Into<Method>) -> Result<Model> {
        self.train_on(std::slice::from_ref(pairs), &method.into(), &Training::default())
            .map(|(model, _)| model)
    }

    /// Like [`Self::train`], and also names the device that did the work. A network may learn from
    /// several sets of pairs, each of its own size, and be watched, stopped and continued.
    pub fn train_on(
        &self,
        sets: &[Pairs],
        method: &Method,
        training: &Training,
    ) -> Result<(Model, String)> {
        ensure!(!sets.is_empty(), "there are no pairs to learn from");
        self.pool.install(|| {
            let sets = sets.iter().map(Pairs::for_training).collect::<Result<Vec<_>>>()?;
            let mut keeper = Keeper::new(training);
            let on_gpu = self.gpu_for(method.cost(&sets)?).map(|gpu| {
                Ok((
                    method.fit(&Heeding(&gpu, &self.stop), &sets, &mut keeper)?,
                    describe(Some(&gpu)),
                ))
            });
            let (fitted, device) =
                match on_gpu.map(|result| or_cpu(self.device, result)).transpose()?.flatten() {
                    Some(done) => done,
                    None => (
                        method.fit(&Heeding(&Cpu::default(), &self.stop), &sets, &mut keeper)?,
                        describe(None),
                    ),
                };
            Ok((Model::trained(fitted, sets.iter().map(Pairs::count).sum())?, device))
        })
    }

    /// Pairs pictures with themselves shrunk `scale` times. They are first cut at the right and
    /// bottom to a multiple of it. The CPU shrinks, so every device learns from the same pairs.
    pub fn shrink(&self, targets: Stack, scale: usize) -> Result<Pairs> {
        let sources = Runner::new(self, &Model::shrinking(scale)?, None)?.apply(&targets)?;
        let size = sources.shape().size().map(|side| side * scale);
        Pairs::new(sources, targets.cut(size)).map(Pairs::shrunk)
    }

    /// Pairs given sources with their targets. Where a target has pixels left over from a whole
    /// factor, it is cut as [`Self::shrink`] cuts, unless its source plainly shows all of it.
    pub(crate) fn pair(&self, sources: Stack, targets: Stack) -> Result<Pairs> {
        let (small, large) = (sources.shape(), targets.shape());
        let (scale, pairs) = (large.width / small.width, Pairs::new(sources, targets)?);
        let size = small.size().map(|side| side * scale);
        if !(2..=MAX_SCALE).contains(&scale)
            || large.size() == size
            || large.size().map(|side| side / scale) != small.size()
        {
            return Ok(pairs);
        }
        let grey = pairs.for_training()?;
        let error = |model: Model| -> Result<f64> {
            let shrunk = Runner::new(self, &model, None)?.apply(grey.target())?;
            let misses = shrunk.levels().iter().zip(grey.source().levels());
            Ok(misses.map(|(a, b)| f64::from(a.abs_diff(*b)).powi(2)).sum())
        };
        let stretched = Model::resampling(Resample::between(Filter::Bicubic, large, small))?;
        if error(stretched)? < 0.8 * error(Model::shrinking(scale)?)? {
            return Ok(pairs);
        }
        Pairs::new(pairs.source().clone(), pairs.target().clone().cut(size))
    }

    /// Makes a model ready for a job of unknown length. Under [`Device::Auto`] that takes a GPU
    /// if there is one.
    pub fn load(&self, model: &Model) -> Result<Runner> {
        Runner::new(self, model, self.gpu_for(f64::INFINITY))
    }

    /// Makes a model ready for about `count` pictures like `shape`. Under [`Device::Auto`] a job
    /// that would not repay a GPU's start-up stays on the CPU.
    pub fn load_for(&self, model: &Model, shape: Shape, count: usize) -> Result<Runner> {
        Runner::new(self, model, self.gpu_for(cost(model, shape, count)))
    }

    /// For work that comes a little at a time: moves a runner to a GPU, under [`Device::Auto`], once all
    /// that it has been given would have repaid that. Call it before each piece of work.
    pub fn promote(&self, runner: &Runner, shape: Shape, count: usize) -> Result<()> {
        let own = cost(runner.model(), shape, count);
        let (before, enough) = (runner.spend(own), START_UP * self.threads() as f64);
        let is_due = self.device == Device::Auto && before < enough && before + own >= enough;
        if let Some(gpu) = is_due.then(|| self.gpu_for(enough)).flatten() {
            runner.replace(Runner::new(self, runner.model(), Some(gpu))?);
        }
        Ok(())
    }
}

/// The multiply-adds that a GPU could take over. Plain resampling is bound by memory, and the bus is
/// slower than that.
fn cost(model: &Model, shape: Shape, count: usize) -> f64 {
    if model.filter().is_some() {
        0.0
    } else {
        model.pipeline().multiply_adds(shape) as f64 * count as f64
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("device", &self.device)
            .field("threads", &self.threads())
            .finish()
    }
}

fn pool(threads: usize) -> Result<ThreadPool> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.map_err(|error| Error::input(format!("cannot start {threads} threads: {error}")))
}

/// Under [`Device::Auto`], turns a GPU's failure into `None`, which leaves the work to the CPU.
fn or_cpu<T>(device: Device, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if device == Device::Auto && error.kind() == ErrorKind::Device => {
            log::warn!("{error}; finishing on the CPU");
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// What a summary calls a GPU, or the CPU.
pub(crate) fn describe(gpu: Option<&Gpu>) -> String {
    match gpu.map(Gpu::adapter) {
        Some(adapter) => format!(
            "{} ({}, {})",
            if adapter.software { "software" } else { "gpu" },
            adapter.name,
            adapter.api
        ),
        None => format!("cpu ({})", Cpu::default().instructions()),
    }
}
