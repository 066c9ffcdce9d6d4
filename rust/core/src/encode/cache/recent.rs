//! One thread's table of short words: those that it has needed again of late.

use bytemuck::Zeroable;
use tk_encode::pipeline::Span;

use super::key::{CHUNK, chunk_at, hash};
use crate::Result;
use crate::base::bits::FIRST_BYTES;
use crate::base::cpu::prefetch;
use crate::base::table::Table;

/// The most words that are looked up at once.
pub const BATCH: usize = 1024;

/// A key has up to 15 bytes of a word, and their count in the low half of its last byte. An entry
/// has half the byte count of its ids in the high half.
const COUNT_SHIFT: u32 = 120;
const IDS_SHIFT: u32 = 124;

/// For each length, the bits of the word and of its count. All longer words get one key, which no
/// entry has, for it has content and a count of 0.
const SHAPES: [(u128, u128); CHUNK + 1] = {
    let (mut shapes, mut length) = ([(0, 1 << 64); CHUNK + 1], 0);
    while length < CHUNK {
        shapes[length] = (FIRST_BYTES[length], (length as u128) << COUNT_SHIFT);
        length += 1;
    }
    shapes
};

#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
struct RecentWord {
    key: u128,
    ids: [u8; CHUNK],
}

/// A word that the table lacks: its index, and how many bytes of ids the hits before it have.
#[derive(Clone, Copy, Default)]
pub struct Gap {
    pub word: u16,
    pub at: u16,
}

/// What the table knows of a batch.
pub struct Hits {
    /// With room to copy whole chunks from anywhere in it.
    pub ids: [u8; (BATCH + 4) * CHUNK],
    pub gaps: [Gap; BATCH],
}

pub struct RecentWords {
    entries: Table<RecentWord>,
    /// The key of each word of the batch, and the index of its entry.
    keys: Box<[u128; BATCH]>,
    places: Box<[u32; BATCH]>,
}

#[inline(always)]
fn key_of(text: &[u8], word: Span) -> u128 {
    let (content, count) = SHAPES[(word.end.wrapping_sub(word.start) as usize).min(CHUNK)];
    chunk_at(text, word.start as usize) & content | count >> 64 << 64
}

/// The number of entries is a power of two.
#[inline(always)]
fn place_of(key: u128, entries: &[RecentWord]) -> usize {
    hash(key) as usize & (entries.len() - 1)
}

impl RecentWords {
    pub fn new(entries: usize) -> Result<Self> {
        Ok(Self {
            entries: Table::new(entries)?,
            keys: Box::new([0; _]),
            places: Box::new([0; _]),
        })
    }

    /// Returns the bytes of ids and the number of gaps.
    pub fn look_up(&mut self, text: &[u8], words: &[Span], hits: &mut Hits) -> (usize, usize) {
        self.look_ahead(text, words);
        self.copy_hits(words.len(), hits)
    }

    #[inline(never)]
    fn look_ahead(&mut self, text: &[u8], words: &[Span]) {
        let entries = &self.entries[..];
        for ((&word, key), place) in words.iter().zip(&mut *self.keys).zip(&mut *self.places) {
            *key = key_of(text, word);
            *place = place_of(*key, entries) as u32;
            prefetch(entries.as_ptr().wrapping_add(*place as usize));
        }
    }

    /// No branch depends on whether a word is there, since none could be predicted.
    #[inline(never)]
    fn copy_hits(&self, count: usize, hits: &mut Hits) -> (usize, usize) {
        let (entries, mut written, mut gaps) = (&self.entries[..], 0, 0);
        for ((key, &place), index) in self.keys[..count].iter().zip(&*self.places).zip(0..) {
            let entry = &entries[place as usize];
            let difference = entry.key ^ key;
            let is_hit = difference as u64 | ((difference >> 64) as u64) << 4 == 0;
            // The remainders change nothing, but spare the checks of bounds.
            hits.ids[written % (BATCH * CHUNK)..][..CHUNK].copy_from_slice(&entry.ids);
            hits.gaps[gaps % BATCH] = Gap {
                word: index,
                at: written as u16,
            };
            let bytes = (entry.key >> IDS_SHIFT) as usize * 2;
            written += std::hint::select_unpredictable(is_hit, bytes, 0);
            gaps += usize::from(!is_hit);
        }
        (written, gaps)
    }

    /// Keeps the word if it and its ids, which are the first `bytes` of `ids`, are short.
    #[inline(always)]
    pub fn offer(&mut self, text: &[u8], word: Span, ids: [u8; CHUNK], bytes: usize) {
        if word.range().len() < CHUNK && bytes <= CHUNK {
            let key = key_of(text, word);
            let place = place_of(key, &self.entries);
            self.entries[place] = RecentWord {
                key: key | (bytes as u128 / 2) << IDS_SHIFT,
                ids,
            };
        }
    }
}
