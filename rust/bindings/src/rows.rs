//! Documents, and the rows and batches that are served from them.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::{
    IntoPyArray, PyArray1, PyReadonlyArray1, PyReadwriteArray1, PyReadwriteArray3,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyByteArray;
use tokbale_core::Result;
use tokbale_core::base::cpu::Isa;
use tokbale_core::base::token::{Dtype, IdFormat};
use tokbale_core::batch::{self, Field, RowLabel};
use tokbale_core::layout::{RowSettings, Rows};
use tokbale_core::store::{self, ListedShard};
use tokbale_core::subset::Choice;

use crate::access::Access;
use crate::arrays::keep;
use crate::control::Control;
use crate::errors::released;
use crate::order::Order;
use crate::typed::typed;

#[pyclass(frozen)]
pub struct Documents(pub Arc<store::Documents>);

type Measures<'py> = Bound<'py, PyArray1<i64>>;

impl Documents {
    fn measured<'py>(
        &self,
        indices: PyReadonlyArray1<'py, i64>,
        measure: fn(&store::Documents, &[i64]) -> Result<Vec<i64>>,
    ) -> PyResult<Measures<'py>> {
        let (py, indices) = (indices.py(), indices.as_slice()?);
        Ok(released(py, || measure(&self.0, indices))?.into_pyarray(py))
    }

    fn chosen(&self, py: Python, choice: Choice, cache: Option<PathBuf>) -> PyResult<Self> {
        let chosen = released(py, || choice.of(&self.0, cache.as_deref()))?;
        Ok(Self(Arc::new(chosen)))
    }
}

#[pymethods]
impl Documents {
    #[staticmethod]
    fn from_files(
        py: Python,
        access: &Access,
        #[pyo3(from_py_with = typed)] shards: Vec<ListedShard>,
        #[pyo3(from_py_with = typed)] ids: IdFormat,
    ) -> PyResult<Self> {
        let documents = released(py, || store::Documents::from_files(&access.0, &shards, ids))?;
        Ok(Self(Arc::new(documents)))
    }

    #[staticmethod]
    fn from_arrays(
        tokens: PyReadonlyArray1<u8>,
        offsets: PyReadonlyArray1<u8>,
        #[pyo3(from_py_with = typed)] ids: IdFormat,
    ) -> PyResult<Self> {
        let documents = store::Documents::from_memory(keep(&tokens)?, keep(&offsets)?, ids);
        Ok(Self(Arc::new(documents)))
    }

    fn stepped(
        &self,
        py: Python,
        start: i64,
        step: i64,
        len: u64,
        cache: Option<PathBuf>,
    ) -> PyResult<Self> {
        self.chosen(py, Choice::Stepped { start, step, len }, cache)
    }

    fn listed(&self, indices: PyReadonlyArray1<i64>, cache: Option<PathBuf>) -> PyResult<Self> {
        self.chosen(indices.py(), Choice::Listed(indices.as_slice()?), cache)
    }

    fn flagged(&self, py: Python, flags: &[u8], cache: Option<PathBuf>) -> PyResult<Self> {
        self.chosen(py, Choice::Flagged(flags), cache)
    }

    fn without(&self, gaps: PyReadonlyArray1<i64>, cache: Option<PathBuf>) -> PyResult<Self> {
        self.chosen(gaps.py(), Choice::Without(gaps.as_slice()?), cache)
    }

    fn shuffled(&self, py: Python, seed: u64, cache: Option<PathBuf>) -> PyResult<Self> {
        self.chosen(py, Choice::Shuffled { seed }, cache)
    }

    fn selection_hash(&self, py: Python) -> PyResult<String> {
        released(py, || Ok(format!("{:032x}", self.0.selection_hash()?)))
    }

    fn documents_hash<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let hash = released(py, || self.0.documents_hash())?;
        Ok(pythonize::pythonize(py, &hash)?)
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

    fn lengths<'py>(&self, indices: PyReadonlyArray1<'py, i64>) -> PyResult<Measures<'py>> {
        self.measured(indices, store::Documents::lengths)
    }

    fn numbers<'py>(&self, indices: PyReadonlyArray1<'py, i64>) -> PyResult<Measures<'py>> {
        self.measured(indices, store::Documents::numbers)
    }

    fn chosen_lengths<'py>(&self, indices: PyReadonlyArray1<'py, i64>) -> PyResult<Measures<'py>> {
        self.measured(indices, store::Documents::chosen_lengths)
    }

    fn mask<'py>(&self, py: Python<'py>, document: u64) -> PyResult<Bound<'py, PyByteArray>> {
        let mask = released(py, || self.0.mask(document))?;
        Ok(PyByteArray::new(py, &mask))
    }

    fn supervised(&self, py: Python) -> PyResult<u64> {
        released(py, || self.0.supervised())
    }

    fn gather<'py>(
        &self,
        py: Python<'py>,
        indices: PyReadonlyArray1<i64>,
    ) -> PyResult<Bound<'py, PyByteArray>> {
        let indices = indices.as_slice()?;
        let tokens = released(py, || self.0.gather(indices))?;
        Ok(PyByteArray::new(py, &tokens))
    }
}

