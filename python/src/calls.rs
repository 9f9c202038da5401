//! Calls into the library, without the GIL. Its errors and panics become exceptions, its warnings
//! become Python's, and Ctrl-C stops it.

use std::ffi::CString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, Once};
use std::time::Duration;

use couplet::{Error, ErrorKind, Result, Stop};
use pyo3::exceptions::{PyRuntimeError, PyUserWarning, PyValueError};
use pyo3::prelude::*;

/// The time between two looks for a signal.
const TICK: Duration = Duration::from_millis(50);

/// Warnings wait here for a thread that holds the GIL. Nobody waits for this lock, which after a fork
/// may be held for ever.
static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Warnings;

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.level() <= log::Level::Warn && metadata.target().starts_with("couplet")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata())
            && let Some(mut warnings) = (0..1000).find_map(|_| WARNINGS.try_lock().ok())
        {
            warnings.push(couplet::Printable(&record.args().to_string()).to_string());
        }
    }

    fn flush(&self) {}
}

pub fn exception(error: Error) -> PyErr {
    let text =
        error.help().map_or_else(|| error.to_string(), |help| format!("{error}\n  help: {help}"));
    match error.kind() {
        ErrorKind::Input => PyValueError::new_err(text),
        ErrorKind::Io(kind) => std::io::Error::new(kind, text).into(),
        _ => PyRuntimeError::new_err(text),
    }
}

fn guarded<T>(work: impl FnOnce() -> Result<T>) -> PyResult<T> {
    static LOGGER: Once = Once::new();
    LOGGER.call_once(|| {
        if log::set_logger(&Warnings).is_ok() {
            log::set_max_level(log::LevelFilter::Warn);
        }
    });
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(exception),
        Err(panic) => {
            let text = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref().copied());
            Err(PyRuntimeError::new_err(format!(
                "a fault in Couplet: {}",
                text.unwrap_or_default()
            )))
        }
    }
}

fn warn(py: Python) -> PyResult<()> {
    let warnings = WARNINGS.try_lock().map(|mut all| std::mem::take(&mut *all)).unwrap_or_default();
    warnings.into_iter().try_for_each(|text| {
        PyErr::warn(py, &py.get_type::<PyUserWarning>(), &CString::new(text)?, 2)
    })
}

/// For work that is soon over.
pub fn brief<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let result = py.detach(|| guarded(work));
    warn(py).and(result)
}

/// For work that may take long. Only Python's main thread sees signals, so the work gets another.
pub fn long<T: Send>(py: Python, work: impl FnOnce(&Stop) -> Result<T> + Send) -> PyResult<T> {
    let stop = Stop::default();
    let result = py.detach(|| {
        std::thread::scope(|scope| {
            let ((sender, receiver), stop) = (mpsc::channel(), &stop);
            std::thread::Builder::new()
                .spawn_scoped(scope, move || sender.send(guarded(|| work(stop))))?;
            loop {
                match receiver.recv_timeout(TICK) {
                    Ok(result) => return result,
                    Err(RecvTimeoutError::Timeout) => {
                        Python::attach(|py| py.check_signals().and_then(|()| warn(py)))
                            .inspect_err(|_| stop.request())?
                    }
                    Err(error) => return Err(PyRuntimeError::new_err(error.to_string())),
                }
            }
        })
    });
    warn(py).and(result)
}

/// Reads settings that Python wrote, all of which may be left out. An error names its setting.
pub fn parse<T: serde::de::DeserializeOwned>(json: &str) -> Result<T> {
    let all: serde_json::Map<_, _> = serde_json::from_str(json).map_err(Error::input)?;
    for (name, value) in &all {
        serde_json::from_value::<T>(serde_json::json!({ name: value }))
            .map_err(|error| Error::input(format!("{name}: {error}")))?;
    }
    serde_json::from_value(all.into()).map_err(Error::input)
}
