//! Jobs: a model applied to folders, tars, stacks and pipes, with nothing lost and nothing done twice.

mod dataset;
mod entry;
mod faces;
mod fit;
mod ledger;
mod options;
mod outputs;
mod pictures;
mod pipeline;
mod prepare;
mod progress;
mod records;
mod route;
mod sink;
mod source;
mod survey;
mod target;
mod task;
mod worker;

use std::path::PathBuf;
use std::time::Instant;

pub(crate) use self::dataset::Counterparts;
pub use self::dataset::Dataset;
use self::entry::Halt;
pub use self::faces::Faces;
use self::faces::Finder;
pub use self::fit::Fit;
use self::ledger::Ledger;
pub use self::options::{Options, Shard};
pub use self::pictures::Pictures;
pub use self::progress::{Counts, Progress, Summary};
use self::route::Route;
use self::source::{Found, Input, Unit};
use self::target::Target;
pub use self::task::Task;
use self::task::{Action, Work};
use crate::error::{Result, ensure};
use crate::{Engine, Error, Model, PhotoRunner, Runner, Shape};

/// Inputs, an output and options: what `couplet apply` does. `docs/jobs.md` has the rules.
///
/// ```
/// use couplet::{Device, Engine, Job, Model, Options};
///
/// # let folder = tempfile::tempdir()?;
/// # let out = folder.path();
/// let (engine, model) = (Engine::new(Device::Auto)?, Model::open("csl")?);
/// let job = Job::new(["assets/samples"], out, Options::default())?;
/// let summary = job.run(&engine, &model)?;
/// assert!(summary.is_complete() && summary.counts.done > 0);
/// assert_eq!(job.run(&engine, &model)?.counts.already_done, summary.counts.done);
/// # Ok::<(), couplet::Error>(())
/// ```
pub struct Job {
    inputs: Vec<Input>,
    output: PathBuf,
    target: Target,
    options: Options,
}

impl Job {
    /// Checks that the inputs exist and suit the output. The path `-` is a standard stream.
    pub fn new(
        inputs: impl IntoIterator<Item = impl Into<PathBuf>>,
        output: impl Into<PathBuf>,
        options: Options,
    ) -> Result<Self> {
        options.check()?;
        let (inputs, output) = (
            Input::classify(&inputs.into_iter().map(Into::into).collect::<Vec<_>>())?,
            output.into(),
        );
        ensure!(!inputs.is_empty(), "there are no inputs");
        Ok(Self { target: Target::new(&inputs, &output, &options)?, inputs, output, options })
    }

    /// Does the job. An error means that it could not start; all else is in the summary.
    pub fn run(&self, engine: &Engine, model: &Model) -> Result<Summary> {
        self.run_watched(engine, model, &Progress::default())
    }

    /// Like [`Self::run`], while another thread may watch or stop it.
    pub fn run_watched(
        &self,
        engine: &Engine,
        model: &Model,
        progress: &Progress,
    ) -> Result<Summary> {
        self.perform(engine, &Task::Apply(model.clone()), progress)
    }

    /// Like [`Self::run_watched`], for any task.
    pub fn perform(&self, engine: &Engine, task: &Task, progress: &Progress) -> Result<Summary> {
        let start = Instant::now();
        let action = self.action(engine, task)?;
        let work =
            Work { action, engine, options: &self.options, progress, claimed: Default::default() };
        if let Some([width, height]) = self.options.size {
            work.accept(Shape::grey(width, height))
                .map_err(|error| error.within("after --size"))?;
        }
        let route = Route::new(self, &work);
        let halt = route.run().err();
        if let Action::Align(.., Some(ledger)) = &work.action
            && !ledger.is_read
            && (self.target == Target::Folder || progress.counts().done > 0)
        {
            ledger.publish(self.options.overwrite).unwrap_or_else(|error| progress.fail(error));
        }

        let mut summary = Summary {
            device: work.device(),
            seconds: start.elapsed().as_secs_f64(),
            ..progress.summary()
        };
        match halt {
            Some(Halt::Stopped) => summary.stopped = true,
            Some(Halt::Fatal(error) | Halt::Failed(error)) => summary.error = Some(error),
            None if !route.found_anything() && summary.failures.is_empty() => {
                let error = Error::input("no pictures were found").with_help("pictures are PNG, JPEG, WebP, TIFF, BMP, GIF or PNM files; tars and stacks are read only where they are named");
                return Err(error.at(&self.inputs[0].path));
            }
            None if self.options.shard.is_none() => self.account_for_faces(&work, &mut summary),
            None => {}
        }
        Ok(summary)
    }

