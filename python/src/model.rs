//! A model, with its runners on a device.

use std::path::PathBuf;

use couplet::{Level, Runner, Shape};
use numpy::{PyArray4, PyArrayMethods, PyReadonlyArray4};
use pyo3::prelude::*;

use crate::arrays::{Batch, layout, with_array};
use crate::calls::{brief, exception, long};
use crate::process::{PerProcess, Where};

/// Under so many multiply-adds, a call is over before a thread of its own would repay its start.
const BRIEF: f64 = 2e9;

#[pyclass(frozen)]
pub struct Model {
    pub model: couplet::Model,
    place: Where,
    /// Forwards and back, once they have been used.
    runners: PerProcess<[Option<Runner>; 2]>,
}

impl Model {
    pub fn new(model: couplet::Model, place: Where) -> Self {
        Self { model, place, runners: PerProcess::new() }
    }

    pub fn directed(&self, reverse: bool) -> couplet::Result<couplet::Model> {
        if reverse { self.model.reversed() } else { Ok(self.model.clone()) }
    }

    fn runner(&self, py: Python, reverse: bool) -> PyResult<Runner> {
        let slot = usize::from(reverse);
        if let Some(runner) = self.runners.with(py, |runners| runners[slot].clone()) {
            return Ok(runner);
        }
        let engine = self.place.engine(py)?;
        let runner = brief(py, || engine.load_for(&self.directed(reverse)?, Shape::grey(1, 1), 0))?;
        Ok(self.runners.with(py, |runners| runners[slot].get_or_insert(runner).clone()))
    }

    fn apply_to<'py, T: Level + numpy::Element>(
        &self,
        array: &PyReadonlyArray4<'py, T>,
        reverse: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, (count, shape)) = (array.py(), layout(array));
        let (engine, runner) = (self.place.engine(py)?, self.runner(py, reverse)?);
        let Shape { width, height, channels } = runner.output_shape(shape).map_err(exception)?;
        // NumPy raises MemoryError where Rust would end the process.
        let empty = py.import("numpy")?.getattr("empty")?;
        let results = empty.call1(((count, height, width, channels), numpy::dtype::<T>(py)))?;
        let mut writer = results.cast::<PyArray4<T>>()?.readwrite();
        let (input, output) = (array.as_slice()?, writer.as_slice_mut()?);

        let cost = runner.model().pipeline().multiply_adds(shape) as f64 * count as f64;
        let mut run = |runner: &Runner| {
            engine
                .promote(runner, shape, count)
                .and_then(|()| runner.apply_into(shape, input, output))
        };
        if cost < BRIEF {
            brief(py, || run(&runner))
        } else {
            long(py, |stop| run(&runner.until(stop)))
        }?;
        Ok(results.clone())
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn open(py: Python, path: PathBuf, place: Where) -> PyResult<Self> {
        place.engine(py)?;
        Ok(Self::new(brief(py, || couplet::Model::open(path))?, place))
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8], name: &str, place: Where) -> PyResult<Self> {
        Ok(Self::new(brief(py, || couplet::Model::from_bytes(bytes))?.named(name), place))
    }

    fn on(&self, py: Python, place: Where) -> PyResult<Self> {
        place.engine(py).map(|_| Self::new(self.model.clone(), place))
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        brief(py, || self.model.to_bytes())
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        brief(py, || self.model.save(path))
    }

    fn name(&self) -> &str {
        self.model.name()
    }

    fn info(&self, py: Python) -> PyResult<String> {
        brief(py, || Ok(serde_json::json!(self.model.info()).to_string()))
    }

    fn device(&self, py: Python) -> PyResult<String> {
        Ok(self.runner(py, false)?.device())
    }

    /// The height and width that it takes, unless it takes any.
    fn size(&self, reverse: bool) -> Option<(usize, usize)> {
        self.model
            .shapes()
            .map(|shapes| shapes[usize::from(reverse)])
            .map(|shape| (shape.height, shape.width))
    }

    fn apply<'py>(&self, batch: Batch<'py>, reverse: bool) -> PyResult<Bound<'py, PyAny>> {
        with_array!(&batch, |array| self.apply_to(array, reverse))
    }
}
