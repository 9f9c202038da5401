//! What is scored: a model, or the pictures that another tool made.

use std::ops::Range;
use std::path::PathBuf;

use crate::error::ensure;
use crate::job::{Counterparts, Dataset};
use crate::picture::{Shape, Stack};
use crate::stage::Resample;
use crate::{Engine, Model, Result, Runner};

/// One row of a comparison.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Entrant {
    /// A model, which is run. One that only resamples does so by the data's own scale.
    Model(Model),
    /// Results that are there already.
    Outputs {
        /// What to call them.
        name: String,
        /// A folder, tar or stack. It must hold a picture for each target, under the same name.
        path: PathBuf,
    },
}

impl Entrant {
    /// A field to compare: `bicubic`, unless it is among the models, and then these. Outputs must have
    /// names of their own.
    pub fn beside_bicubic(models: Vec<Model>, outputs: Vec<Self>) -> Result<Vec<Self>> {
        let bicubic =
            (!models.iter().any(|model| model.name() == "bicubic")).then(|| Model::open("bicubic"));
        // Models that were never saved have their method's name.
        let names: Vec<_> = models.iter().map(|model| model.name().to_owned()).collect();
        let models = models.into_iter().zip(&names).enumerate().map(|(index, (model, name))| {
            match names[..index].iter().filter(|other| *other == name).count() {
                0 => model,
                before => model.named(&format!("{name} ({})", before + 1)),
            }
        });
        let mut entrants: Vec<_> =
            bicubic.transpose()?.into_iter().chain(models).map(Self::Model).collect();
        for outputs in outputs {
            let name = outputs.name();
            ensure!(
                entrants.iter().all(|other| other.name() != name),
                "the name \"{name}\" of --outputs is taken"
            );
            entrants.push(outputs);
        }
        Ok(entrants)
    }

    /// The model's name, or the one given.
    pub fn name(&self) -> &str {
        match self {
            Self::Model(model) => model.name(),
            Self::Outputs { name, .. } => name,
        }
    }
}

/// An entrant on its way through a dataset.
pub(super) enum Running {
    Model(Box<Applying>),
    Outputs(Counterparts),
}

pub(super) struct Applying {
    model: Model,
    /// The pictures in all.
    count: usize,
    /// With the shapes that it was last used for.
    last: Option<([Shape; 2], Runner)>,
}

impl Running {
    pub fn new(entrant: &Entrant, dataset: &Dataset, reverse: bool) -> Result<Self> {
        Ok(match entrant {
            Entrant::Model(model) => {
                let model = if reverse { model.reversed()? } else { model.clone() };
                Self::Model(Box::new(Applying { model, count: dataset.count(), last: None }))
            }
            Entrant::Outputs { path, .. } => Self::Outputs(dataset.counterparts(path)?),
        })
    }

    /// One stack for each of the pairs with these numbers.
    pub fn results(
        &mut self,
        engine: &Engine,
        input: &Stack,
        truth: Shape,
        numbers: Range<usize>,
    ) -> Result<Vec<Stack>> {
        let Applying { model, count, last } = match self {
            Self::Outputs(outputs) => return outputs.decode(engine, numbers, truth),
            Self::Model(own) => &mut **own,
        };
        let shapes = [input.shape(), truth];
        let kept = last.take().filter(|(last, _)| *last == shapes || model.filter().is_none());
        let runner = match (kept, model.filter()) {
            (Some((_, runner)), _) => runner,
            (None, Some(filter)) => {
                let resampling = Model::resampling(Resample::between(filter, shapes[0], truth))?;
                engine.load_for(&resampling, shapes[0], *count)?
            }
            (None, None) => engine.load_for(model, shapes[0], *count)?,
        };
        let results = last.insert((shapes, runner)).1.apply(input).map_err(|error| {
            error.with_help("score it on pictures like those that it learned from; without --source, it is given the targets after shrinking")
        })?;
        results.pictures().map(|levels| Stack::new(results.shape(), levels.to_vec())).collect()
    }

    pub fn device(&self) -> String {
        match self {
            Self::Model(own) => {
                own.last.as_ref().map(|(_, runner)| runner.device()).unwrap_or_default()
            }
            Self::Outputs(_) => "files".to_owned(),
        }
    }
}
