//! What belongs to one process. A fork's child has none of its parent's threads, so it makes its own
//! engines and runners. The parent's are never touched there, not even to be dropped.

use std::sync::{Mutex, PoisonError};

use couplet::{Device, Engine, Result};
use pyo3::prelude::*;

/// A value for each process. It is used only by threads that hold the GIL, as one that forks does, so
/// no child finds its lock held.
pub struct PerProcess<T>(Mutex<Option<(u32, T)>>);

impl<T: Default> PerProcess<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn with<U>(&self, _: Python, visit: impl FnOnce(&mut T) -> U) -> U {
        let (mut slot, process) =
            (self.0.lock().unwrap_or_else(PoisonError::into_inner), std::process::id());
        std::mem::forget(slot.take_if(|(owner, _)| *owner != process));
        visit(&mut slot.get_or_insert_with(|| (process, T::default())).1)
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let slot = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        std::mem::forget(slot.take_if(|(owner, _)| *owner != std::process::id()));
    }
}

/// A device's name, and perhaps a number of threads.
#[derive(Clone, PartialEq, FromPyObject)]
pub struct Where(String, Option<usize>);

static ENGINES: PerProcess<Vec<(Where, Engine)>> = PerProcess::new();

impl Where {
    /// All models and calls with the same choices share one.
    pub fn engine(&self, py: Python) -> PyResult<Engine> {
        let find = |all: &mut Vec<(Self, Engine)>| {
            all.iter().find(|(own, _)| own == self).map(|(_, own)| own.clone())
        };
        if let Some(engine) = ENGINES.with(py, find) {
            return Ok(engine);
        }
        let start = || -> Result<Engine> {
            Engine::with_threads(
                self.0.parse::<Device>()?,
                self.1.unwrap_or_else(Engine::default_threads),
            )
        };
        let engine = crate::calls::brief(py, start)?;
        ENGINES.with(py, |all| all.push((self.clone(), engine.clone())));
        Ok(engine)
    }
}
