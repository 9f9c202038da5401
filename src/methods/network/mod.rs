//! A small residual network. Like Coupled Space Learning it projects, maps and rebuilds, but its map
//! is not linear and all three parts are learned together.

mod crops;
mod degrade;
mod judge;
mod optimiser;
mod settings;
mod styles;

use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3;

use self::crops::Crops;
use self::judge::Judge;
use self::settings::Resolved;
pub use self::settings::{Degrade, Network};
use self::styles::Linear;
use super::tuning::psnr;
use super::{Checkpoint, Fitted, HeldOut, Monitor, Score, Step};
use crate::backend::{Backend, Gradient};
use crate::error::{Error, Result};
use crate::picture::Pairs;
use crate::stage::{Block, Cells, Convolution, Embed, Enlarge, Matrices, Net, WINDOW};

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
    let (settings, steps, crops) = (&plan.settings, plan.steps, Crops::new(sets, plan)?);
    let (start, baseline) = match plan.style {
        Some(_) => {
            let maps = Linear::both_ways(&crops.for_linear_map()?)?;
            (maps.into_iter().map(|map| first_weights(plan, Some(map))).collect(), "a linear map")
        }
        None => (vec![first_weights(plan, None)], "bicubic"),
    };
    // A style's two networks learn side by side, as if they were one.
    let mut workspaces = [(); 2].map(|()| B::Workspace::default());
    let mut run = |weights: &[f32], batch: &Pairs| {
        let mut both = Gradient { errors: Vec::new(), tensors: Vec::new() };
        let directions = workspaces.iter_mut().zip([batch.clone(), batch.swapped()]);
        for (net, (workspace, batch)) in shaped(&start, weights).iter().zip(directions) {
            let Gradient { errors, tensors } = backend.gradient(workspace, net, &batch)?;
            both.errors.extend(errors);
            both.tensors.extend(tensors);
        }
        Ok(both)
    };

    // The first weights add no detail, so theirs are the errors of the baseline.
    let tensors = start.iter().flat_map(Net::tensors);
    let weights: Vec<f32> = tensors.flat_map(|tensor| tensor.values()).copied().collect();
    let held_out = Judge::new(crops.held_out()?, &weights, &mut run)?;
    let seen = Judge::new(vec![crops.training(steps)?], &weights, &mut run)?;
    let pictures = crops.held_out_count();
    let bicubic = if plan.style.is_some() { held_out.unchanged() } else { held_out.first() };
    let mut state = monitor.resume(Checkpoint {
        key: key(sets, settings),
        step: 0,
        moments: [(); 2].map(|()| vec![0.0; weights.len()]),
        best: weights.clone(),
        best_score: Score { psnr: held_out.first(), gain: f64::MIN },
        weights,
    })?;

    while state.step < steps {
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
        optimiser::update(plan, &gradient.tensors, &mut state);
        if state.step.is_multiple_of(steps.div_ceil(SCORINGS).max(100)) || state.step == steps {
            let score = held_out.score(&state.weights, &mut run)?;
            if score.gain > state.best_score.gain - NOISE {
                (state.best, state.best_score) = (state.weights.clone(), score);
            }
        }
        let held_out =
            (pictures > 0).then_some(HeldOut { pictures, psnr: state.best_score.psnr, bicubic });
        monitor.step(&Step { done: state.step, steps, psnr: found, held_out }, &state)?;
    }

    // Few held-out pictures may be odd ones, so what it learned from must speak against it too.
    if state.best_score.gain < NOISE {
        let gain = seen.score(&state.best, &mut run)?.gain;
        if state.best_score.gain == f64::MIN || gain.is_nan() || gain < -1.0 {
            return Err(diverged(format_args!("it ended worse than {baseline}")));
        } else if state.best_score.gain < -NOISE {
            log::warn!(
                "the model does worse than {baseline} on held-out pictures; give it more pictures"
            );
        }
    }
    let mut directions = shaped(&start, &state.best).into_iter().map(Vec::from);
    let forward = directions.next().unwrap_or_default();
    Ok(Fitted { method: settings.clone().into(), forward, reverse: directions.next() })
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

/// Even draws that keep a layer's output as large as a third of its input, and zero detail. A
/// style starts from a linear map.
fn first_weights(
    &Resolved { ref settings, scale, grid, style, .. }: &Resolved,
    map: Option<Linear>,
) -> Net {
    let [_, inputs, outputs] =
        map.as_ref().map_or([1, WINDOW * WINDOW, scale * scale], |map| map.weights.shape());
    let (channels, mut random) = (settings.channels, fastrand::Rng::with_seed(settings.seed));
    let mut layer = |shape @ [taps, inputs, outputs]: [usize; 3], size: f32| {
        let (mut weights, bound) = (Matrices::zeros(shape), size / ((taps * inputs) as f32).sqrt());
        weights.values_mut().fill_with(|| bound * (2.0 * random.f32() - 1.0));
        Convolution { weights: weights.into(), biases: Matrices::zeros([1, 1, outputs]).into() }
    };
    let positions =
        settings.aligned.then(|| Matrices::zeros([grid.height, grid.width, channels]).into());
    let embed = Embed { convolution: layer([1, inputs, channels], 1.0), positions };
    let block = |_| Block {
        spatial: layer([9, channels, channels], 1.0),
        pointwise: layer([1, channels, channels], 1.0),
    };
    let blocks = (0..settings.blocks).map(block).collect();
    let mut convolution = layer([9, channels, outputs], 0.0);
    let cells = map.zip(style).map(|(Linear { weights, biases, .. }, style)| {
        convolution.biases = biases.into();
        let colours = [inputs, outputs].map(|levels| levels / (scale * scale));
        Cells { colours, size: settings.aligned.then_some(style.size), base: weights.into() }
    });
    Net { cells, embed, blocks, enlarge: Enlarge { convolution, scale } }
}

/// Networks like others, with these weights.
fn shaped(like: &[Net], mut weights: &[f32]) -> Vec<Net> {
    let mut nets = like.to_vec();
    for tensor in nets.iter_mut().flat_map(Net::tensors_mut) {
        let own = weights.split_off(..tensor.values().len()).unwrap_or_default();
        *tensor = Arc::new(Matrices::new(tensor.shape(), own.to_vec()));
    }
    nets
}
