//! Words and how often each occurs, with no allocation for a single word.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::base::bits::FIRST_BYTES;
use crate::base::memory;

/// A word of up to 15 bytes: those, zeros, and last their number.
#[derive(Clone, Copy, PartialEq)]
pub struct ShortWord([u8; 16]);

impl ShortWord {
    pub const EMPTY: Self = Self([0; 16]);

    /// The first `length` bytes of `text`, if they are few enough.
    #[inline(always)]
    pub fn new(text: &[u8], length: usize) -> Option<Self> {
        let mask = FIRST_BYTES[..16].get(length)?;
        let bytes = text.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 16];
            padded[..text.len()].copy_from_slice(text);
            padded
        });
        let word = u128::from_le_bytes(bytes) & mask | (length as u128) << 120;
        Some(Self(word.to_le_bytes()))
    }

    #[inline(always)]
    pub fn hash(self, hasher: &RandomState) -> u64 {
        hasher.hash_one(u128::from_le_bytes(self.0))
    }

    fn bytes(&self) -> &[u8] {
        &self.0[..usize::from(self.0[15])]
    }
}

struct LongWord {
    hash: u64,
    /// Where it is among the table's `long_bytes`.
    place: Range<usize>,
    count: u64,
}

/// All tables that exchange words must be given the same hasher.
#[derive(Default)]
pub struct WordTable {
    short: HashTable<(ShortWord, u64)>,
    long: HashTable<LongWord>,
    long_bytes: Vec<u8>,
}

impl WordTable {
    /// Whether the word is new here.
    #[inline(always)]
    pub fn add_short(
        &mut self,
        word: ShortWord,
        hash: u64,
        count: u64,
        hasher: &RandomState,
    ) -> bool {
        if let Some((_, total)) = self.short.find_mut(hash, |(known, _)| *known == word) {
            *total += count;
            return false;
        }
        insert(&mut self.short, hash, (word, count), |(known, _)| {
            known.hash(hasher)
        });
        true
    }

    /// Whether the word is new here.
    pub fn add_long(&mut self, word: &[u8], hash: u64, count: u64) -> bool {
        let is_word = |known: &LongWord| self.long_bytes[known.place.clone()] == *word;
        if let Some(known) = self.long.find_mut(hash, is_word) {
            known.count += count;
            return false;
        }
        let place = self.long_bytes.len()..self.long_bytes.len() + word.len();
        memory::reserve(&mut self.long_bytes, word.len());
        self.long_bytes.extend_from_slice(word);
        let entry = LongWord { hash, place, count };
        insert(&mut self.long, hash, entry, |known| known.hash);
        true
    }

    /// Leaves `other` empty.
    pub fn absorb(&mut self, other: &mut Self, hasher: &RandomState) {
        for (word, count) in other.short.drain() {
            self.add_short(word, word.hash(hasher), count, hasher);
        }
        for word in other.long.drain() {
            self.add_long(&other.long_bytes[word.place], word.hash, word.count);
        }
        other.long_bytes.clear();
    }

    /// The number of distinct words.
    pub fn len(&self) -> usize {
        self.short.len() + self.long.len()
    }

    pub fn long_bytes(&self) -> usize {
        self.long_bytes.len()
    }

    /// Each word with its count, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let short = self
            .short
            .iter()
            .map(|(word, count)| (word.bytes(), *count));
        let long = self
            .long
            .iter()
            .map(|word| (&self.long_bytes[word.place.clone()], word.count));
        short.chain(long)
    }
}

#[inline(never)]
fn insert<T>(table: &mut HashTable<T>, hash: u64, entry: T, hash_of: impl Fn(&T) -> u64) {
    memory::or_run_out(table.try_reserve(1, &hash_of));
    table.insert_unique(hash, entry, hash_of);
}
