//! `tokbale._native`: converts arguments, releases the GIL, calls the core and maps its errors.

mod arrays;
mod encode;
mod errors;
mod host;
mod kernels;
mod pack;
mod rows;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::encode::{Tokenizer, Vocabulary};
    #[pymodule_export]
    use super::kernels::{Collation, add_markers, check_offsets, shuffled, validate, verify_shard};
    #[pymodule_export]
    use super::pack::{Control, Job, Sample, Selector, is_unchanged, line_starts};
    #[pymodule_export]
    use super::rows::{Documents, View};

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const version: &str = env!("CARGO_PKG_VERSION");
}
