use std::path::PathBuf;
use std::sync::Arc;

use numpy::{PyReadonlyArray1, PyReadwriteArray1, PyReadwriteArray3};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyByteArray;
use tokbale_core::Result;
use tokbale_core::batch::{self, Field};
use tokbale_core::cpu::Isa;
use tokbale_core::layout::Rows;
use tokbale_core::store::{self, ShardFiles};
use tokbale_core::token::{Dtype, Markers};

use crate::arrays::keep;
use crate::errors::{from_json, released, to_json};
use crate::pack::Control;

/// The paths of a shard's tokens and offsets, and its counts of documents and tokens.
pub type PyShard = (PathBuf, PathBuf, u64, u64);
/// Bytes an id, BOS and EOS.
pub type PyIds = (usize, Option<u32>, Option<u32>);

pub fn shard_files((tokens_path, offsets_path, documents, tokens): PyShard) -> ShardFiles {
    ShardFiles {
        tokens_path,
        offsets_path,
        documents,
        tokens,
    }
}

pub fn dtype_of(bytes: usize) -> Dtype {
    if bytes == 2 {
        Dtype::Uint16
    } else {
        Dtype::Uint32
    }
}

#[pyclass(frozen)]
pub struct Documents(Arc<store::Documents>);

#[pymethods]
impl Documents {
    #[staticmethod]
    fn from_files(shards: Vec<PyShard>, ids: PyIds, pad: u32) -> Self {
        let (files, (bytes, bos, eos)) = (shards.into_iter().map(shard_files).collect(), ids);
        Self(Arc::new(store::Documents::from_files(
            files,
            dtype_of(bytes),
            Markers { bos, eos },
            pad,
        )))
    }

    #[staticmethod]
    fn from_arrays(
        tokens: PyReadonlyArray1<u8>,
        offsets: PyReadonlyArray1<u8>,
        ids: PyIds,
        pad: u32,
    ) -> PyResult<Self> {
        let (tokens, offsets, (bytes, bos, eos)) = (keep(&tokens)?, keep(&offsets)?, ids);
        Ok(Self(Arc::new(store::Documents::from_memory(
            tokens,
            offsets,
            dtype_of(bytes),
            Markers { bos, eos },
            pad,
        ))))
    }

    fn without(&self, py: Python, excluded: Vec<u64>) -> PyResult<Self> {
        released(py, || Ok(Self(Arc::new(self.0.without(&excluded)?))))
    }

    fn shared_with(
        &self,
        py: Python,
        others: Vec<Py<Self>>,
        control: &Control,
    ) -> PyResult<Vec<u64>> {
        let others: Vec<_> = others.iter().map(|other| &*other.get().0).collect();
        released(py, || self.0.shared_with(&others, &control.0))
    }

    fn size(&self) -> (u64, u64) {
        (self.0.len, self.0.tokens)
    }

    fn lengths(
        &self,
        py: Python,
        indices: PyReadonlyArray1<i64>,
        mut out: PyReadwriteArray1<i64>,
    ) -> PyResult<()> {
        let (indices, out) = (indices.as_slice()?, out.as_slice_mut()?);
        let (mut slots, bytes) = (out.iter_mut(), self.0.dtype.bytes());
        released(py, || {
            self.0.visit(indices, |stored| {
                _ = slots
                    .next()
                    .map(|slot| *slot = (stored.len() / bytes) as i64)
            })
        })
    }

    fn gather<'py>(
        &self,
        py: Python<'py>,
        indices: PyReadonlyArray1<i64>,
    ) -> PyResult<Bound<'py, PyByteArray>> {
        let indices = indices.as_slice()?;
        let mut tokens = Vec::new();
        released(py, || {
            self.0
                .visit(indices, |stored| tokens.extend_from_slice(stored))
        })?;
        Ok(PyByteArray::new(py, &tokens))
    }
}

#[pyclass(frozen)]
pub struct View(Arc<batch::View>);

/// The member, the row within it, and each piece's document, end in it, and length.
type PyLocation = (usize, u64, Vec<(u64, u64, usize)>);
/// Segment bounds, the number of targets, and each row's index and source.
type PySummary = (Vec<i64>, u64, Vec<i64>, Vec<i64>);

#[pymethods]
impl View {
    #[new]
    fn new(
        py: Python,
        documents: &Documents,
        settings: &str,
        cache: Option<PathBuf>,
    ) -> PyResult<Self> {
        let rows = released(py, || {
            Rows::new(documents.0.clone(), from_json(settings)?, cache.as_deref())
        })?;
        Ok(Self(Arc::new(batch::View::Single(rows))))
    }

    #[staticmethod]
    fn mixture(
        py: Python,
        members: Vec<Py<Self>>,
        weights: Vec<u64>,
        len: u64,
        seed: u64,
        block: Option<u64>,
    ) -> PyResult<Self> {
        let members = members
            .iter()
            .map(|member| member.get().0.clone())
            .collect();
        released(py, || {
            Ok(Self(Arc::new(batch::View::mixture(
                members, weights, len, seed, block,
            )?)))
        })
    }

    fn size(&self) -> (u64, u64) {
        self.0.first().size()
    }

    fn stats(&self, py: Python) -> PyResult<String> {
        released(py, || Ok(to_json(&self.0.first().stats()?)))
    }

    fn draws(&self) -> Vec<u64> {
        self.0.draws()
    }

    fn locate(&self, py: Python, index: u64) -> PyResult<PyLocation> {
        released(py, || {
            let (found, mut pieces) = (self.0.locate(index)?, Vec::new());
            let bytes = found.rows.documents.dtype.bytes();
            found.rows.for_each_piece(found.row, &mut |piece| {
                let stored = piece.stored.len() / bytes;
                pieces.push((
                    piece.document,
                    piece.offset + stored as u64,
                    piece.bos.iter().len() + stored,
                ));
            })?;
            Ok((found.member, found.index, pieces))
        })
    }

    fn copy_rows(
        &self,
        py: Python,
        indices: PyReadonlyArray1<i64>,
        bytes: usize,
        mut out: PyReadwriteArray1<u8>,
    ) -> PyResult<()> {
        let (indices, out) = (indices.as_slice()?, out.as_slice_mut()?);
        released(py, || self.0.copy_rows(indices, dtype_of(bytes), out))
    }

    fn batch(
        &self,
        indices: PyReadonlyArray1<i64>,
        fillers: bool,
        fields: Vec<PyBackedStr>,
        mut out: PyReadwriteArray3<i64>,
        summarise: bool,
    ) -> PyResult<Option<PySummary>> {
        let (py, indices, out) = (indices.py(), indices.as_slice()?, out.as_slice_mut()?);
        let summary = released(py, || {
            let fields = fields
                .iter()
                .map(|name| Field::named(name))
                .collect::<Result<Vec<_>>>()?;
            batch::fill_fields(Isa::best(), &self.0, indices, fillers, &fields, out)
        })?;
        Ok(summarise.then_some((
            summary.bounds,
            summary.num_targets,
            summary.row_index,
            summary.source_id,
        )))
    }
}