    fn action(&self, engine: &Engine, task: &Task) -> Result<Action<'_>> {
        Ok(match (task, self.options.faces.as_ref().map(Finder::new)) {
            (Task::Apply(model), None) => Action::Apply(self.load(engine, model)?.into()),
            (Task::Apply(model), Some(finder)) => Action::Photos(
                PhotoRunner::new(model, engine, |model| self.load(engine, model))?.into(),
                finder,
            ),
            (Task::Render(style), None) => Action::Render(*style),
            (&Task::Align(size), Some(finder)) => {
                crate::picture::check_input(Shape::grey(size[0], size[1]))?;
                let ledger = (!matches!(self.target, Target::Pipe(_)))
                    .then(|| Ledger::open(&self.output, self.target == Target::Folder, &finder));
                let ledger = ledger.transpose()?.map(Box::new);
                Action::Align(size, finder, ledger)
            }
            (Task::Render(_), Some(_)) => {
                return Err(Error::input(
                    "a style is rendered on the whole picture, without faces",
                ));
            }
            (Task::Align(_), None) => {
                return Err(Error::input("aligning needs landmarks or a detector"));
            }
        })
    }

    /// For a job that has gone through all its inputs.
    fn account_for_faces(&self, work: &Work, summary: &mut Summary) {
        let Counts { faces, without_face, already_done, failed, .. } = summary.counts;
        // The members of a finished tar or stack were not read.
        let saw_all = already_done == 0
            || (self.target == Target::Folder && !self.inputs.iter().any(Input::is_tar));
        summary.unused_rows = work.finder().filter(|_| saw_all).and_then(Finder::unused);
        if matches!(work.action, Action::Align(..))
            && without_face > 0
            && faces + already_done + failed == 0
        {
            summary.error = Some(Error::input("no face was found").at(&self.inputs[0].path));
        }
    }

    /// Chooses the device. The inputs are counted only as far as that could matter.
    fn load(&self, engine: &Engine, model: &Model) -> Result<Runner> {
        if model.filter().is_some() {
            return engine.load_for(model, Shape::grey(1, 1), 0);
        }
        // Where pictures may have any size, a byte of input counts as a pixel.
        let size = self.options.size.map(|[width, height]| Shape::grey(width, height));
        let (shape, unit) = match model.shapes().map(|[source, _]| source).or(size) {
            Some(shape) => (shape, Unit::Pictures),
            None => (Shape::grey(1, 1), Unit::Bytes),
        };
        let enough =
            (engine.break_even() / model.pipeline().multiply_adds(shape) as f64).ceil() as u64;
        let mut count = 0_u64;
        let shards = self.options.shard.map_or(1, Shard::count);
        for input in &self.inputs {
            count = count.saturating_add(
                input.estimate(unit, enough.saturating_mul(shards).saturating_sub(count)),
            );
        }
        engine.load_for(model, shape, (count / shards) as usize)
    }

    /// About the bytes of this shard's inputs, which [`Counts::input_bytes`] grows to. It lists
    /// the folders, and gives `None` for a stream or once `give_up` returns true.
    pub fn input_bytes(&self, give_up: impl Fn() -> bool) -> Option<u64> {
        let mut bytes = 0;
        for input in &self.inputs {
            if input.is_stream() {
                return None;
            } else if !input.is_loose() {
                bytes += input.path.metadata().map_or(0, |metadata| metadata.len());
                continue;
            }
            let mut tally = |found| {
                if let Found::Entry(entry) = found {
                    bytes += entry.size;
                }
                if give_up() { Err(Halt::Stopped) } else { Ok(()) }
            };
            input.read(Some(&self.output), &mut tally).ok()?;
        }
        Some(bytes / self.options.shard.map_or(1, Shard::count))
    }
}

impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Job")
            .field("output", &self.output)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
