//! What texts have in common, word for word: near copies, and passages of benchmarks.

mod benchmarks;
mod characters;
mod minhash;
mod plain;
mod words;

pub use benchmarks::{Benchmarks, Hit, Provenance};
pub use minhash::{BANDS, Bands, MinHasher};
pub use words::{WordHashes, spelt_words};
