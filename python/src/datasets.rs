//! Training and scoring, on files or arrays.

use std::path::PathBuf;

use couplet::{Dataset, Entrant, Luma, Pictures, Report, Result, Scoring, Settings, Training};
use pyo3::prelude::*;
use serde_json::json;

use crate::arrays::{Batch, layout, with_array};
use crate::calls::{brief, exception, long, parse};
use crate::model::Model;
use crate::process::Where;

#[derive(FromPyObject)]
pub enum Given<'py> {
    Batches(Vec<Batch<'py>>),
    Paths(Vec<PathBuf>),
}

impl Given<'_> {
    fn pictures(self, py: Python, name: &str) -> PyResult<Pictures> {
        let batches = match self {
            Self::Paths(paths) => return brief(py, || Pictures::open(&paths)),
            Self::Batches(batches) => batches,
        };
        let mut pictures = Pictures::named(name);
        for batch in &batches {
            with_array!(batch, |array| pictures.add(layout(array).1, array.as_slice()?))
                .map_err(exception)?;
        }
        Ok(pictures)
    }
}

/// Targets, and their sources or else a scale.
#[derive(FromPyObject)]
pub struct Data<'py>(Given<'py>, Option<Given<'py>>, Option<usize>);

impl Data<'_> {
    fn open(self, py: Python, usual_scale: Option<usize>) -> PyResult<Dataset> {
        let targets = self.0.pictures(py, "target")?;
        let dataset = match self.1 {
            Some(sources) => Dataset::paired_from(targets, sources.pictures(py, "source")?),
            None => Dataset::shrunk_from(targets, self.2.or(usual_scale).unwrap_or(Dataset::SCALE)),
        };
        dataset.map_err(exception)
    }
}

/// The border, and whether luma has the studio range.
#[derive(FromPyObject)]
pub struct Rules(usize, bool);

impl From<Rules> for Scoring {
    fn from(Rules(border, is_studio): Rules) -> Self {
        let mut scoring = Self::default();
        (scoring.border, scoring.luma) =
            (border, if is_studio { Luma::Studio } else { Luma::Full });
        scoring
    }
}

#[pyfunction]
pub fn train(
    py: Python,
    data: Data,
    method: &str,
    settings: &str,
    place: Where,
) -> PyResult<Model> {
    let method = parse::<Settings>(settings)
        .and_then(|settings| settings.method(method))
        .map_err(exception)?;
    let (engine, dataset) = (place.engine(py)?, data.open(py, None)?);
    let (model, _) = long(py, |stop| {
        let engine = engine.until(stop);
        engine.train_on(&dataset.load_for(&engine, &method)?, &method, &Training::default())
    })?;
    Ok(Model::new(model, place))
}

#[pyfunction]
pub fn evaluate(
    py: Python,
    entrants: (Vec<Bound<Model>>, Vec<(String, PathBuf)>),
    data: Data,
    rules: (Rules, bool),
    report: Option<PathBuf>,
    place: Where,
) -> PyResult<String> {
    let ((models, outputs), (rules, reverse)) = (entrants, rules);
    let models: Vec<_> = models.iter().map(|model| model.get().model.clone()).collect();
    let (engine, dataset) =
        (place.engine(py)?, data.open(py, models.iter().find_map(couplet::Model::scale))?);
    long(py, |stop| {
        let outputs =
            outputs.into_iter().map(|(name, path)| Entrant::Outputs { name, path }).collect();
        let (entrants, report) =
            (Entrant::beside_bicubic(models, outputs)?, report.map(Report::new).transpose()?);
        let comparison =
            Scoring::from(rules).contest(&engine.until(stop), dataset, &entrants, reverse)?;
        report.iter().try_for_each(|report| report.write(&comparison))?;
        Ok(json!(comparison.results()).to_string())
    })
}

#[pyfunction]
pub fn score(
    py: Python,
    results: Vec<Batch>,
    truth: Vec<Batch>,
    rules: Rules,
    place: Where,
) -> PyResult<String> {
    let (results, truth) = (
        Given::Batches(results).pictures(py, "results")?,
        Given::Batches(truth).pictures(py, "truth")?,
    );
    let engine = place.engine(py)?;
    long(py, |stop| -> Result<_> {
        let engine = engine.until(stop);
        let (results, truth) = (results.load(&engine)?, truth.load(&engine)?);
        Ok(json!(engine.install(|| Scoring::from(rules).compare(&results, &truth))?).to_string())
    })
}
