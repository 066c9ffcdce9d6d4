//! Remembers the stored ids of words. Keys are compared whole, so a hit is never wrong.

use std::hash::BuildHasher;
use std::io;

use bytemuck::{Pod, Zeroable};
use tk_encode::pipeline::Span;

use super::Unencodable;
use super::table::Table;
use crate::base::buffer::Buffer;
use crate::base::cpu::prefetch;

/// The base-2 logarithm of the number of buckets. The cache takes up to 136 bytes for each.
#[derive(Clone, Copy)]
pub struct CacheSize(pub u32);

impl CacheSize {
    pub const CORPUS: Self = Self(18);
    pub const SMALL: Self = Self(14);
}

/// Words whose buckets are fetched from memory together, before any is looked at.
const BATCH: usize = 128;
const INLINE: usize = 16;
const LONGEST_WORD: usize = 128;

/// Up to 15 bytes of a word, and their count in the low half of the last byte. No word has content
/// and a count of 0, which leaves such keys for the two uses below.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Key(u64, u64);

/// Stands for any longer word. No entry has it.
const LONG_WORD: Key = Key(2, 0);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    /// With half the byte count of `ids` in its top four bits.
    key: Key,
    ids: [u8; INLINE],
}

/// One cache line. The entry used last comes first.
type Bucket = [Entry; 2];

impl Key {
    /// `rest` is the text from the word on.
    #[inline(always)]
    fn new(text: &[u8], rest: &[u8], length: usize) -> Self {
        /// For each length, the bits of the content and the count.
        const SHAPES: [(u128, u64); INLINE] = {
            let (mut shapes, mut length) = ([(0, 0); INLINE], 0);
            while length < INLINE {
                shapes[length] = ((1 << (8 * length)) - 1, (length as u64) << 56);
                length += 1;
            }
            shapes
        };
        let bytes = match rest.first_chunk() {
            Some(bytes) => u128::from_le_bytes(*bytes),
            None => near_the_end(text, rest.len()),
        } & SHAPES[length].0;
        Self(bytes as u64, (bytes >> 64) as u64 | SHAPES[length].1)
    }

    /// An entry with this key hints that the word is among the long ones, for its many ids.
    fn forwarded(self) -> Self {
        Self(self.0 | 1, self.1 << 8 >> 8)
    }

    #[inline(always)]
    fn hash(self) -> usize {
        let product =
            u128::from(self.0 ^ 0x243f_6a88_85a3_08d3) * u128::from(self.1 ^ 0x9e37_79b9_7f4a_7c15);
        ((product >> 64) as u64 ^ product as u64) as usize
    }
}

/// The last `count` bytes of `text`, fewer than sixteen.
fn near_the_end(text: &[u8], count: usize) -> u128 {
    match text.last_chunk() {
        Some(last) => u128::from_le_bytes(*last) >> (8 * (INLINE - count.max(1))),
        None => text[text.len() - count..]
            .iter()
            .rfold(0, |bytes, &byte| bytes << 8 | u128::from(byte)),
    }
}

impl Entry {
    #[inline(always)]
    fn has(&self, key: Key) -> bool {
        (self.key.0 ^ key.0) | (self.key.1 ^ key.1) << 4 == 0
    }

    #[inline(always)]
    fn bytes(&self) -> usize {
        (self.key.1 >> 60) as usize * 2
    }
}

pub struct WordCache {
    buckets: Table<Bucket>,
    long: LongWords,
    /// The key and bucket of each word of the batch.
    probes: [(Key, usize); BATCH],
}

impl WordCache {
    pub fn new(size: CacheSize) -> io::Result<Self> {
        let long = LongWords {
            slots: Table::new(1 << size.0)?,
            store: Table::new(64 << size.0)?,
            used: 0,
        };
        Ok(Self {
            buckets: Table::new(1 << size.0)?,
            long,
            probes: [(LONG_WORD, 0); BATCH],
        })
    }

    /// Appends the ids of each word of `text`, asking `miss` to append those not yet known.
    pub fn encode(
        &mut self,
        text: &str,
        words: &[Span],
        out: &mut Buffer,
        mut miss: impl FnMut(&str, &mut Buffer) -> Result<(), Unencodable>,
    ) -> Result<(), Unencodable> {
        let buckets = &mut *self.buckets;
        for words in words.chunks(BATCH) {
            let probes = &mut self.probes[..words.len()];
            look_ahead(text.as_bytes(), words, buckets, &self.long, probes);
            let mut next = copy_hits(probes, buckets, out);
            while let Some(&(key, bucket)) = probes.get(next) {
                let word = &text[words[next].range()];
                self.long
                    .encode(word, key, &mut buckets[bucket], out, &mut miss)?;
                next += 1 + copy_hits(&probes[next + 1..], buckets, out);
            }
        }
        Ok(())
    }
}

