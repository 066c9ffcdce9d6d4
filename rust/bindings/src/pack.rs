//! A pack's settings and conditions, and the ways to run its pipeline.

use std::path::PathBuf;

use pyo3::prelude::*;
use tokbale_core::base::settings::PackSettings;
use tokbale_core::pack::{self, Job};
use tokbale_core::read::{self, Segment};
use tokbale_core::select::{self, Judge, KeyFile, Progress, Recall, Selector};
use tokbale_core::{record, train};

use crate::benchmarks::Benchmarks;
use crate::control::Control;
use crate::encode::Encoding;
use crate::errors::released;
use crate::host::PyHost;
use crate::train::{WordCounts, WordFinder};
use crate::typed::typed;

/// If `key` is `field` or leads into it: the rest of the field, and whether their case is the same.
#[pyfunction]
pub fn match_name<'f>(field: &'f str, key: &[u8]) -> Option<(Option<&'f str>, bool)> {
    read::match_name(field, key).map(|matched| (matched.rest, matched.is_exact))
}

#[pyfunction]
pub fn clash(column: &str, value: &str, earlier: &str) -> String {
    pack::clash(column, value, earlier)
}

#[pyclass(frozen)]
pub struct Condition(pub select::Condition);

#[pymethods]
impl Condition {
    #[getter]
    fn written(&self) -> &str {
        &self.0.written
    }

    #[getter]
    fn fields(&self) -> &[usize] {
        &self.0.fields
    }

    #[getter]
    fn lone_field(&self) -> Option<usize> {
        self.0.lone_field()
    }

    #[getter]
    fn warnings(&self) -> &[String] {
        &self.0.warnings
    }
}

#[pyclass(frozen)]
pub struct Recipe(pub pack::Recipe);

#[pymethods]
impl Recipe {
    #[new]
    fn new(py: Python, #[pyo3(from_py_with = typed)] settings: PackSettings) -> PyResult<Self> {
        released(py, || settings.try_into().map(Self))
    }

    #[getter]
    fn fields(&self) -> &[String] {
        &self.0.reading.fields
    }

    #[getter]
    fn nested_fields(&self) -> Vec<usize> {
        let reading = &self.0.reading;
        let fields = 0..reading.fields.len();
        fields.filter(|&it| reading.takes_nested(it)).collect()
    }

    #[getter]
    fn block_bytes(&self) -> usize {
        self.0.reading.block_bytes
    }

    #[getter]
    fn split_names(&self) -> Vec<&str> {
        let splits = &self.0.selection.splits;
        splits.iter().map(|split| &*split.name).collect()
    }

    #[getter]
    fn is_ordered(&self) -> bool {
        self.0.selection.is_ordered()
    }

    #[getter]
    fn has_limits(&self) -> bool {
        self.0.selection.has_limits()
    }

    fn most_open_units(&self, threads: usize) -> usize {
        self.0.most_open_units(threads)
    }

    fn full_splits(&self, #[pyo3(from_py_with = typed)] progress: Progress) -> Vec<bool> {
        let selector = Selector::new(self.0.selection.clone(), progress);
        let splits = 0..self.0.selection.splits.len() as u16;
        splits.map(|split| selector.is_full(split)).collect()
    }

    fn is_closed(
        &self,
        py: Python,
        #[pyo3(from_py_with = typed)] progress: Progress,
        holdout: Option<usize>,
    ) -> PyResult<bool> {
        released(py, || {
            Ok(Selector::new(self.0.selection.clone(), progress).is_closed(holdout))
        })
    }

    #[getter]
    fn key_record_bytes(&self) -> u64 {
        self.0.selection.key_layout().record_bytes()
    }

    #[getter]
    fn scattered_bytes(&self) -> u64 {
        self.0.selection.key_layout().scattered_bytes()
    }

    fn key_memory(&self, documents: u64) -> u64 {
        self.0.selection.key_layout().memory_for(documents)
    }

    #[getter]
    fn conditions(&self) -> Vec<Condition> {
        let conditions = self.0.selection.conditions.iter();
        conditions.cloned().map(Condition).collect()
    }

    fn partition_values(&self, path: &str) -> Vec<Option<String>> {
        read::partition_values(path, &self.0.reading)
    }

