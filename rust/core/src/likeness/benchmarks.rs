//! The passages of benchmarks, and the search for them in a document.
//!
//! A *passage* is any run of `ngram` words of a benchmark's text, or all of a shorter text. A table
//! of them all is too large for the processor's cache, so it is asked only near an *anchor*: a run
//! of as many words as the shortest passage can have. Every passage holds one, and a filter has
//! them all. With 13 and 8 words, a sixth of the runs of 8 will do.

use std::ops::Range;
use std::sync::OnceLock;

use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use super::runs::{RunFilter, followed_by, hash_of_run, hashes_of_runs};
use super::{BenchmarkTexts, WordHashes, spelt_words};
use crate::base::control::Control;
use crate::base::memory;
use crate::{Error, Result};

/// Fewer words in a row are too often shared by chance.
const LEAST_WORDS: usize = 8;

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

/// A text that is long enough to be checked.
struct CheckedText {
    benchmark: usize,
    /// Its index among the benchmark's texts.
    index: usize,
    /// Where it lies among the words of all.
    words: Range<usize>,
    /// Only a text that has been hit is spelt out.
    spelt: OnceLock<Vec<String>>,
}

pub struct Benchmarks {
    benchmarks: Vec<BenchmarkTexts>,
    ngram: usize,
    texts: Vec<CheckedText>,
    /// Those of `texts`, end to end.
    words: Vec<u64>,
    /// Where in `words` each distinct passage of each benchmark first starts, which is its number.
    passages: HashTable<u32>,
    /// For each number of words below `ngram`, whether some text has so many.
    is_short_length: Vec<bool>,
    anchors: RunFilter,
}

impl Benchmarks {
    pub fn new(benchmarks: Vec<BenchmarkTexts>, ngram: usize, control: &Control) -> Result<Self> {
        if ngram == 0 {
            return Err(Error::Argument("--ngram must be at least 1".into()));
        }
        let (texts, words) = checked_texts(&benchmarks, ngram.min(LEAST_WORDS), control)?;
        let mut index = Self {
            benchmarks,
            ngram,
            texts,
            words,
            passages: HashTable::new(),
            is_short_length: vec![false; ngram],
            anchors: RunFilter::of(&[]),
        };
        for text in index.texts.iter().filter(|text| text.words.len() < ngram) {
            index.is_short_length[text.words.len()] = true;
        }
        index.passages = index.table_of_passages(control)?;
        index.anchors = index.filter_of_anchors();
        Ok(index)
    }

    /// The first hit in `words` of each benchmark that has one, in the benchmarks' order. Those
    /// that fill `holdout` are passed over. Of two that start at one word, the shorter is first.
    pub fn find(&self, words: &[u64], holdout: Option<usize>) -> Vec<Hit> {
        let mut search = Search {
            index: self,
            words,
            next_start: 0,
            firsts: Vec::new(),
        };
        for (start, hash) in hashes_of_runs(words, self.least_words()).enumerate() {
            if self.anchors.may_hold(hash) {
                search.look_around(start, hash);
            }
        }
        let mut hits = Vec::from_iter(search.firsts.into_iter().map(|(_, hit)| hit));
        if let Some(holdout) = holdout {
            let own_holdouts = |hit: &Hit| &self.benchmarks[hit.benchmark as usize].holdouts;
            hits.retain(|hit| !own_holdouts(hit).contains(&holdout));
        }
        hits.sort_unstable();
        hits
    }

