//! A small residual network. Like Coupled Space Learning it projects, maps and rebuilds, but its map
//! is not linear and all three parts are learned together.

mod crops;
mod degrade;
mod optimiser;
mod settings;
mod shrinking;

use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use self::crops::Crops;
use self::settings::Resolved;
pub use self::settings::{Degrade, Network};
use super::{Checkpoint, Fitted, HeldOut, Monitor, Step};
use crate::backend::{Backend, ERROR_FLOOR};
use crate::error::{Error, Result};
use crate::picture::Pairs;
use crate::stage::{Block, Convolution, Embed, Enlarge, Matrices, Net, WINDOW};

/// How often in a run the held-out pictures are scored.
const SCORINGS: usize = 20;

/// A batch that scores under this many dB is off by more than black from white.
const DIVERGED: f64 = 0.0;

/// Minimises the mean of each crop's logarithmic error, which is to maximise the mean PSNR.
pub(super) fn fit<B: Backend>(
    backend: &B,
    sets: &[Pairs],
    plan: &Resolved,
    monitor: &mut dyn Monitor,
) -> Result<Fitted> {
    let (settings, crops, start) = (&plan.settings, Crops::new(sets, plan), first_weights(plan));
    let (held_out, mut workspace) = (crops.held_out()?, B::Workspace::default());
    let mut run = |weights: &[f32], batch: &Pairs| {
        backend.gradient(&mut workspace, &shaped(&start, weights), batch)
    };
    // With too few pictures to spare any, a batch that is learned from must do.
    let judges = if held_out.is_empty() { vec![crops.training(0)?] } else { held_out };
    let score = |run: &mut dyn FnMut(&Pairs) -> Result<Vec<f32>>| {
        Ok::<_, Error>(psnr(&judges.iter().map(run).collect::<Result<Vec<_>>>()?.concat()))
    };

    // The first weights add no detail, so theirs is the score of bicubic.
    let weights: Vec<f32> = start.tensors().flat_map(|tensor| tensor.values()).copied().collect();
    let bicubic = score(&mut |batch| Ok(run(&weights, batch)?.errors))?;
    let mut state = monitor.resume(Checkpoint {
        key: key(sets, settings),
        step: 0,
        moments: [(); 2].map(|()| vec![0.0; weights.len()]),
        best: weights.clone(),
        best_psnr: bicubic,
        weights,
    })?;

    let mut last = state.best_psnr;
    while state.step < settings.steps {
        let gradient = run(&state.weights, &crops.training(state.step)?)?;
        let found = psnr(&gradient.errors);
        if found.is_nan() || found < DIVERGED {
            return Err(diverged(format_args!("its error left all bounds at step {}", state.step)));
        }
        optimiser::update(settings, &gradient.tensors, &mut state);
        if state.step.is_multiple_of(settings.steps.div_ceil(SCORINGS).max(100))
            || state.step == settings.steps
        {
            last = score(&mut |batch| Ok(run(&state.weights, batch)?.errors))?;
            // Scores this close are noise, and the later weights have learned from more.
            if last > state.best_psnr - 0.05 {
                (state.best, state.best_psnr) = (state.weights.clone(), last);
            }
        }
        let pictures = crops.held_out_count();
        let held_out =
            (pictures > 0).then_some(HeldOut { pictures, psnr: state.best_psnr, bicubic });
        monitor.step(
            &Step { done: state.step, steps: settings.steps, psnr: found, held_out },
            &state,
        )?;
    }
    if state.best_psnr < bicubic + 0.05 && (last.is_nan() || last < bicubic - 1.0) {
        return Err(diverged(format_args!(
            "it never beat bicubic's {bicubic:.2} dB, and ended at {last:.2} dB"
        )));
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

fn psnr(errors: &[f32]) -> f64 {
    let each = errors.iter().map(|error| -10.0 * f64::from(error + ERROR_FLOOR / 100.0).log10());
    each.sum::<f64>() / errors.len() as f64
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
