//! The kernels that work on a caller's arrays, and the choice of vector instructions.

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tokbale_core::base::cpu::Isa;
use tokbale_core::base::vectors::Vectors;
use tokbale_core::batch;
use tokbale_core::validate::{self as checks, RowRules};

use crate::errors::released;

#[pyfunction]
pub fn vector_widths() -> Vec<String> {
    Vectors::names()
}

/// For tests and benchmarks: the tokenizers that are loaded from now on use this width.
#[pyfunction]
pub fn prefer_vectors(width: &str) -> PyResult<()> {
    Vectors::prefer(width)
        .ok_or_else(|| PyValueError::new_err(format!("this processor has no {width}")))
}

#[pyfunction]
pub fn check_offsets(py: Python, offsets: PyReadonlyArray1<i64>, len: usize) -> PyResult<()> {
    let offsets = offsets.as_slice()?;
    released(py, || batch::check_offsets(offsets, len))
}

#[pyfunction]
pub fn add_markers(
    tokens: PyReadonlyArray1<u8>,
    item: usize,
    offsets: PyReadonlyArray1<i64>,
    bos: &[u8],
    eos: &[u8],
    mut out: PyReadwriteArray1<u8>,
) -> PyResult<()> {
    let py = tokens.py();
    let (tokens, offsets) = (tokens.as_slice()?, offsets.as_slice()?);
    let out = out.as_slice_mut()?;
    released(py, || {
        batch::add_markers(tokens, item, offsets, [bos, eos], out)
    })
}

#[pyfunction]
pub fn validate(
    ids: PyReadonlyArray1<u8>,
    item: usize,
    signed: bool,
    width: usize,
    vocab_size: u64,
    bos: Option<u64>,
    pad: Option<u64>,
) -> PyResult<()> {
    let (py, ids) = (ids.py(), ids.as_slice()?);
    let rules = RowRules {
        vocab_size,
        bos,
        pad,
        signed,
    };
    released(py, || {
        checks::validate_rows(Isa::best(), ids, item, width, &rules)
    })
}

#[pyclass(frozen)]
pub struct Collation(batch::Collation);

#[pymethods]
impl Collation {
    #[new]
    fn new(
        py: Python,
        offsets: PyReadonlyArray1<i64>,
        indices: PyReadonlyArray1<i64>,
        len: usize,
    ) -> PyResult<Self> {
        let (offsets, indices) = (offsets.as_slice()?, indices.as_slice()?);
        released(py, || {
            batch::Collation::new(offsets, indices, len).map(Self)
        })
    }

    fn longest(&self) -> usize {
        self.0.longest()
    }

    fn fill(
        &self,
        values: PyReadonlyArray1<u8>,
        pad: &[u8],
        left: bool,
        mut out: PyReadwriteArray1<u8>,
        mut mask: PyReadwriteArray1<u8>,
    ) -> PyResult<()> {
        let (py, values) = (values.py(), values.as_slice()?);
        let (out, mask) = (out.as_slice_mut()?, mask.as_slice_mut()?);
        released(py, || self.0.fill(values, pad, left, out, mask))
    }
}
