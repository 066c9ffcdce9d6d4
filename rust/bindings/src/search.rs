//! Searches of a bale. Python brings the threads, since a remote read calls back into it.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use tokbale_core::encode;
use tokbale_core::search::{self, DocumentSearch, Excerpt};

use crate::control::Control;
use crate::encode::Vocabulary;
use crate::errors::released;
use crate::rows::Documents;

#[pyclass(frozen)]
pub struct Spellings(Arc<encode::Spellings>);

#[pymethods]
impl Spellings {
    #[new]
    fn new(py: Python, vocabulary: &Vocabulary) -> PyResult<Self> {
        released(py, || {
            Ok(Self(encode::Spellings::new(&vocabulary.0).into()))
        })
    }

    fn unfollowed(&self) -> Vec<String> {
        self.0.unfollowed().into()
    }

    fn decode(&self, py: Python, ids: Vec<u32>) -> PyResult<Option<String>> {
        released(py, || Ok(self.0.decode(&ids)))
    }
}

#[pyclass(frozen)]
pub struct Search(DocumentSearch);

#[pymethods]
impl Search {
    #[new]
    fn new(py: Python, documents: &Documents) -> PyResult<Self> {
        released(py, || DocumentSearch::new(documents.0.clone()).map(Self))
    }

    fn shares(&self) -> u64 {
        self.0.shares()
    }

    fn take_found<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<i64>>> {
        Ok(released(py, || Ok(self.0.take_found()))?.into_pyarray(py))
    }
}

#[pyclass(frozen)]
pub struct Phrase(Box<search::Phrase>);

#[pymethods]
impl Phrase {
    #[new]
    fn new(py: Python, forms: Vec<String>, spellings: &Spellings) -> PyResult<Self> {
        let phrase = released(py, || search::Phrase::new(&forms, spellings.0.clone()))?;
        Ok(Self(phrase.into()))
    }

    fn work_on(&self, py: Python, search: &Search, control: &Control) -> PyResult<()> {
        released(py, || search.0.work(&*self.0, &control.0))
    }

    fn findings(
        &self,
        documents: &Documents,
        indices: PyReadonlyArray1<i64>,
        control: &Control,
    ) -> PyResult<Vec<(String, String, String)>> {
        let (py, indices) = (indices.py(), indices.as_slice()?);
        let found = released(py, || {
            search::findings(&*self.0, &documents.0, indices, &control.0)
        })?;
        let parts = |it: Excerpt| (it.before, it.matched, it.after);
        Ok(found.into_iter().map(parts).collect())
    }
}