    fn recount<'py>(
        &self,
        py: Python<'py>,
        #[pyo3(from_py_with = typed)] segment: Segment,
        places: Option<u64>,
        host: Py<PyAny>,
        control: &Control,
    ) -> PyResult<Bound<'py, PyAny>> {
        let host = PyHost(host);
        let count = released(py, || self.0.recount(&segment, places, &host, &control.0))?;
        Ok(pythonize::pythonize(py, &count)?)
    }

    fn line_starts(
        &self,
        py: Python,
        #[pyo3(from_py_with = typed)] segment: Segment,
        pieces: u64,
    ) -> PyResult<Vec<u64>> {
        released(py, || read::line_starts(&segment, &self.0.reading, pieces))
    }

    fn extent_of<'py>(
        &self,
        py: Python<'py>,
        #[pyo3(from_py_with = typed)] segment: Segment,
        blocks: u64,
        host: Py<PyAny>,
        control: &Control,
    ) -> PyResult<Bound<'py, PyAny>> {
        let host = PyHost(host);
        let extent = released(py, || {
            read::extent_of(&segment, &self.0.reading, blocks, &host, &control.0)
        })?;
        Ok(pythonize::pythonize(py, &extent)?)
    }
}

#[pyclass(frozen)]
pub struct Pipeline {
    job: Job,
    host: PyHost,
    /// Without one, documents stay text.
    encoding: Option<Py<Encoding>>,
    control: Py<Control>,
    benchmarks: Option<Py<Benchmarks>>,
}

impl Pipeline {
    fn core(&self) -> pack::Pipeline<'_> {
        let encoding = match &self.encoding {
            Some(encoding) => encoding.get().core(),
            None => record::Encoding::Verbatim,
        };
        pack::Pipeline {
            job: &self.job,
            host: &self.host,
            encoding,
            benchmarks: self.benchmarks.as_ref().map(|it| &it.get().0),
            control: &self.control.get().0,
        }
    }
}

#[pymethods]
impl Pipeline {
    #[new]
    #[pyo3(signature = (job, host, encoding, control, benchmarks = None))]
    fn new(
        #[pyo3(from_py_with = typed)] job: Job,
        host: Py<PyAny>,
        encoding: Option<Py<Encoding>>,
        control: Py<Control>,
        benchmarks: Option<Py<Benchmarks>>,
    ) -> Self {
        Self {
            job,
            host: PyHost(host),
            encoding,
            control,
            benchmarks,
        }
    }

    fn pack(
        &self,
        py: Python,
        folder: PathBuf,
        #[pyo3(from_py_with = typed)] progress: Progress,
        #[pyo3(from_py_with = typed)] keys: Vec<KeyFile>,
        memory: Option<u64>,
    ) -> PyResult<bool> {
        let recall = Recall {
            folder,
            files: keys,
            memory,
        };
        released(py, || self.core().pack(&recall.folder, progress, &recall))
    }

    fn survey(&self, py: Python, folder: PathBuf) -> PyResult<()> {
        released(py, || self.core().survey(&folder))
    }

    fn sample(&self, py: Python, most_bytes: usize) -> PyResult<Sample> {
        let texts = released(py, || self.core().sample(most_bytes))?;
        Ok(Sample(texts.into_iter()))
    }

    fn count_words<'py>(
        &self,
        py: Python<'py>,
        finder: &WordFinder,
    ) -> PyResult<(WordCounts, Bound<'py, PyAny>)> {
        let (counts, units) = released(py, || self.core().count_words(&finder.0))?;
        Ok((WordCounts(counts), pythonize::pythonize(py, &units)?))
    }
}

#[pyclass]
pub struct Sample(std::vec::IntoIter<String>);

#[pymethods]
impl Sample {
    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__(&mut self) -> Option<String> {
        self.0.next()
    }

    fn text_bytes(&self) -> usize {
        self.0.as_slice().iter().map(String::len).sum()
    }

    fn digest(&self, py: Python, control: &Control) -> PyResult<String> {
        released(py, || train::digest_of(self.0.as_slice(), &control.0))
    }

    fn count_words(
        &self,
        py: Python,
        finder: &WordFinder,
        threads: usize,
        control: &Control,
    ) -> PyResult<WordCounts> {
        released(py, || {
            train::count_texts(self.0.as_slice(), &finder.0, threads, &control.0).map(WordCounts)
        })
    }
}
