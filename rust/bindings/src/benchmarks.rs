//! Reading benchmarks, and the index of their passages.

use std::path::PathBuf;

use pyo3::prelude::*;
use tokbale_core::likeness::{self, Hit};
use tokbale_core::read::{Format, Segment};
use tokbale_core::record::read_benchmark;

use crate::control::Control;
use crate::errors::released;
use crate::host::PyHost;
use crate::typed::typed;

/// A `tokbale.sources.base.Source`.
#[derive(FromPyObject)]
struct PySource {
    name: String,
    path: Option<PathBuf>,
    #[pyo3(from_py_with = typed)]
    format: Option<Format>,
    is_users_code: bool,
}

#[pyclass(frozen)]
pub struct BenchmarkTexts {
    core: likeness::BenchmarkTexts,
    formats: Vec<Option<Format>>,
}

#[pymethods]
impl BenchmarkTexts {
    #[new]
    fn new(
        py: Python,
        sources: Vec<PySource>,
        opener: Py<PyAny>,
        control: &Control,
    ) -> PyResult<Self> {
        let segments = Vec::from_iter((0..).zip(sources).map(|(number, source)| Segment {
            source: number,
            name: source.name,
            path: source.path,
            format: source.format,
            is_decoded: source.is_users_code,
            ..Segment::default()
        }));
        let opener = PyHost(opener);
        let (core, formats) = released(py, || read_benchmark(&segments, &opener, &control.0))?;
        Ok(Self { core, formats })
    }

    fn __len__(&self) -> usize {
        self.core.texts.len()
    }

    #[getter]
    fn formats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize::pythonize(py, &self.formats)?)
    }

    fn digest(&self, py: Python) -> PyResult<String> {
        released(py, || Ok(self.core.digest()))
    }

    fn digest_of_source(&self, py: Python, source: usize) -> PyResult<String> {
        released(py, || Ok(self.core.digest_of_source(source)))
    }
}

#[pyclass(frozen)]
pub struct Benchmarks(pub likeness::Benchmarks);

#[pymethods]
impl Benchmarks {
    #[new]
    fn new(
        py: Python,
        benchmarks: Vec<(Py<BenchmarkTexts>, Vec<usize>)>,
        ngram: usize,
        control: &Control,
    ) -> PyResult<Self> {
        let with_holdouts =
            |(texts, holdouts): &(Py<BenchmarkTexts>, Vec<usize>)| likeness::BenchmarkTexts {
                holdouts: holdouts.clone(),
                ..texts.get().core.clone()
            };
        released(py, || {
            let benchmarks = benchmarks.iter().map(with_holdouts).collect();
            likeness::Benchmarks::new(benchmarks, ngram, &control.0).map(Self)
        })
    }

    #[getter]
    fn least_words(&self) -> usize {
        self.0.least_words()
    }

    fn checked_counts(&self) -> Vec<usize> {
        self.0.checked_counts()
    }

    fn provenance(
        &self,
        py: Python,
        benchmark: u32,
        passage: u32,
    ) -> PyResult<(&str, u64, String)> {
        let found = released(py, || Ok(self.0.provenance(Hit { benchmark, passage })))?;
        Ok((found.source, found.line, found.passage))
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        released(py, || self.0.to_bytes())
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        released(py, || likeness::Benchmarks::from_bytes(bytes).map(Self))
    }
}
