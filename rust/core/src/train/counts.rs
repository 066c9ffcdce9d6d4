//! Counts words on many threads. Each distinct word is kept once, in a table that they share. A
//! thread counts in small tables of its own first, so common words seldom take a lock.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use foldhash::fast::RandomState;

use super::recent::{BATCH, RecentCounts};
use super::word_table::{ShortWord, WordTable};
use crate::base::locking::{into_inner, lock};

/// Both kinds of table are divided by hash. Threads then rarely want the same lock, and no table
/// is so large that growing it delays Ctrl-C.
const SECTIONS: usize = 256;
/// So many words are counted between two looks at the control.
pub(super) const WORDS_AT_ONCE: usize = 1 << 16;
/// A thread hands a section of its own over at either size, and so holds a few megabytes.
const OWN_WORDS: usize = 224;
const OWN_LONG_BYTES: usize = 2048;

/// How often each distinct word occurs.
pub struct WordCounts {
    hasher: RandomState,
    sections: Vec<Mutex<WordTable>>,
    words: AtomicU64,
    text_bytes: AtomicU64,
}

impl Default for WordCounts {
    fn default() -> Self {
        Self {
            hasher: RandomState::default(),
            sections: (0..SECTIONS).map(|_| Mutex::default()).collect(),
            words: AtomicU64::new(0),
            text_bytes: AtomicU64::new(0),
        }
    }
}

type OwnSections = [WordTable; SECTIONS];

/// What one thread has counted and not yet handed over. It serves one `WordCounts` only.
pub(super) struct OwnCounts {
    recent: RecentCounts,
    sections: Box<OwnSections>,
    words: u64,
    text_bytes: u64,
}

impl Default for OwnCounts {
    fn default() -> Self {
        Self {
            recent: RecentCounts::default(),
            sections: Box::new(std::array::from_fn(|_| WordTable::default())),
            words: 0,
            text_bytes: 0,
        }
    }
}

/// A table places a word by the lowest bits of its hash and the highest seven.
#[inline(always)]
fn section_of(hash: u64) -> usize {
    (hash >> 48) as usize % SECTIONS
}

impl WordCounts {
    fn section(&self, number: usize) -> MutexGuard<'_, WordTable> {
        lock(&self.sections[number])
    }

    /// Counts `words`. Some stay in `own` until that is given to `finish`.
    pub(super) fn add(
        &self,
        own: &mut OwnCounts,
        text: &[u8],
        words: impl ExactSizeIterator<Item = Range<usize>>,
    ) {
        own.words += words.len() as u64;
        let (mut batch, mut filled, mut text_bytes) = ([ShortWord::EMPTY; BATCH], 0, 0);
        for word in words {
            text_bytes += word.len() as u64;
            let Some(short) = ShortWord::new(&text[word.start..], word.len()) else {
                self.add_long(&mut own.sections, &text[word]);
                continue;
            };
            batch[filled] = short;
            filled += 1;
            if filled == BATCH {
                self.add_short(&mut own.sections, own.recent.add(&batch));
                filled = 0;
            }
        }
        self.add_short(&mut own.sections, own.recent.add(&batch[..filled]));
        own.text_bytes += text_bytes;
    }

    #[inline(never)]
    fn add_short(&self, own: &mut OwnSections, words: &[(ShortWord, u64)]) {
        for &(word, count) in words {
            let hash = word.hash(&self.hasher);
            if own[section_of(hash)].add_short(word, hash, count, &self.hasher) {
                self.take_if_full(own, section_of(hash));
            }
        }
    }

    #[inline(never)]
    fn add_long(&self, own: &mut OwnSections, word: &[u8]) {
        let hash = self.hasher.hash_one(word);
        if word.len() >= OWN_LONG_BYTES {
            self.section(section_of(hash)).add_long(word, hash, 1);
        } else if own[section_of(hash)].add_long(word, hash, 1) {
            self.take_if_full(own, section_of(hash));
        }
    }

    fn take_if_full(&self, own: &mut OwnSections, number: usize) {
        let table = &mut own[number];
        if table.len() >= OWN_WORDS || table.long_bytes() >= OWN_LONG_BYTES {
            self.section(number).absorb(table, &self.hasher);
        }
    }

    pub(super) fn finish(&self, mut own: OwnCounts) {
        self.add_short(&mut own.sections, &own.recent.into_counted());
        for (number, table) in own.sections.iter_mut().enumerate() {
            self.section(number).absorb(table, &self.hasher);
        }
        self.words.fetch_add(own.words, Relaxed);
        self.text_bytes.fetch_add(own.text_bytes, Relaxed);
    }

    /// Repeats are included, here and in `text_bytes`.
    pub fn words(&self) -> u64 {
        self.words.load(Relaxed)
    }

    pub fn text_bytes(&self) -> u64 {
        self.text_bytes.load(Relaxed)
    }

    /// No word is in two of the tables.
    pub(super) fn into_tables(self) -> Vec<WordTable> {
        self.sections.into_iter().map(into_inner).collect()
    }
}

#[cfg(test)]
impl WordCounts {
    /// With counts that would take too long to reach.
    pub(super) fn of(words: &[(Vec<u8>, u64)]) -> Self {
        let counts = Self::default();
        for (word, count) in words {
            let hash = counts.hasher.hash_one(word);
            counts
                .section(section_of(hash))
                .add_long(word, hash, *count);
        }
        counts
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn threads_count_like_one_map() {
        let mut random = fastrand::Rng::with_seed(2);
        // With zeros in them, only their lengths tell some words apart.
        let text: Vec<u8> = (0..50_000).map(|_| random.u8(..3)).collect();
        let words: Vec<_> = (0..400_000)
            .map(|number| {
                let start = random.usize(..text.len());
                let longest = if number % 500 == 0 { 3000 } else { 24 };
                start..text.len().min(start + random.usize(1..longest))
            })
            .collect();
        let mut expected = HashMap::new();
        for word in &words {
            *expected.entry(&text[word.clone()]).or_default() += 1;
        }

        let counts = WordCounts::default();
        std::thread::scope(|scope| {
            for share in words.chunks(150_000) {
                scope.spawn(|| {
                    let mut own = OwnCounts::default();
                    counts.add(&mut own, &text, share.iter().cloned());
                    counts.finish(own);
                });
            }
        });
        let bytes = words.iter().map(|word| word.len() as u64).sum();
        assert_eq!((counts.words(), counts.text_bytes()), (400_000, bytes));
        let tables = counts.into_tables();
        let distinct: usize = tables.iter().map(WordTable::len).sum();
        assert_eq!(distinct, expected.len());
        assert!(HashMap::from_iter(tables.iter().flat_map(WordTable::iter)) == expected);
    }
}
