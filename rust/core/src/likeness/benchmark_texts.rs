//! The texts of one benchmark, as they were read.

use serde::{Deserialize, Serialize};

/// BLAKE3 is several times as fast on long pieces.
const HASHED_AT_ONCE: usize = 1 << 18;

#[derive(Clone, Deserialize, Serialize)]
pub struct BenchmarkText {
    /// Its index among the benchmark's sources.
    pub source: usize,
    /// Its record's line, row or item, from 1.
    pub line: u64,
    pub text: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct BenchmarkTexts {
    pub sources: Vec<String>,
    /// In the order of the sources. None is blank.
    pub texts: Vec<BenchmarkText>,
    /// The holdouts that it fills, whose documents are not checked against it.
    pub holdouts: Vec<usize>,
}

impl BenchmarkTexts {
    /// The same whatever the names, places and formats of its sources.
    pub fn digest(&self) -> String {
        digest_of(&self.texts)
    }

    /// That of a benchmark which had only this source.
    pub fn digest_of_source(&self, source: usize) -> String {
        let start = self.texts.partition_point(|text| text.source < source);
        let end = self.texts.partition_point(|text| text.source <= source);
        digest_of(&self.texts[start..end])
    }
}

fn digest_of(texts: &[BenchmarkText]) -> String {
    let (mut hasher, mut pending) = (blake3::Hasher::new(), Vec::new());
    for BenchmarkText { text, .. } in texts {
        pending.extend((text.len() as u64).to_le_bytes());
        if pending.len() + text.len() < HASHED_AT_ONCE {
            pending.extend(text.as_bytes());
        } else {
            hasher.update(&pending).update(text.as_bytes());
            pending.clear();
        }
    }
    hasher.update(&pending).finalize().to_string()
}
