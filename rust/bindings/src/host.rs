//! The pipeline's calls back into Python, each for a block at a time.

use std::io::{self, Read};

use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use tokbale_core::base::memory::OutOfMemory;
use tokbale_core::encode::{Fragment, Unencodable};
use tokbale_core::pack::{Host, Transformed};
use tokbale_core::read::{Block, Fault, Opener, REPEATABLE, Segment, TableReader};
use tokbale_core::record::ForeignTokenizer;
use tokbale_core::{Error, Result};

use crate::arrow::{PyColumn, column};
use crate::errors::raised;

pub fn attached<T>(call: impl FnOnce(Python) -> PyResult<T>) -> Result<T> {
    Python::attach(call).map_err(|error| Error::Host(Box::new(error)))
}

/// A `tokbale.packing.host.Host`.
pub struct PyHost(pub Py<PyAny>);

impl Opener for PyHost {
    fn open_stream(&self, source: u64) -> Result<Box<dyn Read + Send>> {
        let (next, is_users_code) = attached(|py| {
            self.0
                .call_method1(py, "open_stream", (source,))?
                .extract(py)
        })?;
        let errors = if is_users_code {
            REPEATABLE
        } else {
            io::ErrorKind::Other
        };
        Ok(Box::new(Chunks {
            next,
            errors,
            chunk: None,
        }))
    }

    fn open_table(&self, segment: &Segment) -> Result<Box<dyn TableReader>> {
        let rows = (segment.source, segment.start, segment.end);
        Ok(Box::new(Batches(attached(|py| {
            self.0.call_method1(py, "open_table", rows)
        })?)))
    }
}

impl Host for PyHost {
    fn transform(&self, texts: &[&str]) -> Result<Transformed> {
        attached(|py| {
            let (results, raised): (_, Option<Bound<PyAny>>) = self
                .0
                .bind(py)
                .call_method1("transform", (texts,))?
                .extract()?;
            let failure = raised.map(|error| Error::Host(Box::new(PyErr::from_value(error))));
            Ok(Transformed { results, failure })
        })
    }

    fn take_part(&self, receipt: &str) -> Result<()> {
        attached(|py| self.0.call_method1(py, "take_part", (receipt,)).map(drop))
    }
}

/// A function from texts to the ids of each, or to the reason why it has none.
#[derive(FromPyObject)]
pub struct PyTokenizer(Py<PyAny>);

#[derive(FromPyObject)]
enum IdsOrFailure {
    Failure(String),
    Ids(Vec<u32>),
}

impl ForeignTokenizer for PyTokenizer {
    fn encode(&self, fragments: &[Fragment]) -> Result<Vec<Result<Vec<u32>, Unencodable>>> {
        let texts: Vec<&str> = fragments.iter().map(|fragment| fragment.text).collect();
        let has_specials = fragments.iter().all(|fragment| fragment.has_specials);
        let is_first = fragments.iter().all(|fragment| fragment.offset == 0);
        let all: Vec<IdsOrFailure> = attached(|py| {
            self.0
                .call1(py, (texts, has_specials, is_first))?
                .extract(py)
        })?;
        let outcome = |ids| match ids {
            IdsOrFailure::Failure(cause) => Err(cause.into()),
            IdsOrFailure::Ids(ids) => Ok(ids),
        };
        Ok(all.into_iter().map(outcome).collect())
    }
}

/// A function that gives bytes, and None at the end.
struct Chunks {
    next: Py<PyAny>,
    errors: io::ErrorKind,
    chunk: Option<io::Cursor<PyBackedBytes>>,
}

impl Read for Chunks {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(chunk) = &mut self.chunk
                && let count @ 1.. = chunk.read(out)?
            {
                return Ok(count);
            }
            let next =
                attached(|py| Ok(self.next.call0(py)?.extract::<Option<PyBackedBytes>>(py)?));
            self.chunk = next
                .map_err(|error| io::Error::new(self.errors, error))?
                .map(io::Cursor::new);
            if self.chunk.is_none() {
                return Ok(0);
            }
        }
    }
}

/// A function that gives a `tokbale.sources.arrow.Batch`. At the end it gives None, or the
/// reason why the rest cannot be read.
struct Batches(Py<PyAny>);

impl TableReader for Batches {
    fn next(&mut self, block: &mut Block) -> Result<bool> {
        attached(|py| {
            let batch = match self.0.bind(py).call0() {
                Err(error) if error.is_instance_of::<PyMemoryError>(py) => {
                    block.fault = Some(OutOfMemory.into());
                    return Ok(false);
                }
                outcome => outcome?,
            };
            if let Ok(cause) = batch.extract::<Option<String>>() {
                block.fault = cause.map(Fault::skippable);
                return Ok(false);
            }
            let (rows, columns, names): (usize, Vec<PyColumn>, Vec<String>) = batch.extract()?;
            let columns = columns.iter().map(column).collect::<PyResult<Vec<_>>>()?;
            py.detach(|| block.set_table(rows, &columns, names))
                .map_err(|error| raised(py, error))?;
            Ok(true)
        })
    }
}
