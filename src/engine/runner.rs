//! A model on a device, and what happens when that device fails.

use std::fmt;
use std::sync::{Arc, Mutex};

use rayon::ThreadPool;

use super::channels::Channels;
use super::{Device, Engine, Stop, describe, or_cpu, tiles};
use crate::backend::cpu::{Cpu, CpuProgram, LANES};
use crate::backend::gpu::{Gpu, GpuProgram};
use crate::backend::{Backend, Program};
use crate::error::{Error, Result, ensure};
use crate::lock;
use crate::model::Model;
use crate::picture::{Level, Shape, Stack, check_range, count_pictures, without_matte};
use crate::stage::Plan;

/// How often a failed GPU is opened again, and how many times smaller its batches get each time.
const RETRIES: usize = 2;
const SMALLER: usize = 8;

/// The multiply-adds that one thread does between two looks for a stop.
const BETWEEN_STOPS: usize = 8_000_000_000;

/// A model that is ready to apply. Several threads may use it at once, and clones share it.
///
/// ```
/// use couplet::{Device, Engine, Model, Shape, Stack};
///
/// let runner = Engine::new(Device::Cpu)?.load(&Model::open("csl")?)?;
/// let small = Stack::new(Shape { width: 24, height: 30, channels: 3 }, vec![90_u8; 24 * 30 * 3])?;
/// let large = runner.apply(&small)?;
/// assert_eq!(large.shape(), Shape { width: 96, height: 120, channels: 3 });
/// # Ok::<(), couplet::Error>(())
/// ```
#[derive(Clone)]
pub struct Runner {
    model: Arc<Model>,
    device: Device,
    pool: Arc<ThreadPool>,
    /// What the model started on.
    first: String,
    current: Arc<Mutex<Arc<Loaded>>>,
    /// See [`Engine::promote`].
    spent: Arc<Mutex<f64>>,
    stop: Stop,
}

enum Loaded {
    Cpu(CpuProgram),
    Gpu { program: GpuProgram, retries: usize },
}

impl Runner {
    pub(super) fn new(engine: &Engine, model: &Model, gpu: Option<Gpu>) -> Result<Self> {
        let on_gpu = gpu.map(|gpu| engine.pool.install(|| gpu.load(model.pipeline())));
        let loaded = match on_gpu.map(|result| or_cpu(engine.device, result)).transpose()?.flatten()
        {
            Some(program) => Loaded::Gpu { program, retries: 0 },
            None => Loaded::Cpu(engine.pool.install(|| Cpu::default().load(model.pipeline()))?),
        };
        let (first, current) = (describe(loaded.gpu()), Mutex::new(Arc::new(loaded)).into());
        Ok(Self {
            model: model.clone().into(),
            device: engine.device,
            pool: engine.pool.clone(),
            first,
            current,
            spent: Arc::default(),
            stop: engine.stop.clone(),
        })
    }

    /// The same runner, which heeds `stop`.
    #[must_use]
    pub fn until(&self, stop: &Stop) -> Self {
        Self { stop: stop.clone(), ..self.clone() }
    }

    /// Counts multiply-adds, and gives the count from before.
    pub(super) fn spend(&self, multiply_adds: f64) -> f64 {
        let mut spent = lock(&self.spent);
        let before = *spent;
        *spent += multiply_adds;
        before
    }

    /// Goes on with another runner's device.
    pub(super) fn replace(&self, other: Self) {
        *lock(&self.current) = lock(&other.current).clone();
    }

    /// The model.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Names what has run the model, such as `cpu (AVX2)`.
    pub fn device(&self) -> String {
        match describe(lock(&self.current).gpu()) {
            now if now == self.first => now,
            now => format!("{}, then {now}", self.first),
        }
    }

    /// The fewest pictures of a face's size that keep the device busy in one call.
    pub(crate) fn batch(&self) -> usize {
        if lock(&self.current).gpu().is_some() { 8 * LANES } else { LANES }
    }

    /// The shape that the model turns `input` into, or why it cannot.
    pub fn output_shape(&self, input: Shape) -> Result<Shape> {
        input.check()?;
        let shapes @ [source, _] = match self.model.pipeline().plan() {
            Plan::Resample(stage) => return stage.output(input),
            Plan::Patches(stages) => stages.shapes(),
            Plan::Table(table) => table.shapes(),
            Plan::Net(net) => net.shapes(input),
        };
        if input.size() != source.size() {
            let cause = format!(
                "the picture is {input}, but the model \"{}\" takes aligned pictures of {source}",
                self.model.name()
            );
            let help = format!(
                "give --detector or --landmarks for whole photos, --size {source} to resize it first, or --model photo"
            );
            return Err(Error::input(cause).with_help(help));
        }
        Channels::new(shapes, input).output.check_result()
    }

