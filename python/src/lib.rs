//! The native half of the `couplet` package. It moves arrays, settings and errors between Python and
//! the library; `python/couplet/` gives them their Python form. Settings come and go as JSON.

mod arrays;
mod calls;
mod datasets;
mod jobs;
mod model;
mod process;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::datasets::{evaluate, score, train};
    #[pymodule_export]
    use crate::jobs::job;
    #[pymodule_export]
    use crate::model::Model;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn devices(py: Python) -> PyResult<String> {
        crate::calls::brief(py, || Ok(couplet::cli::devices()?.to_string()))
    }

    #[pyfunction]
    fn command(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| couplet::cli::main(arguments))
    }
}
