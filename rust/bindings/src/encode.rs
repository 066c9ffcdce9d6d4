use std::sync::Mutex;

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use tokbale_core::Error;
use tokbale_core::buffer::Buffer;
use tokbale_core::encode::{self, CacheSize, Scratch};

use crate::errors::{released, to_json};

#[pyclass(frozen)]
pub struct Vocabulary(encode::Vocabulary);

#[pymethods]
impl Vocabulary {
    #[new]
    fn new(py: Python, json: &str) -> PyResult<Self> {
        released(py, || encode::Vocabulary::parse(json).map(Self))
    }

    fn describe(&self) -> String {
        to_json(&self.0)
    }

    fn id_of(&self, token: &str) -> Option<u32> {
        self.0.id_of(token)
    }

    fn token_of(&self, id: u32) -> Option<&str> {
        self.0.token_of(id)
    }
}

#[pyclass(frozen)]
pub struct Tokenizer {
    pub inner: encode::Tokenizer,
    /// Only ever tried, never waited for, so that a fork cannot inherit a wait.
    spare: Mutex<Vec<Scratch>>,
}

type Encoded<'py> = (Bound<'py, PyArray1<u8>>, Bound<'py, PyArray1<i64>>);

#[pymethods]
impl Tokenizer {
    #[new]
    fn new(py: Python, vocabulary: &Vocabulary, parse_special: bool) -> PyResult<Self> {
        let inner = released(py, || encode::Tokenizer::load(&vocabulary.0, parse_special))?;
        Ok(Self {
            inner,
            spare: Mutex::default(),
        })
    }

    fn encode<'py>(&self, py: Python<'py>, texts: Vec<PyBackedStr>) -> PyResult<Encoded<'py>> {
        let (tokens, offsets) = released(py, || {
            let spare = self.spare.try_lock().ok().and_then(|mut spare| spare.pop());
            let mut scratch = spare.map_or_else(|| self.inner.scratch(CacheSize::SMALL), Ok)?;
            let (mut tokens, mut offsets) = (Buffer::default(), vec![0]);
            for (index, text) in texts.iter().enumerate() {
                let failed =
                    |cause| Error::Source(format!("text {index} cannot be encoded: {cause}"));
                self.inner
                    .encode(text, &mut scratch, &mut tokens)
                    .map_err(failed)?;
                offsets.push((tokens.len / self.inner.dtype.bytes()) as i64);
            }
            if let Ok(mut spare) = self.spare.try_lock() {
                spare.push(scratch);
            }
            Ok((tokens.filled().to_vec(), offsets))
        })?;
        Ok((tokens.into_pyarray(py), offsets.into_pyarray(py)))
    }
}
