//! Writing, hashing, checking and locking a bale's files.

use std::path::PathBuf;

use pyo3::prelude::*;
use tokbale_core::base::token::IdFormat;
use tokbale_core::store::{
    self, Algorithm, DocumentsHash, Durability, ListedFile, ListedShard, sealed,
};
use tokbale_core::validate::ShardCheck;

use crate::control::Control;
use crate::errors::released;
use crate::typed::typed;

fn durability(sync: bool) -> Durability {
    if sync {
        Durability::Synced
    } else {
        Durability::Expendable
    }
}

#[pyfunction]
pub fn write_file(py: Python, path: PathBuf, content: &[u8], sync: bool) -> PyResult<()> {
    released(py, || store::write_whole(&path, content, durability(sync)))
}

#[pyfunction]
pub fn write_sealed(py: Python, path: PathBuf, content: &[u8], sync: bool) -> PyResult<()> {
    released(py, || sealed::write(&path, content, durability(sync)))
}

#[pyfunction]
pub fn read_sealed(py: Python, path: PathBuf) -> PyResult<Option<Vec<u8>>> {
    released(py, || sealed::read(&path))
}

#[pyfunction]
pub fn seal_of(py: Python, content: &[u8]) -> PyResult<Vec<u8>> {
    released(py, || Ok(sealed::seal_of(content).into_bytes()))
}

#[pyfunction]
pub fn unsealed<'a>(py: Python, file: &'a [u8]) -> PyResult<Option<&'a [u8]>> {
    released(py, || Ok(sealed::unsealed(file)))
}

#[pyfunction]
pub fn blake3(py: Python, content: &[u8]) -> PyResult<String> {
    released(py, || Ok(Algorithm::Blake3.hash_of(content)))
}

#[pyfunction]
pub fn sha256(py: Python, content: &[u8]) -> PyResult<String> {
    released(py, || Ok(Algorithm::Sha256.hash_of(content)))
}

#[pyfunction]
pub fn joined_hash(
    py: Python<'_>,
    #[pyo3(from_py_with = typed)] runs: Vec<(u64, DocumentsHash)>,
) -> PyResult<Bound<'_, PyAny>> {
    Ok(pythonize::pythonize(py, &DocumentsHash::joined(runs))?)
}

#[pyfunction]
pub fn check_file(
    py: Python,
    folder: PathBuf,
    #[pyo3(from_py_with = typed)] file: ListedFile,
    control: &Control,
) -> PyResult<()> {
    released(py, || file.check(&folder, &control.0))
}

/// The file's BLAKE3 hash and those of its blocks, once it has passed the check of its listed hash.
#[pyfunction]
pub fn block_hashes(
    py: Python,
    folder: PathBuf,
    #[pyo3(from_py_with = typed)] file: ListedFile,
    control: &Control,
) -> PyResult<(String, Vec<u8>)> {
    let path = folder.join(&file.name);
    let blocks = released(py, || file.block_hashes(&path, &control.0))?;
    Ok((
        store::file_hash(&blocks).to_string(),
        blocks.into_flattened(),
    ))
}

#[pyfunction]
pub fn verify_shard(
    py: Python,
    folder: PathBuf,
    #[pyo3(from_py_with = typed)] shard: ListedShard,
    first_document: u64,
    #[pyo3(from_py_with = typed)] ids: IdFormat,
    vocab_size: u64,
    control: &Control,
) -> PyResult<()> {
    let check = ShardCheck {
        folder: &folder,
        shard: &shard,
        first_document,
        ids,
        vocab_size,
    };
    released(py, || check.run(&control.0))
}

#[pyclass]
pub struct Lock(Option<store::Lock>);

#[pymethods]
impl Lock {
    #[staticmethod]
    fn take(py: Python, path: PathBuf) -> PyResult<Option<Self>> {
        let lock = released(py, || store::Lock::take(&path))?;
        Ok(lock.map(|lock| Self(Some(lock))))
    }

    fn failure(&self) -> Option<String> {
        Some(self.0.as_ref()?.failure.as_ref()?.to_string())
    }

    fn release(&mut self) {
        if let Some(lock) = self.0.take() {
            lock.release();
        }
    }
}