    /// Applies the model to each picture.
    ///
    /// An enlarging model works on luma; chroma and alpha are enlarged bicubically. A model of
    /// same-size pairs gives the channels that it learned, and keeps alpha.
    pub fn apply<T: Level>(&self, pictures: &Stack<T>) -> Result<Stack<T>> {
        let mut output = Stack::black(self.output_shape(pictures.shape())?, pictures.count())?;
        self.apply_into(pictures.shape(), pictures.levels(), output.levels_mut())?;
        Ok(output)
    }

    /// Like [`Self::apply`], between buffers that the caller owns.
    pub fn apply_into<T: Level>(&self, shape: Shape, input: &[T], output: &mut [T]) -> Result<()> {
        let (count, result) = (count_pictures(shape, input.len())?, self.output_shape(shape)?);
        ensure!(
            output.len() == count * result.len(),
            "the output has {} levels, but needs {}",
            output.len(),
            count * result.len()
        );
        check_range(input)?;
        let input = &*if result.size() == shape.size() {
            input.into()
        } else {
            without_matte(shape, input)
        };
        self.pool.install(|| match self.model.pipeline().plan() {
            Plan::Resample(_) => self.run([shape, result], input, output),
            Plan::Patches(stages) => self.run_learned(stages.shapes(), shape, input, output),
            Plan::Table(table) => self.run_learned(table.shapes(), shape, input, output),
            Plan::Net(net) => {
                let tiling = [net.reach(), net.cell(), self.pool.current_num_threads()];
                tiles::apply([shape, result], tiling, input, output, |shape, input, output| {
                    self.run_learned(net.shapes(shape), shape, input, output)
                })
            }
        })
    }

    /// Runs pictures of `shape` through a model that takes and gives `seen`.
    fn run_learned<T: Level>(
        &self,
        seen: [Shape; 2],
        shape: Shape,
        input: &[T],
        output: &mut [T],
    ) -> Result<()> {
        match Channels::new(seen, shape) {
            channels if channels.are_the_models() => self.run(seen, input, output),
            channels => channels.apply(input, output, self.batch(), |shapes, input, output| {
                self.run(shapes, input, output)
            }),
        }
    }

    fn run<T: Level>(
        &self,
        shapes @ [from, to]: [Shape; 2],
        input: &[T],
        output: &mut [T],
    ) -> Result<()> {
        // A GPU is fast, and idles at the end of each part.
        let on_gpu = lock(&self.current).gpu().is_some();
        let workers = if on_gpu { 64 } else { self.pool.current_num_threads() };
        let unit = if let Plan::Net(_) = self.model.pipeline().plan() { 4 } else { 2 * LANES };
        let each = self.model.filter().map_or_else(
            || self.model.pipeline().multiply_adds(from),
            |_| 16 * from.len().max(to.len()),
        );
        let count = workers * (BETWEEN_STOPS / each.max(1) + 1).next_multiple_of(unit);
        let mut parts = input
            .chunks(count.saturating_mul(from.len()))
            .zip(output.chunks_mut(count.saturating_mul(to.len())));
        parts.try_for_each(|(input, output)| {
            self.stop.check().and_then(|()| self.run_part(shapes, input, output))
        })
    }

    fn run_part<T: Level>(&self, shapes: [Shape; 2], input: &[T], output: &mut [T]) -> Result<()> {
        loop {
            let loaded = lock(&self.current).clone();
            match &*loaded {
                Loaded::Cpu(program) => return program.run(shapes, input, output),
                Loaded::Gpu { program, retries } => {
                    let Err(error) = program.run(shapes, input, output) else { return Ok(()) };
                    // Of the threads that met this failure, the first recovers and the rest wait.
                    let mut current = lock(&self.current);
                    if Arc::ptr_eq(&loaded, &current) {
                        *current = apart(|| self.recover(program.gpu(), *retries, error))?.into();
                    }
                }
            }
        }
    }

    fn recover(&self, gpu: &Gpu, retries: usize, error: Error) -> Result<Loaded> {
        let mut retried = Err(error.clone());
        if gpu.has_failed() && retries < RETRIES {
            log::warn!("{error}; trying again with smaller batches");
            retried = gpu.reopen(SMALLER).and_then(|gpu| gpu.load(self.model.pipeline()));
        }
        Ok(match or_cpu(self.device, retried)? {
            Some(program) => Loaded::Gpu { program, retries: retries + 1 },
            None => Loaded::Cpu(Cpu::default().load(self.model.pipeline())?),
        })
    }
}

/// Does parallel work on a thread of its own. A thread of the pool that waited for it there would
/// take up other tasks meanwhile, which may want a lock that it holds.
fn apart<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pool = super::pool(1)?;
    std::thread::scope(|scope| scope.spawn(|| pool.install(work)).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Loaded {
    fn gpu(&self) -> Option<&Gpu> {
        match self {
            Self::Cpu(_) => None,
            Self::Gpu { program, .. } => Some(program.gpu()),
        }
    }
}

impl fmt::Debug for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner")
            .field("model", &self.model.name())
            .field("device", &self.device())
            .finish()
    }
}
