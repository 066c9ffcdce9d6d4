//! Searches of a bale. Python brings the threads, since a remote read calls back into it.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use tokbale_core::encode;
use tokbale_core::likeness::{Hit, spelt_words};
use tokbale_core::search::{self, DocumentSearch, Excerpt};

use crate::benchmarks::Benchmarks;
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

    fn excerpts(
        &self,
        documents: &Documents,
        indices: PyReadonlyArray1<i64>,
        marks: (String, String),
    ) -> PyResult<Vec<String>> {
        let (py, indices) = (indices.py(), indices.as_slice()?);
        let line = |excerpt: Excerpt| excerpt.line((&marks.0, &marks.1));
        released(py, || {
            let found = search::findings(&*self.0, &documents.0, indices)?;
            Ok(found.into_iter().map(line).collect())
        })
    }
}

#[pyclass(frozen)]
pub struct Overlap {
    benchmarks: Py<Benchmarks>,
    spellings: Arc<encode::Spellings>,
}

/// A benchmark's source, the line of its record, and the passage.
type SharedPassage<'a> = (&'a str, u64, String);

impl Overlap {
    fn core(&self) -> search::Overlap<'_> {
        search::Overlap {
            benchmarks: &self.benchmarks.get().0,
            spellings: &self.spellings,
        }
    }
}

#[pymethods]
impl Overlap {
    #[new]
    fn new(benchmarks: Py<Benchmarks>, spellings: &Spellings) -> Self {
        let spellings = spellings.0.clone();
        Self {
            benchmarks,
            spellings,
        }
    }

    #[staticmethod]
    fn words_of(py: Python, text: &str) -> PyResult<Vec<String>> {
        released(py, || Ok(spelt_words(text)))
    }

    fn work_on(&self, py: Python, search: &Search, control: &Control) -> PyResult<()> {
        released(py, || search.0.work(&self.core(), &control.0))
    }

    fn findings(
        &self,
        documents: &Documents,
        indices: PyReadonlyArray1<i64>,
    ) -> PyResult<Vec<Vec<SharedPassage<'_>>>> {
        let (py, indices, overlap) = (indices.py(), indices.as_slice()?, self.core());
        let passage = |&hit: &Hit| {
            let found = overlap.benchmarks.provenance(hit);
            (found.source, found.line, found.passage)
        };
        released(py, || {
            let found = search::findings(&overlap, &documents.0, indices)?;
            Ok(Vec::from_iter(
                found.iter().map(|hits| hits.iter().map(passage).collect()),
            ))
        })
    }
}
