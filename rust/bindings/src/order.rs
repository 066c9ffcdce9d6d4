//! Shuffles, mixtures and the order of a run's draws.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use tokbale_core::order::{DrawOrder, MixtureOrder, Shuffle, SourceCursor, SourceOrder};

use crate::errors::released;
use crate::typed::typed;

type Indices<'py> = Bound<'py, PyArray1<i64>>;

#[pyfunction]
#[pyo3(signature = (len, key, block, start, stop, window=None))]
pub fn shuffled(
    py: Python<'_>,
    len: u64,
    key: Vec<u64>,
    block: Option<u64>,
    start: u64,
    stop: u64,
    window: Option<u64>,
) -> PyResult<Indices<'_>> {
    let shuffle = Shuffle::new(len, key, block).with_window(window);
    let indices = released(py, || shuffle.at_each(start..stop))?;
    Ok(indices.into_pyarray(py))
}

#[pyfunction]
pub fn draws(py: Python, weights: Vec<u64>, start: u64, stop: u64) -> PyResult<Vec<u64>> {
    released(py, || Ok(MixtureOrder::new(weights)?.draws_in(start..stop)))
}

#[pyfunction]
pub fn progress(
    py: Python,
    #[pyo3(from_py_with = typed)] cursor: SourceCursor,
) -> PyResult<(u64, Vec<u64>)> {
    released(py, || Ok(SourceOrder::new(cursor)?.progress()))
}

#[pyclass(frozen)]
pub struct Order(pub Arc<DrawOrder>);

#[pymethods]
impl Order {
    #[new]
    fn new(
        py: Python,
        #[pyo3(from_py_with = typed)] cursors: Vec<SourceCursor>,
        weights: Vec<u64>,
        origin: u64,
    ) -> PyResult<Self> {
        let order = released(py, || DrawOrder::new(cursors, weights, origin))?;
        Ok(Self(Arc::new(order)))
    }

    fn at(&self, py: Python, position: u64) -> PyResult<(usize, u64)> {
        released(py, || self.0.at(position))
    }

    fn at_each<'py>(&self, py: Python<'py>, start: u64, stop: u64) -> PyResult<Indices<'py>> {
        Ok(released(py, || self.0.at_each(start..stop))?.into_pyarray(py))
    }
}
