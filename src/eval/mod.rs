//! Scoring models against the truth.

mod scores;

use rayon::prelude::*;
use serde::Serialize;

pub use self::scores::{Luma, MAX_PSNR, Scores, Scoring};
use crate::error::{Result, ensure};
use crate::job::Dataset;
use crate::picture::{Filter, Pairs, Shape, Stack};
use crate::stage::Resample;
use crate::{Engine, Model, Runner};

/// One model's scores over a whole set.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The model's name.
    pub model: String,
    /// The means over all pictures.
    #[serde(flatten)]
    pub scores: Scores,
    /// What ran it.
    pub device: String,
}

impl Scoring {
    /// Scores each result against its truth, and takes the means.
    ///
    /// ```
    /// use couplet::{Scoring, Shape, Stack};
    ///
    /// let flat = |level| Stack::new(Shape::grey(16, 16), vec![level; 256]);
    /// let scores = Scoring::default().compare(&flat(100)?, &flat(101)?)?;
    /// assert!((scores.psnr - 48.13).abs() < 0.01);
    /// # Ok::<(), couplet::Error>(())
    /// ```
    pub fn compare(self, results: &Stack, truth: &Stack) -> Result<Scores> {
        self.each(results, truth).map(|all| Scores::mean(&all))
    }

    fn each(self, results: &Stack, truth: &Stack) -> Result<Vec<Scores>> {
        let shapes = [results.shape(), truth.shape()];
        self.check(shapes)?;
        ensure!(
            results.count() == truth.count() && truth.count() > 0,
            "{} results cannot be scored against {} targets",
            results.count(),
            truth.count()
        );
        let pairs = results
            .levels()
            .par_chunks(shapes[0].len())
            .zip(truth.levels().par_chunks(shapes[1].len()));
        Ok(pairs.map(|(result, truth)| self.score(shapes, [result, truth])).collect())
    }

    /// Scores models on a dataset, from its sources to its targets or, if `reverse`, back. A model
    /// that only resamples does so by the data's own scale.
    pub fn evaluate(
        self,
        engine: &Engine,
        dataset: Dataset,
        models: &[Model],
        reverse: bool,
    ) -> Result<Vec<Evaluation>> {
        let count = dataset.count();
        let entrant = |model: &Model| {
            Ok(Entrant {
                model: if reverse { model.reversed()? } else { model.clone() },
                runner: None,
                scores: Vec::new(),
            })
        };
        let mut entrants = models.iter().map(entrant).collect::<Result<Vec<_>>>()?;
        dataset.for_each_batch(engine, |batch| {
            let pairs = batch.for_training()?;
            entrants
                .iter_mut()
                .try_for_each(|entrant| entrant.score(self, engine, &pairs, reverse, count))
                .map_err(|error| pairs.blame(error))
        })?;
        let evaluation = |(model, entrant): (&Model, Entrant)| Evaluation {
            model: model.name().to_owned(),
            scores: Scores::mean(&entrant.scores),
            device: entrant.runner.map(|(_, runner)| runner.device()).unwrap_or_default(),
        };
        Ok(models.iter().zip(entrants).map(evaluation).collect())
    }
}

struct Entrant {
    model: Model,
    /// With the shapes that it was last used for.
    runner: Option<([Shape; 2], Runner)>,
    scores: Vec<Scores>,
}

impl Entrant {
    fn score(
        &mut self,
        scoring: Scoring,
        engine: &Engine,
        pairs: &Pairs,
        reverse: bool,
        count: usize,
    ) -> Result<()> {
        let [input, truth] = if reverse {
            [pairs.target(), pairs.source()]
        } else {
            [pairs.source(), pairs.target()]
        };
        let shapes = [input.shape(), truth.shape()];
        let kept =
            self.runner.take().filter(|(last, _)| *last == shapes || self.model.filter().is_none());
        let runner = match (kept, self.model.filter()) {
            (Some((_, runner)), _) => runner,
            (None, Some(filter)) => {
                engine.load_for(&resampling(filter, shapes)?, shapes[0], count)?
            }
            (None, None) => engine.load_for(&self.model, shapes[0], count)?,
        };
        let results = runner.apply(input).map_err(|error| {
            error.with_help("score it on pictures like those that it learned from; without --source, it is given the targets after shrinking")
        })?;
        let scores = engine.pool().install(|| scoring.each(&results, truth));
        let name = self.model.name();
        self.scores
            .extend(scores.map_err(|error| error.within(format_args!("the model \"{name}\"")))?);
        self.runner = Some((shapes, runner));
        Ok(())
    }
}

fn resampling(filter: Filter, [from, to]: [Shape; 2]) -> Result<Model> {
    Model::resampling(Resample::between(filter, from, to))
}
