//! What is timed.

use crate::{Csl, Engine, Filter, Method, Model, Network, Pairs, Result, Settings, Shape, Stack};

/// The size of a source face, and the scale, of the training that is timed.
const FACE: Shape = Shape::grey(24, 30);
const SCALE: usize = 4;

/// A model that takes more multiply-adds than this for a picture is timed on fewer.
const MULTIPLY_ADDS: usize = 10_000_000;

pub(super) enum Work {
    /// With the pictures that it goes through.
    Train(Method, Pairs, usize),
    Apply(Model, Stack),
}

impl Work {
    /// `full` adds the other methods, and their models. A `rehearsal` is small.
    pub fn list(cpu: &Engine, models: &[Model], full: bool, rehearsal: bool) -> Result<Vec<Self>> {
        let [to_train, to_apply, steps, batch] =
            if rehearsal { [8, 16, 1, 1] } else { [2048, 16_384, 50, 8] };
        let targets =
            cpu.load(&Model::enlarging(Filter::Bicubic, SCALE)?)?.apply(&noise(FACE, to_train)?)?;
        let pairs = cpu.shrink(targets, SCALE)?;
        // With so few pairs, none are held out and scored.
        let few = cpu.shrink(noise(pairs.target().shape(), 8)?, SCALE)?;
        let mut list = vec![
            Self::Train(Csl::default().dim(20).components(4).into(), pairs.clone(), to_train),
            Self::Train(Network::default().steps(steps).batch(batch).into(), few, steps * batch),
        ];
        let mut models = models.to_vec();
        for name in ["2ddcm", "eigentransform", "baker", "liu"].into_iter().filter(|_| full) {
            let method = Settings::default().method(name)?;
            models.push(cpu.train(&pairs, method.clone())?.named(name));
            list.push(Self::Train(method, pairs.clone(), to_train));
        }
        for model in models {
            let shape = model.shapes().map_or(FACE, |[source, _]| source);
            // No more bytes than that many faces take, nor much more arithmetic.
            let output = cpu.load(&model)?.output_shape(shape)?;
            let count = (to_apply * FACE.len() * SCALE * SCALE / shape.len().max(output.len()))
                .min(to_apply * MULTIPLY_ADDS / model.pipeline().multiply_adds(shape).max(1))
                .clamp(1, to_apply);
            list.push(Self::Apply(model, noise(shape, count)?));
        }
        Ok(list)
    }
}

/// No kernel's time depends on what the pictures show.
fn noise(shape: Shape, count: usize) -> Result<Stack> {
    let mut levels = vec![0; count * shape.len()];
    fastrand::Rng::with_seed(0).fill(&mut levels);
    Stack::new(shape, levels)
}
