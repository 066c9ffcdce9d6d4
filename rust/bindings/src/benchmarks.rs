use pyo3::prelude::*;
use tokbale_core::likeness;

#[pyclass(frozen)]
pub struct Benchmarks(pub likeness::Benchmarks);