#[pyclass(frozen)]
pub struct View(pub Arc<batch::View>);

/// A piece's document, its end in that, and its length.
type PyPiece = (u64, u64, u64);
/// A layout's number, and a document of it.
type PyDocument = Option<(usize, u64)>;
/// Segment bounds, the number of targets, and each row's index and source.
type PySummary = (Vec<i64>, u64, Vec<i64>, Vec<i64>);

fn inner(views: &[Py<View>]) -> Vec<Arc<batch::View>> {
    views.iter().map(|view| view.get().0.clone()).collect()
}

#[pymethods]
impl View {
    #[new]
    fn new(
        py: Python,
        documents: &Documents,
        #[pyo3(from_py_with = typed)] settings: RowSettings,
        cache: Option<PathBuf>,
    ) -> PyResult<Self> {
        let rows = released(py, || {
            Rows::new(documents.0.clone(), settings, cache.as_deref())
        })?;
        Ok(Self(Arc::new(batch::View::single(rows))))
    }

    #[staticmethod]
    fn mixture(py: Python, members: Vec<Py<Self>>, order: &Order, len: u64) -> PyResult<Self> {
        let (members, order) = (inner(&members), order.0.clone());
        let view = released(py, || batch::View::mixture(members, order, len))?;
        Ok(Self(Arc::new(view)))
    }

    #[staticmethod]
    fn joined(py: Python, views: Vec<Py<Self>>, labels: Vec<(usize, u64)>) -> PyResult<Self> {
        let label = |(member, first_index)| RowLabel {
            member,
            first_index,
        };
        let (views, labels) = (inner(&views), labels.into_iter().map(label).collect());
        let view = released(py, || batch::View::joined(views, labels))?;
        Ok(Self(Arc::new(view)))
    }

    fn excluding(&self, lists: Vec<Vec<u64>>) -> Self {
        Self(Arc::new(self.0.excluding(&mut lists.into_iter())))
    }

    fn rows(&self) -> u64 {
        self.0.rows()
    }

    fn size(&self) -> (u64, u64) {
        self.0.first().size()
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let stats = released(py, || self.0.first().stats())?;
        Ok(pythonize::pythonize(py, &stats)?)
    }

    fn locate(&self, py: Python, index: u64) -> PyResult<(usize, u64)> {
        let found = released(py, || self.0.locate(index))?;
        Ok((found.member, found.index))
    }

    fn pieces(&self, py: Python, index: u64) -> PyResult<Vec<PyPiece>> {
        let extents = released(py, || {
            let found = self.0.locate(index)?;
            found.rows.extents(found.row)
        })?;
        let pieces = extents.into_iter();
        Ok(pieces.map(|it| (it.document, it.end, it.tokens)).collect())
    }

    fn first_documents(&self, indices: PyReadonlyArray1<i64>) -> PyResult<Vec<PyDocument>> {
        let (py, indices) = (indices.py(), indices.as_slice()?);
        released(py, || {
            let first = |&index: &i64| self.0.first_document(index);
            self.0
                .with_rows(indices, || indices.iter().map(first).collect())
        })
    }

    fn copy_rows(
        &self,
        py: Python,
        indices: PyReadonlyArray1<i64>,
        wide: bool,
        mut out: PyReadwriteArray1<u8>,
    ) -> PyResult<()> {
        let (indices, out) = (indices.as_slice()?, out.as_slice_mut()?);
        let dtype = if wide { Dtype::Uint32 } else { Dtype::Uint16 };
        released(py, || {
            self.0
                .with_rows(indices, || self.0.copy_rows(indices, dtype, out))
        })
    }

    fn batch_length(&self, py: Python, indices: PyReadonlyArray1<i64>) -> PyResult<usize> {
        let indices = indices.as_slice()?;
        released(py, || {
            self.0
                .with_rows(indices, || batch::batch_length(&self.0, indices))
        })
    }

    fn batch(
        &self,
        indices: PyReadonlyArray1<i64>,
        fillers: bool,
        fields: Vec<PyBackedStr>,
        mut out: PyReadwriteArray3<i64>,
        summarise: bool,
    ) -> PyResult<Option<PySummary>> {
        let length = out.shape()[2];
        let (py, indices, out) = (indices.py(), indices.as_slice()?, out.as_slice_mut()?);
        let summary = released(py, || {
            let fields = fields
                .iter()
                .map(|name| Field::named(name))
                .collect::<Result<Vec<_>>>()?;
            self.0.with_rows(indices, || {
                batch::fill_fields(Isa::best(), &self.0, indices, fillers, &fields, length, out)
            })
        })?;
        Ok(summarise.then_some((
            summary.bounds,
            summary.num_targets,
            summary.row_index,
            summary.source_id,
        )))
    }
}
