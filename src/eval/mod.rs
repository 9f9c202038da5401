//! Scoring models against the truth.

mod entrant;
mod gallery;
mod report;
mod scores;

use rayon::prelude::*;
use serde::Serialize;

pub use self::entrant::Entrant;
use self::entrant::Running;
use self::gallery::Gallery;
pub use self::report::Report;
pub use self::scores::{Luma, MAX_PSNR, Scores, Scoring};
use crate::error::{Result, ensure};
use crate::job::Dataset;
use crate::picture::Stack;
use crate::{Engine, Model};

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
    /// The scores of each picture, in the order of [`Comparison::names`].
    #[serde(skip)]
    pub each: Vec<Scores>,
}

/// Several entrants' scores on one set, and a few cases for a [`Report`] to show.
#[derive(Clone, Debug)]
pub struct Comparison {
    results: Vec<Evaluation>,
    names: Vec<String>,
    gallery: Gallery,
    scoring: Scoring,
}

impl Comparison {
    /// In the order of the entrants.
    pub fn results(&self) -> &[Evaluation] {
        &self.results
    }

    /// The targets' paths below their inputs.
    pub fn names(&self) -> &[String] {
        &self.names
    }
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
        let each = pairs.map(|(result, truth)| self.score(shapes, [result, truth]));
        Ok(Scores::mean(&each.collect::<Vec<_>>()))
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
        let entrants: Vec<_> = models.iter().cloned().map(Entrant::Model).collect();
        Ok(self.contest(engine, dataset, &entrants, reverse)?.results)
    }

    /// Like [`Self::evaluate`], also for other tools' results, and with all that a report needs.
    pub fn contest(
        self,
        engine: &Engine,
        dataset: Dataset,
        entrants: &[Entrant],
        reverse: bool,
    ) -> Result<Comparison> {
        let running = entrants.iter().map(|entrant| Running::new(entrant, &dataset, reverse));
        let (mut running, names) = (running.collect::<Result<Vec<_>>>()?, dataset.names());
        let (mut all, mut gallery) = (vec![Vec::new(); entrants.len()], Gallery::new(names.len()));
        dataset.for_each_batch(engine, |batch, numbers| {
            let pairs = batch.for_training()?;
            let pairs = if reverse { pairs.swapped() } else { pairs };
            let (input, truth, mut results) = (pairs.source(), pairs.target(), Vec::new());
            for ((running, entrant), scores) in running.iter_mut().zip(entrants).zip(&mut all) {
                let own = running
                    .results(engine, input, truth.shape(), numbers.clone())
                    .map_err(|error| pairs.blame(error))?;
                self.check([own[0].shape(), truth.shape()]).map_err(|error| {
                    pairs.blame(error.within(format_args!("the model \"{}\"", entrant.name())))
                })?;
                let both = own.par_iter().zip(truth.levels().par_chunks(truth.shape().len()));
                let each = both.map(|(own, levels)| {
                    self.score([own.shape(), truth.shape()], [own.levels(), levels])
                });
                engine.install(|| scores.par_extend(each));
                results.push(own);
            }
            for (index, (given, wanted)) in input.pictures().zip(truth.pictures()).enumerate() {
                let made = results.iter().map(|own| (own[index].shape(), own[index].levels()));
                let case = [(input.shape(), given)]
                    .into_iter()
                    .chain(made)
                    .chain([(truth.shape(), wanted)]);
                let number = numbers.start + index;
                gallery.offer(
                    number,
                    all.iter().map(|scores| scores[number].psnr).sum(),
                    &case.collect::<Vec<_>>(),
                );
            }
            Ok(())
        })?;
        let results =
            entrants.iter().zip(running).zip(all).map(|((entrant, running), each)| Evaluation {
                model: entrant.name().to_owned(),
                scores: Scores::mean(&each),
                device: running.device(),
                each,
            });
        Ok(Comparison { results: results.collect(), names, gallery, scoring: self })
    }
}
