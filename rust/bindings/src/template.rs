//! Chat templates, with Python's Jinja2 as their fallback.

use pyo3::prelude::*;
use tokbale_core::template::{self, RenderError, from_json};
use tokbale_core::{Error, Result};

use crate::errors::released;
use crate::host::attached;

/// A function from a context's JSON to whether it rendered, and the text or the cause.
struct PySandbox(Py<PyAny>);

impl template::Sandbox for PySandbox {
    fn render(&self, context_json: &str) -> Result<Result<String, String>> {
        let (rendered, text): (bool, String) =
            attached(|py| self.0.call1(py, (context_json,))?.extract(py))?;
        Ok(if rendered { Ok(text) } else { Err(text) })
    }
}

#[pyclass(frozen)]
pub struct Template(pub template::Template);

#[pymethods]
impl Template {
    #[new]
    fn new(py: Python, source: &str, date: Option<&str>, sandbox: Py<PyAny>) -> PyResult<Self> {
        let sandbox = Box::new(PySandbox(sandbox));
        released(py, || {
            template::Template::new(source, date, sandbox).map(Self)
        })
    }

    #[getter]
    fn refusal(&self) -> Option<&str> {
        self.0.refusal()
    }

    fn render(&self, py: Python, context_json: &str) -> PyResult<(String, bool)> {
        released(py, || {
            let context = from_json(context_json.as_bytes()).map_err(Error::Argument)?;
            match self.0.render(&context) {
                Ok(rendered) => Ok((rendered.text, rendered.through_sandbox)),
                Err(RenderError::Record(cause)) => Err(Error::Source(cause)),
                Err(RenderError::Host(error)) => Err(error),
            }
        })
    }
}
