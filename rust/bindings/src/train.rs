//! Counting words, and learning a tokenizer from the counts.

use pyo3::prelude::*;
use tokbale_core::encode::{Tokenizer, Vocabulary};
use tokbale_core::train;

use crate::control::Control;
use crate::errors::released;

#[pyclass(frozen)]
pub struct WordFinder(pub Tokenizer);

#[pymethods]
impl WordFinder {
    #[new]
    fn new(py: Python, json: &[u8]) -> PyResult<Self> {
        released(py, || {
            Tokenizer::load(&Vocabulary::parse(json)?, false).map(Self)
        })
    }
}

#[pyclass]
pub struct WordCounts(pub train::WordCounts);

type TokensAndMerges = (Vec<String>, Vec<(u32, u32)>);

#[pymethods]
impl WordCounts {
    #[getter]
    fn words(&self) -> u64 {
        self.0.words()
    }

    #[getter]
    fn text_bytes(&self) -> u64 {
        self.0.text_bytes()
    }

    fn learn(
        &mut self,
        py: Python,
        special_tokens: Vec<String>,
        size: usize,
        control: &Control,
    ) -> PyResult<TokensAndMerges> {
        let counts = std::mem::take(&mut self.0);
        let learned = released(py, || {
            train::learn(counts, &special_tokens, size, &control.0)
        })?;
        Ok((learned.tokens, learned.merges))
    }
}
