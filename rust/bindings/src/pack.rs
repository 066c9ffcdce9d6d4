use std::path::PathBuf;

use pyo3::prelude::*;
use tokbale_core::pack::{self, Encoding, Run};
use tokbale_core::select::{self, Judge};
use tokbale_core::{control, read};

use crate::encode::Tokenizer;
use crate::errors::{from_json, released};
use crate::host::PyHost;

#[pyclass(frozen)]
pub struct Control(pub control::Control);

#[pymethods]
impl Control {
    #[new]
    fn new() -> Self {
        Self(control::Control::default())
    }

    fn cancel(&self) {
        self.0.cancel();
    }

    fn done_reading(&self) -> bool {
        self.0.done_reading()
    }

    fn advance(&self, bytes: u64, tokens: u64) {
        self.0.advance(bytes, tokens);
    }

    fn progress(&self) -> (u64, u64) {
        self.0.progress()
    }
}

#[pyclass(frozen)]
pub struct Job {
    job: pack::Job,
    host: PyHost,
    tokenizer: Option<Py<Tokenizer>>,
    control: Py<Control>,
}

impl Job {
    fn run(&self) -> Run<'_> {
        let encoding = self
            .tokenizer
            .as_ref()
            .map_or(Encoding::ByHost, |it| Encoding::Native(&it.get().inner));
        Run {
            job: &self.job,
            host: &self.host,
            encoding,
            control: &self.control.get().0,
        }
    }
}

#[pymethods]
impl Job {
    #[new]
    fn new(
        py: Python,
        json: &str,
        host: Py<PyAny>,
        tokenizer: Option<Py<Tokenizer>>,
        control: Py<Control>,
    ) -> PyResult<Self> {
        Ok(Self {
            job: released(py, || from_json(json))?,
            host: PyHost(host),
            tokenizer,
            control,
        })
    }

    fn pack(&self, py: Python, folder: PathBuf, progress: &str) -> PyResult<()> {
        released(py, || self.run().pack(&folder, from_json(progress)?))
    }

    fn pack_decided(&self, py: Python, folder: PathBuf, survey: PathBuf) -> PyResult<()> {
        released(py, || self.run().pack_decided(&folder, &survey))
    }

    fn survey(&self, py: Python, survey: PathBuf) -> PyResult<()> {
        released(py, || self.run().survey(&survey))
    }

    fn sample(&self, py: Python, most_bytes: usize) -> PyResult<Sample> {
        released(py, || {
            Run {
                encoding: Encoding::Text,
                ..self.run()
            }
            .sample(most_bytes)
            .map(|texts| Sample(texts.into_iter()))
        })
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
}

#[pyclass]
pub struct Selector(select::Selector);

#[pymethods]
impl Selector {
    #[new]
    fn new(py: Python, selection: &str, folder: PathBuf, progress: &str) -> PyResult<Self> {
        released(py, || {
            select::Selector::new(from_json(selection)?, &folder, from_json(progress)?).map(Self)
        })
    }

    fn decide(&mut self, py: Python, holdout: Option<usize>, survey: PathBuf) -> PyResult<()> {
        released(py, || pack::decide_surveyed(&mut self.0, holdout, &survey))
    }

    fn is_closed(&self, py: Python, holdout: Option<usize>) -> PyResult<bool> {
        released(py, || Ok(self.0.is_closed(holdout)))
    }
}

#[pyfunction]
pub fn line_starts(py: Python, segment: &str, reading: &str, pieces: u64) -> PyResult<Vec<u64>> {
    released(py, || {
        read::line_starts(&from_json(segment)?, &from_json(reading)?, pieces)
    })
}

#[pyfunction]
pub fn is_unchanged(
    py: Python,
    segment: &str,
    reading: &str,
    known: &str,
    host: Py<PyAny>,
    control: &Control,
) -> PyResult<bool> {
    let host = PyHost(host);
    released(py, || {
        pack::is_unchanged(
            &from_json(segment)?,
            &from_json(reading)?,
            &from_json(known)?,
            &host,
            &control.0,
        )
    })
}
