//! The core's errors as the exceptions of `tokbale.errors`.

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError};
use pyo3::prelude::*;
use tokbale_core::base::error::without_panics;
use tokbale_core::{Error, Result};

/// Runs `work` without the GIL.
pub fn released<T: Send>(py: Python, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    py.detach(|| without_panics(work))
        .map_err(|error| raised(py, error))
}

pub fn raised(py: Python, error: Error) -> PyErr {
    let message = error.to_string();
    let class = |name| py.import("tokbale.errors")?.getattr(name);
    let exception = || match error {
        Error::Io { .. } => class("FileError")?.call1((message,)),
        Error::Record(record) => {
            class("UnplacedRecordError")?.call1((message, pythonize::pythonize(py, &record)?))
        }
        Error::Source(_) => class("DataError")?.call1((message,)),
        Error::Tokenizer(_) => class("TokenizerError")?.call1((message,)),
        Error::Argument(_) => class("ArgumentError")?.call1((message,)),
        Error::Index { .. } => class("OutOfRangeError")?.call1((message,)),
        Error::Damaged { .. } => class("BaleError")?.call1((message,)),
        Error::Row { row, column, .. } => class("ValidationError")?.call1((message, row, column)),
        Error::OutOfMemory => Err(PyMemoryError::new_err(message)),
        Error::Cancelled => Err(PyKeyboardInterrupt::new_err(())),
        Error::Host(error) => match error.downcast::<PyErr>() {
            Ok(original) => Err(*original),
            Err(_) => class("Error")?.call1((message,)),
        },
        Error::Internal(_) | Error::Absent | Error::OverBudget | Error::Paused => {
            class("Error")?.call1((message,))
        }
    };
    exception().map_or_else(|error| error, PyErr::from_value)
}
