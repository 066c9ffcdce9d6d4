use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;
use tokbale_core::cpu::Isa;
use tokbale_core::error::check_index;
use tokbale_core::order::Shuffle;
use tokbale_core::token::Markers;
use tokbale_core::validate::{self as checks, Rules, ShardCheck};
use tokbale_core::{Result, batch};

use crate::errors::{released, to_json};
use crate::pack::Control;
use crate::rows::{PyIds, PyShard, dtype_of, shard_files};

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
    let (py, tokens, offsets, out) = (
        tokens.py(),
        tokens.as_slice()?,
        offsets.as_slice()?,
        out.as_slice_mut()?,
    );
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
    let (py, ids, rules) = (
        ids.py(),
        ids.as_slice()?,
        Rules {
            vocab_size,
            bos,
            pad,
            signed,
        },
    );
    released(py, || {
        checks::validate_rows(Isa::best(), ids, item, width, &rules)
    })
}

#[pyfunction]
pub fn verify_shard(
    py: Python,
    shard: PyShard,
    sha256: (String, String),
    first_document: u64,
    ids: PyIds,
    vocab_size: u64,
    control: &Control,
) -> PyResult<String> {
    let ((tokens_sha256, offsets_sha256), (bytes, bos, eos)) = (sha256, ids);
    let (files, dtype, markers) = (shard_files(shard), dtype_of(bytes), Markers { bos, eos });
    let check = ShardCheck {
        files,
        tokens_sha256,
        offsets_sha256,
        first_document,
        dtype,
        markers,
        vocab_size,
    };
    released(py, || {
        Ok(to_json(&checks::verify_shard(&check, &control.0)?))
    })
}

#[pyfunction]
pub fn shuffled(
    py: Python<'_>,
    len: u64,
    key: Vec<u64>,
    block: Option<u64>,
    start: u64,
    stop: u64,
) -> PyResult<Bound<'_, PyArray1<i64>>> {
    let shuffle = Shuffle::new(len, &key, block);
    let at = |position| Ok(shuffle.at(check_index("position", position, len)?) as i64);
    Ok(released(py, || (start..stop).map(at).collect::<Result<Vec<_>>>())?.into_pyarray(py))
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
        let (py, values, out, mask) = (
            values.py(),
            values.as_slice()?,
            out.as_slice_mut()?,
            mask.as_slice_mut()?,
        );
        released(py, || self.0.fill(values, pad, left, out, mask))
    }
}
