//! Watching and stopping long work, and the count of usable cores.

use pyo3::prelude::*;
use tokbale_core::base::control;

#[pyclass(frozen)]
pub struct Control(pub control::Control);

#[pymethods]
impl Control {
    #[new]
    fn new() -> Self {
        Self(control::Control::default())
    }

    fn cancel(&self) {
        self.0.cancel();
    }

    fn is_cancelled(&self) -> bool {
        self.0.check().is_err()
    }

    fn done_reading(&self) -> bool {
        self.0.done_reading()
    }

    fn advance(&self, bytes: u64, tokens: u64) {
        self.0.advance(bytes, tokens);
    }

    fn progress(&self) -> (u64, u64) {
        self.0.progress()
    }
}

/// The cores that this process may run on, within any CPU quota of its container.
#[pyfunction]
pub fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
