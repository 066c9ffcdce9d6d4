//! Arrow's buffers, as `tokbale.sources.arrow_columns` hands them over.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tokbale_core::read::{ArrowColumn, Kind, Nested};

use crate::errors::released;

pub type PyColumn<'py> = (
    String,
    PyReadonlyArray1<'py, i64>,
    PyReadonlyArray1<'py, u8>,
    Option<PyReadonlyArray1<'py, bool>>,
    Option<PyReadonlyArray1<'py, i64>>,
);

pub fn column<'a>(
    (kind, offsets, data, valid, indices): &'a PyColumn,
) -> PyResult<ArrowColumn<'a>> {
    let kind = match &**kind {
        "missing" => Kind::Missing,
        "text" => Kind::Text,
        "number" => Kind::Number,
        "bool" => Kind::Bool,
        "list" => Kind::List,
        "object" => Kind::Object,
        other => return Err(PyValueError::new_err(format!("no column holds {other:?}"))),
    };
    let valid = valid.as_ref().map(|valid| valid.as_slice()).transpose()?;
    Ok(ArrowColumn {
        kind,
        offsets: offsets.as_slice()?,
        data: data.as_slice()?,
        valid,
        indices: indices.as_ref().map(|it| it.as_slice()).transpose()?,
    })
}

/// A shape, its own column, and those within it by name.
#[derive(FromPyObject)]
pub struct PyNested<'py>(String, PyColumn<'py>, Vec<(String, PyNested<'py>)>);

fn nested<'a>(PyNested(shape, own, within): &'a PyNested) -> PyResult<Nested<'a>> {
    let own = column(own)?;
    Ok(match (&**shape, &within[..]) {
        ("plain", []) => Nested::Plain(own),
        ("floats", []) => Nested::Floats(own),
        ("json", []) => Nested::Json(own),
        ("list", [(_, items)]) => Nested::List(own, nested(items)?.into()),
        ("map", [(_, keys), (_, values)]) => {
            Nested::Map(own, [nested(keys)?, nested(values)?].into())
        }
        ("struct", members) => {
            let members = members
                .iter()
                .map(|(name, it)| Ok((name.clone(), nested(it)?)));
            Nested::Struct(own, members.collect::<PyResult<_>>()?)
        }
        (other, _) => return Err(PyValueError::new_err(format!("no shape is {other:?}"))),
    })
}

type OffsetsAndData<'py> = (Bound<'py, PyArray1<i64>>, Bound<'py, PyArray1<u8>>);

#[pyfunction]
pub fn json_rows<'py>(
    py: Python<'py>,
    tree: PyNested,
    rows: usize,
) -> PyResult<OffsetsAndData<'py>> {
    let tree = nested(&tree)?;
    let (json, offsets) = released(py, || tree.to_json(rows))?;
    Ok((offsets.into_pyarray(py), json.into_pyarray(py)))
}
