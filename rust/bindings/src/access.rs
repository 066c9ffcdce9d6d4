//! The ways to a bale's files, and the downloads that Python makes for those in a store.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use tokbale_core::Result;
use tokbale_core::base::locking::lock;
use tokbale_core::store;
use tokbale_core::store::checked::{self, BlockCache, Claim, Fetcher, Remote};

use crate::errors::released;
use crate::host::attached;
use crate::rows::View;

#[pyclass(frozen)]
pub struct Access(pub store::Access);

#[pymethods]
impl Access {
    #[staticmethod]
    fn local(folder: PathBuf, checks_reads: bool) -> Self {
        match checks_reads {
            true => Self(store::Access::Checked(folder)),
            false => Self(store::Access::Mapped(folder)),
        }
    }

    #[staticmethod]
    fn remote(url: String, cache: PathBuf, cache_bytes: u64, complete: Py<PyAny>) -> Self {
        let remote = Remote {
            cache: Arc::new(BlockCache::new(cache, cache_bytes)),
            fetcher: Box::new(PyFetcher(complete)),
        };
        Self(store::Access::Remote(url, Arc::new(remote)))
    }
}

struct PyFetcher(Py<PyAny>);

impl Fetcher for PyFetcher {
    fn complete(&self, downloads: Vec<checked::Download>) -> Result<()> {
        let downloads: Vec<_> = downloads.into_iter().map(Download::new).collect();
        attached(|py| self.0.call1(py, (downloads,)).map(drop))
    }
}

#[pyclass(frozen)]
pub struct Download {
    inner: Mutex<checked::Download>,
    #[pyo3(get)]
    url: String,
    #[pyo3(get)]
    size: u64,
}

impl Download {
    fn new(download: checked::Download) -> Self {
        Self {
            url: download.path.display().to_string(),
            size: download.bytes(),
            inner: Mutex::new(download),
        }
    }
}

#[pymethods]
impl Download {
    fn claim(&self, py: Python, insists: bool) -> PyResult<Option<(u64, u64)>> {
        released(py, || {
            Ok(match lock(&self.inner).claim(insists) {
                Claim::Busy => None,
                Claim::Done => Some((0, 0)),
                Claim::Fetch(bytes) => Some((bytes.start, bytes.end)),
            })
        })
    }

    fn deliver(&self, py: Python, content: &[u8]) -> PyResult<()> {
        released(py, || lock(&self.inner).deliver(content))
    }

    fn release(&self) {
        lock(&self.inner).release();
    }

    fn cache_failure(&self) -> Option<String> {
        lock(&self.inner)
            .cache_failure
            .as_ref()
            .map(|it| it.to_string())
    }
}

#[pyclass]
pub struct Lookahead(checked::Lookahead);

#[pymethods]
impl Lookahead {
    #[new]
    fn new(cache_bytes: u64) -> Self {
        Self(checked::Lookahead::new(cache_bytes))
    }

    fn survey(
        &mut self,
        view: &View,
        rows: PyReadonlyArray1<i64>,
        steps: Vec<u64>,
    ) -> PyResult<()> {
        let (py, rows) = (rows.py(), rows.as_slice()?);
        released(py, || {
            let needs = checked::survey(rows.len(), |item| view.0.expect_row(rows[item]))?;
            self.0.add(&needs, &steps);
            Ok(())
        })
    }

    fn pass_to(&mut self, step: u64) {
        self.0.pass_to(step);
    }

    fn is_full(&self) -> bool {
        self.0.is_full()
    }

    fn has_room(&self) -> bool {
        self.0.has_room()
    }

    fn next_due(&mut self) -> Option<u64> {
        self.0.next_due()
    }

    fn take(
        &mut self,
        py: Python,
        stop: u64,
        count: usize,
        bytes: u64,
    ) -> PyResult<Vec<(u64, Download)>> {
        let taken = released(py, || self.0.take(stop, count, bytes))?.into_iter();
        Ok(taken.map(|(step, it)| (step, Download::new(it))).collect())
    }
}
