//! Dedup by ranges, the replay of a survey, and the drop log.

use std::path::PathBuf;
use std::sync::OnceLock;

use pyo3::prelude::*;
use tokbale_core::pack::{Destination, DropLog, Job};
use tokbale_core::select::{self, KeyRun, Progress};

use crate::benchmarks::Benchmarks;
use crate::control::Control;
use crate::errors::released;
use crate::pack::Recipe;
use crate::typed::typed;

#[pyfunction]
pub fn default_memory() -> Option<u64> {
    select::default_memory()
}

#[pyclass]
pub struct Scattered(std::vec::IntoIter<Vec<u8>>);

#[pymethods]
impl Scattered {
    #[new]
    fn new(
        py: Python,
        recipe: &Recipe,
        folder: PathBuf,
        #[pyo3(from_py_with = typed)] runs: Vec<KeyRun>,
        ranges: usize,
        control: &Control,
    ) -> PyResult<Self> {
        let layout = recipe.0.selection.key_layout();
        let questions = released(py, || {
            select::scatter(layout, &folder, &runs, ranges, &control.0)
        })?;
        Ok(Self(questions.into_iter()))
    }

    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__(&mut self) -> Option<Vec<u8>> {
        self.0.next()
    }
}

#[pyclass]
pub struct RangeJoin(select::RangeJoin);

#[pymethods]
impl RangeJoin {
    #[new]
    fn new(py: Python, recipe: &Recipe, documents: u64) -> PyResult<Self> {
        let (layout, is_dedup) = (recipe.0.selection.key_layout(), recipe.0.settings().dedup);
        released(py, || {
            Ok(Self(select::RangeJoin::new(layout, is_dedup, documents)))
        })
    }

    fn take(&mut self, py: Python, questions: &[u8]) -> PyResult<Vec<(u32, Vec<u8>)>> {
        released(py, || self.0.take(questions))
    }
}

#[pyclass]
pub struct Repeats(select::Repeats);

#[pymethods]
impl Repeats {
    #[new]
    fn new() -> Self {
        Self(select::Repeats::default())
    }

    fn take(&mut self, py: Python, answers: &[u8]) -> PyResult<()> {
        released(py, || {
            self.0.take(answers);
            Ok(())
        })
    }

    fn replay(
        &self,
        py: Python,
        #[pyo3(from_py_with = typed)] job: Job,
        folder: PathBuf,
        spool: &str,
        #[pyo3(from_py_with = typed)] progress: Progress,
        control: &Control,
    ) -> PyResult<Option<String>> {
        let receipt = OnceLock::new();
        let destination = Destination {
            job: &job,
            folder: &folder,
            control: &control.0,
            take_part: &|name| {
                receipt.get_or_init(|| name.to_owned());
                Ok(())
            },
        };
        released(py, || destination.replay(spool, &self.0, progress))?;
        Ok(receipt.into_inner())
    }
}

#[pyfunction]
pub fn write_drop_log(
    py: Python,
    path: PathBuf,
    folder: PathBuf,
    #[pyo3(from_py_with = typed)] log: DropLog,
    recipe: &Recipe,
    benchmarks: Option<&Benchmarks>,
    control: &Control,
) -> PyResult<()> {
    let (layout, benchmarks) = (recipe.0.selection.key_layout(), benchmarks.map(|it| &it.0));
    released(py, || {
        log.write(&path, &folder, layout, benchmarks, &control.0)
    })
}
