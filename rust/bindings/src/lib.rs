//! `tokbale._native`: converts arguments, releases the GIL, calls the core and maps its errors.

mod access;
mod arrays;
mod arrow;
mod benchmarks;
mod columns;
mod control;
mod encode;
mod errors;
mod host;
mod import;
mod kernels;
mod order;
mod pack;
mod repeats;
mod rows;
mod search;
mod store;
mod template;
mod train;
mod typed;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::access::{Access, Download, Lookahead};
    #[pymodule_export]
    use super::arrow::json_rows;
    #[pymodule_export]
    use super::benchmarks::{BenchmarkTexts, Benchmarks};
    #[pymodule_export]
    use super::columns::{Columns, Query, texts};
    #[pymodule_export]
    use super::control::{Control, usable_cores};
    #[pymodule_export]
    use super::encode::{Encoding, Tokenizer, Vocabulary};
    #[pymodule_export]
    use super::import::{Import, TokenFiles};
    #[pymodule_export]
    use super::kernels::{
        Collation, add_markers, check_offsets, prefer_vectors, validate, vector_widths,
    };
    #[pymodule_export]
    use super::order::{Order, draws, progress, shuffled};
    #[pymodule_export]
    use super::pack::{Condition, Pipeline, Recipe, Sample, clash, match_name};
    #[pymodule_export]
    use super::repeats::{RangeJoin, Repeats, Scattered, default_memory, write_drop_log};
    #[pymodule_export]
    use super::rows::{Documents, View};
    #[pymodule_export]
    use super::search::{Overlap, Phrase, Search, Spellings};
    #[pymodule_export]
    use super::store::{
        Lock, blake3, block_hashes, check_file, joined_hash, read_sealed, seal_of, sha256,
        unsealed, verify_shard, write_file, write_sealed,
    };
    #[pymodule_export]
    use super::template::Template;
    #[pymodule_export]
    use super::train::{WordCounts, WordFinder};

    // Python aligns an object to two words, and PyO3 does not check what is put into one. Whatever
    // needs more, as AVX2 vectors do, must be boxed. This lists every class above.
    type Classes = (
        (Access, Download, Lookahead),
        (Benchmarks, BenchmarkTexts, Control),
        (Encoding, Tokenizer, Vocabulary),
        (Import, TokenFiles),
        (Columns, Query),
        (Collation, Order),
        (Condition, Pipeline, Recipe, Sample),
        (RangeJoin, Repeats, Scattered),
        (Documents, View),
        (Lock, Template),
        (Overlap, Phrase, Search, Spellings),
        (WordCounts, WordFinder),
    );
    const _: () = assert!(align_of::<Classes>() <= 2 * size_of::<usize>());

    #[pymodule_export]
    const BEST_FIT_RUN: u64 = tokbale_core::layout::BEST_FIT_RUN;
    #[pymodule_export]
    const DEFAULT_TEMPLATE_DATE: &str = tokbale_core::template::DEFAULT_DATE;
    #[pymodule_export]
    const HASH_BLOCK_BYTES: usize = tokbale_core::store::HASH_BLOCK_BYTES;
    #[pymodule_export]
    const SIDE_FIELDS: [&str; 6] = tokbale_core::import::SIDE_FIELDS;
    #[pymodule_export]
    const MAX_RECORD_BYTES: usize = tokbale_core::read::MAX_RECORD_BYTES;
    #[pymodule_export]
    const SKIPPED_EXAMPLES: usize = tokbale_core::pack::SKIPPED_EXAMPLES;
    #[pymodule_export]
    const PARTIAL_SUFFIX: &str = tokbale_core::store::PARTIAL_SUFFIX;
    #[pymodule_export]
    const RECEIPT_SUFFIX: &str = tokbale_core::pack::RECEIPT_SUFFIX;
    #[pymodule_export]
    const SURVEY_SUFFIX: &str = tokbale_core::pack::SURVEY_SUFFIX;
    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const version: &str = env!("CARGO_PKG_VERSION");
}
