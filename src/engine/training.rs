//! Watching a long training, and the checkpoint file from which it goes on after a stop.

use std::io::Read;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use xxhash_rust::xxh3::xxh3_128;

use crate::error::{At, Error, Result};
use crate::files;
use crate::methods::{Checkpoint, Monitor, Score, Step};

/// The most work that a kill loses.
const BETWEEN_CHECKPOINTS: Duration = Duration::from_secs(30);

const HEADING: &[u8; 16] = b"couplet steps 1\n";

/// Called after each step of training. If it breaks, training stops.
pub type Watch<'a> = &'a (dyn Fn(&Step) -> ControlFlow<()> + Sync);

/// How to run the training of a network. Start from `Training::default()`.
#[derive(Default)]
#[non_exhaustive]
pub struct Training<'a> {
    /// A file in which training keeps its state, twice a minute and when it stops. The same training
    /// goes on from it, to the same model. Delete it once the model is saved.
    pub checkpoint: Option<PathBuf>,
    /// A stop ends training with an error of the kind [`ErrorKind::Stopped`](crate::ErrorKind).
    pub watch: Option<Watch<'a>>,
}

impl std::fmt::Debug for Training<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Training").field("checkpoint", &self.checkpoint).finish_non_exhaustive()
    }
}

pub(super) struct Keeper<'a> {
    training: &'a Training<'a>,
    saved: Instant,
}

impl<'a> Keeper<'a> {
    pub fn new(training: &'a Training<'a>) -> Self {
        Self { training, saved: Instant::now() }
    }
}

impl Monitor for Keeper<'_> {
    fn resume(&mut self, start: Checkpoint) -> Result<Checkpoint> {
        match &self.training.checkpoint {
            Some(path) if path.exists() => read(path, &start).at(path),
            // Saving at once shows whether it can be done, before hours are spent.
            Some(path) => write(path, &start).map(|()| start),
            None => Ok(start),
        }
    }

    fn step(&mut self, step: &Step, state: &Checkpoint) -> Result<()> {
        let Training { checkpoint, watch } = self.training;
        let stops = watch.is_some_and(|watch| watch(step).is_break());
        if step.done == step.steps {
            return Ok(());
        }
        if let Some(path) =
            checkpoint.as_ref().filter(|_| stops || self.saved.elapsed() > BETWEEN_CHECKPOINTS)
        {
            write(path, state)?;
            self.saved = Instant::now();
        }
        match stops {
            true => Err(Error::stopped(format!(
                "training stopped after {} of {} steps",
                step.done, step.steps
            ))),
            false => Ok(()),
        }
    }
}

/// The heading, a hash of the rest, the key, the step and the score, and then the four vectors.
fn write(
    path: &Path,
    Checkpoint { key, step, weights, moments, best, best_score }: &Checkpoint,
) -> Result<()> {
    let numbers = [*key, *step as u128, bytemuck::cast([best_score.psnr, best_score.gain])];
    let vectors = [&weights[..], &moments[0], &moments[1], best].concat();
    let body = [bytemuck::bytes_of(&numbers), bytemuck::cast_slice(&vectors)].concat();
    files::write_whole(path, &[&HEADING[..], &xxh3_128(&body).to_le_bytes(), &body].concat())
        .at(path)
}

fn read(path: &Path, start: &Checkpoint) -> Result<Checkpoint> {
    const HEAD: usize = 80;
    let (len, mut bytes) = (start.weights.len(), Vec::new());
    std::fs::File::open(path)?.take((HEAD + 16 * len + 1) as u64).read_to_end(&mut bytes)?;
    let unusable =
        || Error::input("it is damaged, or no checkpoint").with_help("delete it to start over");
    let (head, vectors) = bytes
        .split_at_checked(HEAD)
        .filter(|(head, _)| head.starts_with(HEADING))
        .ok_or_else(unusable)?;
    let [_, hash, key, step, score]: [u128; 5] = bytemuck::pod_read_unaligned(head);
    if key != start.key {
        let cause = format!("it holds {step} steps of a training with other pictures or settings");
        return Err(Error::input(cause)
            .with_help("give those that it was made with, or delete it to start over"));
    } else if vectors.len() != 16 * len || hash != xxh3_128(&bytes[32..]) {
        return Err(unusable());
    }
    let [psnr, gain] = bytemuck::cast(score);
    let vector =
        |index: usize| bytemuck::pod_collect_to_vec(&vectors[4 * len * index..][..4 * len]);
    Ok(Checkpoint {
        key,
        step: step as usize,
        weights: vector(0),
        moments: [vector(1), vector(2)],
        best: vector(3),
        best_score: Score { psnr, gain },
    })
}
