//! A bale's columns, and conditions on them.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use tokbale_core::base::backports::array_windows;
use tokbale_core::select::Condition;
use tokbale_core::store::{self, ColumnType, ListedShard};
use tokbale_core::subset::{self, Matcher, TestedField};

use crate::access::Access;
use crate::control::Control;
use crate::errors::released;
use crate::rows::Documents;
use crate::typed::typed;

type Array<'py, T> = Bound<'py, PyArray1<T>>;

#[pyclass(frozen)]
pub struct Columns(pub store::Columns);

#[pymethods]
impl Columns {
    #[new]
    fn new(access: &Access, #[pyo3(from_py_with = typed)] shards: Vec<ListedShard>) -> Self {
        Self(store::Columns::new(access.0.clone(), shards))
    }

    fn gather<'py>(
        &self,
        name: &str,
        #[pyo3(from_py_with = typed)] wanted: Option<ColumnType>,
        numbers: PyReadonlyArray1<'py, i64>,
    ) -> PyResult<(Array<'py, bool>, Array<'py, u64>, Array<'py, u8>)> {
        let (py, numbers) = (numbers.py(), numbers.as_slice()?);
        let found = released(py, || self.0.gather(name, wanted, numbers))?;
        Ok((
            found.present.into_pyarray(py),
            found.words.into_pyarray(py),
            found.text.into_pyarray(py),
        ))
    }

    fn origins(&self, py: Python, count: usize, numbers: Vec<i64>) -> PyResult<Vec<(usize, u64)>> {
        released(py, || self.0.gather_origins(count, &numbers))
    }

    fn sources<'py>(
        &self,
        count: usize,
        numbers: PyReadonlyArray1<'py, i64>,
    ) -> PyResult<Array<'py, usize>> {
        let (py, numbers) = (numbers.py(), numbers.as_slice()?);
        Ok(released(py, || self.0.gather_sources(count, numbers))?.into_pyarray(py))
    }
}

/// The strings of a column that `Columns.gather` has given.
#[pyfunction]
pub fn texts<'py>(
    offsets: PyReadonlyArray1<'py, u64>,
    text: PyReadonlyArray1<'py, u8>,
) -> PyResult<Bound<'py, pyo3::types::PyList>> {
    let bytes = text.as_slice()?;
    let each = array_windows(offsets.as_slice()?).map(|&[start, end]| {
        String::from_utf8_lossy(bytes.get(start as usize..end as usize).unwrap_or_default())
    });
    pyo3::types::PyList::new(text.py(), each)
}

/// A condition on a finished bale.
#[pyclass(frozen)]
pub struct Query {
    condition: Condition,
    /// The fields that it may test, which `condition` knows by their indices.
    #[pyo3(get)]
    names: Vec<String>,
}

#[pymethods]
impl Query {
    #[new]
    fn new(py: Python, written: &str) -> PyResult<Self> {
        released(py, || {
            let mut names = Vec::new();
            let condition = Condition::parse_with(written, |name| {
                names.push(name.into());
                names.len() - 1
            })?;
            Ok(Self { condition, names })
        })
    }

    #[getter]
    fn condition(&self) -> crate::pack::Condition {
        crate::pack::Condition(self.condition.clone())
    }

    fn doubts(
        &self,
        py: Python,
        #[pyo3(from_py_with = typed)] fields: Vec<TestedField>,
        sources: Vec<String>,
    ) -> PyResult<Vec<String>> {
        released(py, || {
            Ok(subset::doubts(&self.condition, &fields, &sources))
        })
    }

    fn flags(
        &self,
        #[pyo3(from_py_with = typed)] fields: Vec<TestedField>,
        documents: &Bound<Documents>,
        columns: Option<&Columns>,
        sources: Vec<String>,
        cache: Option<PathBuf>,
        control: &Control,
    ) -> PyResult<Vec<u8>> {
        let matcher = Matcher {
            condition: &self.condition,
            fields: &fields,
            documents: &documents.get().0,
            columns: columns.map(|columns| &columns.0),
            sources: &sources,
        };
        released(documents.py(), || {
            let table = matcher.flags(cache.as_deref(), &control.0)?;
            Ok(table.words().as_flattened().to_vec())
        })
    }
}
