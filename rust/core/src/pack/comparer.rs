//! Compares a record by its words: finds the benchmarks' passages in it, and its MinHash bands.

use super::Pipeline;
use crate::likeness::{Bands, Benchmarks, Hit, MinHasher, WordHashes};

#[derive(Default)]
pub struct Likeness {
    pub hits: Vec<Hit>,
    pub bands: Option<Bands>,
}

/// One thread's means of finding a record's `Likeness`.
pub struct Comparer<'a> {
    benchmarks: Option<&'a Benchmarks>,
    hasher: Option<MinHasher>,
    words: WordHashes,
    /// The holdout that the current block is read for, if any.
    pub holdout: Option<usize>,
}

impl<'a> Comparer<'a> {
    /// None where the pack has no use for words.
    pub fn new(pipeline: Pipeline<'a>) -> Option<Self> {
        let (settings, benchmarks) = (pipeline.job.recipe.settings(), pipeline.benchmarks);
        let hasher = (settings.near_dedup).then(|| MinHasher::new(settings.similarity));
        (benchmarks.is_some() || hasher.is_some()).then(|| Self {
            benchmarks,
            hasher,
            words: WordHashes::default(),
            holdout: None,
        })
    }

    /// `instructions` have no part in the bands: many different conversations share long ones.
    pub fn compare(&mut self, instructions: &str, text: &str) -> Likeness {
        self.words.clear();
        self.words.extend(instructions);
        let text_start = self.words.hashes().len();
        self.words.extend(text);
        let (words, mut likeness) = (self.words.hashes(), Likeness::default());
        if let Some(benchmarks) = self.benchmarks {
            likeness.hits = benchmarks.find(words, self.holdout);
        }
        if let Some(hasher) = self.hasher.as_mut().filter(|_| likeness.hits.is_empty()) {
            likeness.bands = hasher.bands(&words[text_start..]);
        }
        likeness
    }
}