#[inline(never)]
fn look_ahead(
    text: &[u8],
    words: &[Span],
    buckets: &[Bucket],
    long: &LongWords,
    probes: &mut [(Key, usize)],
) {
    for (probe, word) in probes.iter_mut().zip(words) {
        let (rest, length) = (
            &text[word.start as usize..],
            (word.end - word.start) as usize,
        );
        *probe = if length < INLINE {
            let key = Key::new(text, rest, length);
            let bucket = key.hash() & (buckets.len() - 1);
            prefetch(&buckets[bucket]);
            (key, bucket)
        } else {
            prefetch(&long.slots[long.place(&rest[..length.min(LONGEST_WORD)]).0]);
            (LONG_WORD, 0)
        };
    }
}

/// Appends the ids of the words up to the first that is not in its bucket, and counts them.
#[inline(never)]
fn copy_hits(probes: &[(Key, usize)], buckets: &mut [Bucket], out: &mut Buffer) -> usize {
    let (room, mut written, mut hits) = (out.spare(probes.len() * INLINE), 0, 0);
    for &(key, bucket) in probes {
        let bucket = &mut buckets[bucket];
        if !bucket[0].has(key) {
            if !bucket[1].has(key) {
                break;
            }
            bucket.swap(0, 1);
        }
        room[written..written + INLINE].copy_from_slice(&bucket[0].ids);
        written += bucket[0].bytes();
        hits += 1;
    }
    out.len += written;
    hits
}

/// The words whose bytes or ids do not fit an entry. All are forgotten when the store is full.
struct LongWords {
    /// For each hash, its top bits and where its word is in `store`.
    slots: Table<[u32; 2]>,
    /// For each word: its length and its ids' length (`u16` each), its bytes, its ids.
    store: Table<u8>,
    used: usize,
}

impl LongWords {
    /// The word's slot and tag.
    #[inline(never)]
    fn place(&self, word: &[u8]) -> (usize, u32) {
        let hash = foldhash::quality::FixedState::default().hash_one(word);
        (
            hash as usize & (self.slots.len() - 1),
            (hash >> 32) as u32 | 1,
        )
    }

    fn get(&self, word: &[u8]) -> Option<&[u8]> {
        let (slot, tag) = self.place(word);
        let [_, start] = Some(self.slots[slot]).filter(|found| found[0] == tag)?;
        let (lengths, held) = self.store[start as usize..].split_first_chunk::<4>()?;
        let [word_bytes, id_bytes] = bytemuck::cast::<_, [u16; 2]>(*lengths).map(usize::from);
        (held[..word_bytes] == *word).then(|| &held[word_bytes..][..id_bytes])
    }

    fn insert(&mut self, word: &[u8], ids: &[u8]) {
        let size = 4 + word.len() + ids.len();
        if size > self.store.len().min(u16::MAX.into()) {
            return;
        }
        if self.used + size > self.store.len() {
            self.slots.fill([0; 2]);
            self.used = 0;
        }
        let (slot, tag) = self.place(word);
        self.slots[slot] = [tag, self.used as u32];
        for part in [
            bytemuck::cast_slice(&[word.len() as u16, ids.len() as u16]),
            word,
            ids,
        ] {
            self.store[self.used..][..part.len()].copy_from_slice(part);
            self.used += part.len();
        }
    }

    /// Encodes a word that `bucket` lacks, and remembers it there if it fits.
    fn encode(
        &mut self,
        word: &str,
        key: Key,
        bucket: &mut Bucket,
        out: &mut Buffer,
        miss: &mut impl FnMut(&str, &mut Buffer) -> Result<(), Unencodable>,
    ) -> Result<(), Unencodable> {
        if word.len() > LONGEST_WORD {
            return miss(word, out);
        }
        let is_short = word.len() < INLINE;
        if (!is_short || bucket.iter().any(|entry| entry.has(key.forwarded())))
            && let Some(ids) = self.get(word.as_bytes())
        {
            out.push(ids);
            return Ok(());
        }
        let start = out.len;
        miss(word, out)?;
        let ids = &out.filled()[start..];
        if is_short {
            bucket[1] = bucket[0];
            bucket[0].key = key.forwarded();
            if let Some(room) = bucket[0].ids.get_mut(..ids.len()) {
                room.copy_from_slice(ids);
                bucket[0].key = Key(key.0, key.1 | (ids.len() as u64 / 2) << 60);
                return Ok(());
            }
        }
        self.insert(word.as_bytes(), ids);
        Ok(())
    }
}
