//! Python's `msgspec` structs as the core's types, which refuse any key that they do not know.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use serde::de::DeserializeOwned;
use tokbale_core::Error;

use crate::errors::raised;

pub fn typed<T: DeserializeOwned>(value: &Bound<PyAny>) -> PyResult<T> {
    static TO_BUILTINS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = value.py();
    let plain = TO_BUILTINS
        .import(py, "msgspec", "to_builtins")?
        .call1((value,))?;
    pythonize::depythonize(&plain).map_err(|error| raised(py, Error::Argument(error.to_string())))
}
