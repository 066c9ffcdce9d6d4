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

    // Python aligns an object to two words, and PyO3 does not check what is put into one. Whatever
    // needs more, as AVX2 vectors do, must be boxed. This lists every class above.
    type Classes = (
        Tokenizer,
        Vocabulary,
        Collation,
        Control,
        Job,
        Sample,
        Selector,
        Documents,
        View,
    );
    const _: () = assert!(align_of::<Classes>() <= 2 * size_of::<usize>());

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const version: &str = env!("CARGO_PKG_VERSION");
}
