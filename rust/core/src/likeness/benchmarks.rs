//! The passages of benchmarks, and the search for them in a document.

use serde::{Deserialize, Serialize};

/// A passage that a document shares with a benchmark. Both numbers depend only on the benchmarks.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Hit {
    pub benchmark: u32,
    pub passage: u32,
}

/// Where a passage was first met.
pub struct Provenance<'a> {
    pub source: &'a str,
    /// Its record's line or row, from 1.
    pub line: u64,
    /// As its words are compared.
    pub passage: String,
}

#[derive(Default)]
pub struct Benchmarks;

impl Benchmarks {
    /// The first hit in `words` of each benchmark that has one, in the benchmarks' order. Those
    /// that fill `holdout` are passed over.
    pub fn find(&self, _words: &[u64], _holdout: Option<usize>) -> Vec<Hit> {
        Vec::new()
    }

    pub fn provenance(&self, _hit: Hit) -> Provenance<'_> {
        Provenance {
            source: "",
            line: 0,
            passage: String::new(),
        }
    }
}
