//! A small residual network. Like Coupled Space Learning it projects, maps and rebuilds, but its map
//! is not linear and all three parts are learned together.

mod crops;
mod degrade;
mod judge;
mod optimiser;
mod settings;
mod shrinking;

use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use self::crops::Crops;
use self::judge::{Judge, psnr};
use self::settings::Resolved;
pub use self::settings::{Degrade, Network};
use super::{Checkpoint, Fitted, HeldOut, Monitor, Score, Step};
use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::picture::Pairs;
use crate::stage::{Block, Convolution, Embed, Enlarge, Matrices, Net, WINDOW};

/// How often in a run the held-out pictures are scored.
const SCORINGS: usize = 20;

/// A batch that scores under this many dB is off by more than black from white.
const DIVERGED: f64 = 0.0;

/// Scores within so many dB of each other differ by chance.
const NOISE: f64 = 0.05;

/// Minimises the mean of each crop's logarithmic error, which is to maximise the mean PSNR.
pub(super) fn fit<B: Backend>(
    backend: &B,
    sets: &[Pairs],
    plan: &Resolved,
    monitor: &mut dyn Monitor,
) -> Result<Fitted> {
    let (settings, crops, start) = (&plan.settings, Crops::new(sets, plan), first_weights(plan));
    let mut workspace = B::Workspace::default();
    let mut run = |weights: &[f32], batch: &Pairs| {
        backend.gradient(&mut workspace, &shaped(&start, weights), batch)
    };

    // The first weights add no detail, so theirs are the errors of bicubic.
    let weights: Vec<f32> = start.tensors().flat_map(|tensor| tensor.values()).copied().collect();
    let held_out = Judge::new(crops.held_out()?, &weights, &mut run)?;
    let seen = Judge::new(vec![crops.training(settings.steps)?], &weights, &mut run)?;
    let (pictures, bicubic) = (crops.held_out_count(), held_out.bicubic());
    let mut state = monitor.resume(Checkpoint {
        key: key(sets, settings),
        step: 0,
        moments: [(); 2].map(|()| vec![0.0; weights.len()]),
        best: weights.clone(),
        best_score: Score { psnr: bicubic, gain: f64::MIN },
        weights,
    })?;

    while state.step < settings.steps {
        let gradient = run(&state.weights, &crops.training(state.step)?)?;
        let found = psnr(&gradient.errors);
        if found.is_nan() || found < DIVERGED {
            let error = diverged(format_args!("its error left all bounds at step {}", state.step));
            if state.best_score.gain < NOISE {
                return Err(error);
            }
            log::warn!("{error}; keeping the best weights from before that");
            break;
        }
        optimiser::update(settings, &gradient.tensors, &mut state);
        if state.step.is_multiple_of(settings.steps.div_ceil(SCORINGS).max(100))
            || state.step == settings.steps
        {
            let score = held_out.score(&state.weights, &mut run)?;
            if score.gain > state.best_score.gain - NOISE {
                (state.best, state.best_score) = (state.weights.clone(), score);
            }
        }
        let held_out =
            (pictures > 0).then_some(HeldOut { pictures, psnr: state.best_score.psnr, bicubic });
        monitor.step(
            &Step { done: state.step, steps: settings.steps, psnr: found, held_out },
            &state,
        )?;
    }

    // Few held-out pictures may be odd ones, so what it learned from must speak against it too.
    if state.best_score.gain < NOISE {
        let gain = seen.score(&state.best, &mut run)?.gain;
        if state.best_score.gain == f64::MIN || gain.is_nan() || gain < -1.0 {
            return Err(diverged(format_args!("it ended worse than bicubic")));
        } else if state.best_score.gain < -NOISE {
            log::warn!(
                "the model does worse than bicubic on held-out pictures; give it more pictures"
            );
        }
    }
    Ok(Fitted {
        method: settings.clone().into(),
        forward: shaped(&start, &state.best).into(),
        reverse: None,
    })
}

fn diverged(how: std::fmt::Arguments) -> Error {
    Error::diverged(format!("training diverged: {how}"))
        .with_help("lower --rate, or give more pictures")
}

/// What tells one training from another.
fn key(sets: &[Pairs], settings: &Network) -> u128 {
    let mut hash = Xxh3::new();
    hash.update(serde_json::json!(settings).to_string().as_bytes());
    for stack in sets.iter().flat_map(|pairs| [pairs.source(), pairs.target()]) {
        hash.update(stack.shape().to_string().as_bytes());
        hash.update(stack.levels());
    }
    hash.digest128()
}

/// Even draws that keep a layer's output as large as a third of its input, and zero detail.
fn first_weights(&Resolved { ref settings, scale, crop, .. }: &Resolved) -> Net {
    let (channels, mut random) = (settings.channels, fastrand::Rng::with_seed(settings.seed));
    let mut layer = |shape @ [taps, inputs, outputs]: [usize; 3], size: f32| {
        let (mut weights, bound) = (Matrices::zeros(shape), size / ((taps * inputs) as f32).sqrt());
        weights.values_mut().fill_with(|| bound * (2.0 * random.f32() - 1.0));
        Convolution { weights: weights.into(), biases: Matrices::zeros([1, 1, outputs]).into() }
    };
    let positions =
        settings.aligned.then(|| Matrices::zeros([crop.height, crop.width, channels]).into());
    let embed = Embed { convolution: layer([1, WINDOW * WINDOW, channels], 1.0), positions };
    let block = |_| Block {
        spatial: layer([9, channels, channels], 1.0),
        pointwise: layer([1, channels, channels], 1.0),
    };
    let blocks = (0..settings.blocks).map(block).collect();
    Net {
        embed,
        blocks,
        enlarge: Enlarge { convolution: layer([9, channels, scale * scale], 0.0), scale },
    }
}

/// A network like another, with these weights.
fn shaped(like: &Net, mut weights: &[f32]) -> Net {
    let mut net = like.clone();
    for tensor in net.tensors_mut() {
        let own = weights.split_off(..tensor.values().len()).unwrap_or_default();
        *tensor = Arc::new(Matrices::new(tensor.shape(), own.to_vec()));
    }
    net
}
