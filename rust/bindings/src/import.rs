//! Making shards of ids that other tools have written.

use std::path::PathBuf;

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use tokbale_core::Result;
use tokbale_core::import::{self, Imported, Target, TokenFile};
use tokbale_core::read::Segment;

use crate::control::Control;
use crate::errors::released;
use crate::host::PyHost;
use crate::pack::Recipe;
use crate::rows::Documents;
use crate::typed::typed;

#[pyclass(frozen)]
pub struct TokenFiles(import::TokenFiles);

#[pymethods]
impl TokenFiles {
    #[new]
    fn new(paths: Vec<PathBuf>, #[pyo3(from_py_with = typed)] files: Vec<TokenFile>) -> Self {
        Self(import::TokenFiles::new(
            paths.into_iter().zip(files).collect(),
        ))
    }
}

/// The making of one shard.
#[pyclass(frozen)]
pub struct Import {
    folder: PathBuf,
    target: Target,
    control: Py<Control>,
}

impl Import {
    fn run<'py>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(import::Import) -> Result<Imported> + Send,
    ) -> PyResult<Bound<'py, PyAny>> {
        let import = import::Import {
            folder: &self.folder,
            target: &self.target,
            control: &self.control.get().0,
        };
        Ok(pythonize::pythonize(py, &released(py, || work(import))?)?)
    }
}

#[pymethods]
impl Import {
    #[new]
    fn new(
        folder: PathBuf,
        #[pyo3(from_py_with = typed)] target: Target,
        control: Py<Control>,
    ) -> Self {
        Self {
            folder,
            target,
            control,
        }
    }

    fn indexed<'py>(
        &self,
        files: &TokenFiles,
        bounds: PyReadonlyArray1<'py, u64>,
        mask: Option<PathBuf>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, bounds) = (bounds.py(), bounds.as_slice()?);
        self.run(py, |it| it.indexed(&files.0, bounds, mask.as_deref()))
    }

    fn flat<'py>(
        &self,
        py: Python<'py>,
        files: &TokenFiles,
        piece: (u64, u64),
        row_tokens: Option<u64>,
        is_padded: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.run(py, |it| {
            it.flat(&files.0, piece.0..piece.1, row_tokens, is_padded)
        })
    }

    fn records<'py>(
        &self,
        py: Python<'py>,
        #[pyo3(from_py_with = typed)] segment: Segment,
        recipe: &Recipe,
        host: Py<PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let host = PyHost(host);
        self.run(py, |it| it.records(&segment, &recipe.0.reading, &host))
    }

    fn documents<'py>(
        &self,
        py: Python<'py>,
        documents: &Documents,
        piece: (u64, u64),
        name: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.run(py, |it| it.documents(&documents.0, piece.0..piece.1, name))
    }
}