    /// `hit` must be one that these benchmarks have given.
    pub fn provenance(&self, hit: Hit) -> Provenance<'_> {
        let checked = self.text_at(hit.passage);
        let benchmark = &self.benchmarks[checked.benchmark];
        let text = &benchmark.texts[checked.index];
        let spelt = checked.spelt.get_or_init(|| spelt_words(&text.text));
        let start = hit.passage as usize - checked.words.start;
        Provenance {
            source: &benchmark.sources[text.source],
            line: text.line,
            passage: spelt[start..][..self.passage_length(checked)].join(" "),
        }
    }

    /// How many words a text needs to be checked, and an anchor has.
    pub fn least_words(&self) -> usize {
        self.ngram.min(LEAST_WORDS)
    }

    /// How many texts of each benchmark have that many.
    pub fn checked_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.benchmarks.len()];
        for text in &self.texts {
            counts[text.benchmark] += 1;
        }
        counts
    }

    /// All that it takes to make the same index in another process.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let json = serde_json::to_vec(&(&self.benchmarks, self.ngram)).map_err(Error::internal)?;
        zstd::bulk::compress(&json, 1).map_err(Error::internal)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let json = zstd::decode_all(bytes).map_err(Error::internal)?;
        let (benchmarks, ngram) = serde_json::from_slice(&json).map_err(Error::internal)?;
        Self::new(benchmarks, ngram, &Control::default())
    }

    fn passage_length(&self, text: &CheckedText) -> usize {
        text.words.len().min(self.ngram)
    }

    fn text_at(&self, word: u32) -> &CheckedText {
        let texts = &self.texts;
        &texts[texts.partition_point(|text| text.words.end <= word as usize)]
    }

    /// The benchmark of `passage`, if that is the very words of `run`. So no hit rests on a run's
    /// hash alone.
    fn benchmark_with(&self, passage: u32, run: &[u64]) -> Option<usize> {
        if !self.words[passage as usize..].starts_with(run) {
            return None;
        }
        let text = self.text_at(passage);
        (self.passage_length(text) == run.len()).then_some(text.benchmark)
    }

    fn table_of_passages(&self, control: &Control) -> Result<HashTable<u32>> {
        let hash_of = |&passage: &u32| {
            let length = self.passage_length(self.text_at(passage));
            hash_of_run(&self.words[passage as usize..][..length])
        };
        let count_in = |text: &CheckedText| text.words.len() + 1 - self.passage_length(text);
        let mut table = HashTable::new();
        let room = table.try_reserve(self.texts.iter().map(count_in).sum(), hash_of);
        room.map_err(|_| Error::OutOfMemory)?;
        for text in &self.texts {
            control.check()?;
            let length = self.passage_length(text);
            let hashes = hashes_of_runs(&self.words[text.words.clone()], length);
            for (start, hash) in text.words.clone().zip(hashes) {
                let run = &self.words[start..start + length];
                let is_same =
                    |&known: &u32| self.benchmark_with(known, run) == Some(text.benchmark);
                table.entry(hash, is_same, hash_of).or_insert(start as u32);
            }
        }
        Ok(table)
    }

    /// How many words a passage can have before its anchor.
    fn reach(&self) -> usize {
        self.ngram - self.least_words()
    }

    fn filter_of_anchors(&self) -> RunFilter {
        let anchors_in = |text: &CheckedText| {
            let runs = self.words[text.words.clone()].windows(self.least_words());
            runs.step_by(self.reach() + 1).map(hash_of_run)
        };
        RunFilter::of(&Vec::from_iter(self.texts.iter().flat_map(anchors_in)))
    }
}

/// The texts with at least so many words, and their words end to end.
fn checked_texts(
    benchmarks: &[BenchmarkTexts],
    least_words: usize,
    control: &Control,
) -> Result<(Vec<CheckedText>, Vec<u64>)> {
    let (mut texts, mut words, mut own) = (Vec::new(), Vec::new(), WordHashes::default());
    for (benchmark, all) in benchmarks.iter().enumerate() {
        for (index, text) in all.texts.iter().enumerate() {
            control.check()?;
            own.clear();
            own.extend(&text.text);
            if own.hashes().len() < least_words {
                continue;
            }
            let start = words.len();
            memory::reserve(&mut words, own.hashes().len());
            words.extend_from_slice(own.hashes());
            memory::reserve(&mut texts, 1);
            texts.push(CheckedText {
                benchmark,
                index,
                words: start..words.len(),
                spelt: OnceLock::new(),
            });
        }
    }
    if u32::try_from(words.len()).is_err() {
        return Err(Error::Argument(
            "the benchmarks have over 4 billion words, which is more than can be checked".into(),
        ));
    }
    Ok((texts, words))
}

/// The search in one document.
struct Search<'a> {
    index: &'a Benchmarks,
    words: &'a [u64],
    /// No n-gram that starts before this word is left to look up.
    next_start: usize,
    /// Each benchmark's first hit so far, with the words that it covers.
    firsts: Vec<(Range<usize>, Hit)>,
}

