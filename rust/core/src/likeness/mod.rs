//! What texts have in common, word for word: near copies, and passages of benchmarks.

mod benchmark_texts;
mod benchmarks;
mod characters;
mod minhash;
mod respelling;
mod runs;
mod words;

pub use benchmark_texts::{BenchmarkText, BenchmarkTexts};
pub use benchmarks::{Benchmarks, Hit, Provenance};
pub use minhash::{BANDS, Bands, MinHasher};
pub use words::{WordHashes, spelt_words};