impl Search<'_> {
    /// Looks up the n-grams that hold the anchor at `anchor`, and the short texts that start there.
    #[cold]
    fn look_around(&mut self, anchor: usize, hash_of_anchor: u64) {
        let (index, words) = (self.index, self.words);
        let first = anchor.saturating_sub(index.reach()).max(self.next_start);
        for (start, hash) in (first..=anchor).zip(hashes_of_runs(&words[first..], index.ngram)) {
            self.look_up(start..start + index.ngram, hash);
        }
        self.next_start = anchor + 1;

        let mut hash = hash_of_anchor;
        for length in index.least_words()..index.ngram {
            if index.is_short_length[length] {
                self.look_up(anchor..anchor + length, hash);
            }
            let Some(&next) = words.get(anchor + length) else {
                break;
            };
            hash = followed_by(hash, next);
        }
    }

    fn look_up(&mut self, run: Range<usize>, hash: u64) {
        for &passage in self.index.passages.iter_hash(hash) {
            let Some(benchmark) = self.index.benchmark_with(passage, &self.words[run.clone()])
            else {
                continue;
            };
            let benchmark = benchmark as u32;
            let found = (run.clone(), Hit { benchmark, passage });
            let mut firsts = self.firsts.iter_mut();
            match firsts.find(|(_, hit)| hit.benchmark == benchmark) {
                None => self.firsts.push(found),
                Some(known) if (run.start, run.end) < (known.0.start, known.0.end) => {
                    *known = found
                }
                Some(_) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::likeness::BenchmarkText;

    /// The line and the words of the first passage of `texts` in `document`.
    fn naive_first(texts: &[Vec<&str>], document: &[&str], ngram: usize) -> Option<(u64, String)> {
        let runs = (0..document.len()).flat_map(|start| {
            (ngram.min(8)..=ngram).filter_map(move |length| document.get(start..start + length))
        });
        let line_with = |run: &[&str]| {
            let has_it = |text: &Vec<&str>| {
                text == run || run.len() == ngram && text.windows(ngram).any(|own| own == run)
            };
            Some((texts.iter().position(has_it)? as u64 + 1, run.join(" ")))
        };
        runs.into_iter().find_map(line_with)
    }

    #[test]
    fn finds_the_first_hits_that_a_naive_search_does() {
        let mut random = fastrand::Rng::with_seed(5);
        // With only two words, passages overlap, repeat and nearly match all the time.
        let mut text = |most| {
            let length = random.usize(..most);
            Vec::from_iter((0..length).map(|_| ["yes", "no"][random.usize(..2)]))
        };
        for ngram in [1, 5, 8, 9, 13, 20] {
            let all = Vec::from_iter((0..3).map(|_| Vec::from_iter((0..12).map(|_| text(40)))));
            let benchmark_of = |(number, texts): (usize, &Vec<Vec<&str>>)| BenchmarkTexts {
                sources: vec![String::new()],
                texts: Vec::from_iter((1..).zip(texts).map(|(line, words)| BenchmarkText {
                    source: 0,
                    line,
                    text: words.join(" "),
                })),
                holdouts: vec![number],
            };
            let benchmarks = all.iter().enumerate().map(benchmark_of).collect();
            let built = Benchmarks::new(benchmarks, ngram, &Control::default()).unwrap();
            let index = Benchmarks::from_bytes(&built.to_bytes().unwrap()).unwrap();
            let mut hits = 0;
            for number in 0..600 {
                let own = &all[number % 3][number % 11];
                let planted = own.iter().skip(number % 7).take(ngram + 1 - number % 5 / 2);
                let document = [text(20), planted.copied().collect(), text(20)].concat();
                let holdout = [None, Some(1)][number % 2];
                let mut words = WordHashes::default();
                words.extend(&document.join(" "));
                let found = index.find(words.hashes(), holdout).into_iter().map(|hit| {
                    let Provenance { line, passage, .. } = index.provenance(hit);
                    (hit.benchmark as usize, (line, passage))
                });
                let checked = (0..3).filter(|&benchmark| Some(benchmark) != holdout);
                let first_in = |it: usize| Some((it, naive_first(&all[it], &document, ngram)?));
                let expected = Vec::from_iter(checked.filter_map(first_in));
                assert_eq!(Vec::from_iter(found), expected, "{ngram}: {document:?}");
                hits += expected.len();
            }
            assert!(hits > 100, "{ngram}: {hits}");
        }
    }
}
