//! Remembers the stored ids of words. Keys are compared whole, so a hit is never wrong.

use std::hash::BuildHasher;
use std::io;

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;
use tk_encode::pipeline::Span;

use super::Unencodable;
use crate::buffer::Buffer;
use crate::cpu::prefetch;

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

/// Up to 15 bytes of a word, and their count in the low half of the last byte.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Key(u64, u64);

/// No entry has this key: it has content and no length.
const LONG_WORD: Key = Key(1, 0);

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
    #[inline(always)]
    fn new(text: &[u8], span: Span) -> Self {
        const MASKS: [u128; INLINE] = {
            let (mut masks, mut length) = ([0; INLINE], 0);
            while length < INLINE {
                masks[length] = (1 << (8 * length)) - 1;
                length += 1;
            }
            masks
        };
        let (rest, length) = (
            &text[span.start as usize..],
            (span.end - span.start) as usize,
        );
        if length >= INLINE {
            return LONG_WORD;
        }
        let bytes = match rest.first_chunk() {
            Some(bytes) => u128::from_le_bytes(*bytes),
            None => near_the_end(text, rest.len()),
        } & MASKS[length];
        Self(bytes as u64, (bytes >> 64) as u64 | (length as u64) << 56)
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

/// Zeroed memory on huge pages where the system has them: lookups land all over it.
fn table(bytes: usize) -> io::Result<MmapMut> {
    let memory = MmapMut::map_anon(bytes)?;
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    Ok(memory)
}

pub struct WordCache {
    buckets: MmapMut,
    long: LongWords,
}

impl WordCache {
    pub fn new(size: CacheSize) -> io::Result<Self> {
        Ok(Self {
            buckets: table(size_of::<Bucket>() << size.0)?,
            long: LongWords::new(size)?,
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
        let buckets: &mut [Bucket] = bytemuck::cast_slice_mut(&mut self.buckets);
        let mask = buckets.len() - 1;
        let mut probes = [(Key(0, 0), 0); BATCH];
        for words in words.chunks(BATCH) {
            let probes = &mut probes[..words.len()];
            for (probe, &word) in probes.iter_mut().zip(words) {
                let key = Key::new(text.as_bytes(), word);
                let bucket = key.hash() & mask;
                prefetch(&buckets[bucket]);
                *probe = (key, bucket);
            }
            let mut next = 0;
            while next < words.len() {
                let (room, mut written) = (out.spare((words.len() - next) * INLINE), 0);
                for &(key, bucket) in &probes[next..] {
                    let bucket = &mut buckets[bucket];
                    if !bucket[0].has(key) {
                        if !bucket[1].has(key) {
                            break;
                        }
                        bucket.swap(0, 1);
                    }
                    room[written..written + INLINE].copy_from_slice(&bucket[0].ids);
                    written += bucket[0].bytes();
                    next += 1;
                }
                out.len += written;
                if let Some(&(key, bucket)) = probes.get(next) {
                    let word = &text[words[next].range()];
                    self.long
                        .encode(word, key, &mut buckets[bucket], out, &mut miss)?;
                    next += 1;
                }
            }
        }
        Ok(())
    }
}

/// The words whose bytes or ids do not fit an entry. All are forgotten when the store is full.
struct LongWords {
    /// For each hash, its top bits and where its word is in `store`.
    slots: MmapMut,
    /// For each word: its length and its ids' length (`u16` each), its bytes, its ids.
    store: MmapMut,
    used: usize,
}

const LONGEST_WORD: usize = 128;

impl LongWords {
    fn new(size: CacheSize) -> io::Result<Self> {
        Ok(Self {
            slots: table(size_of::<[u32; 2]>() << size.0)?,
            store: table(64 << size.0)?,
            used: 0,
        })
    }

    /// Encodes a word that `bucket` lacks, and remembers it there if it fits.
    #[inline(never)]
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
        let slots: &mut [[u32; 2]] = bytemuck::cast_slice_mut(&mut self.slots);
        let hash = foldhash::quality::FixedState::default().hash_one(word);
        let (slot, tag) = (hash as usize & (slots.len() - 1), (hash >> 32) as u32 | 1);
        if slots[slot][0] == tag
            && let Some((lengths, held)) =
                self.store[slots[slot][1] as usize..].split_first_chunk::<4>()
            && let [word_bytes, id_bytes] = bytemuck::cast::<_, [u16; 2]>(*lengths).map(usize::from)
            && held[..word_bytes] == *word.as_bytes()
        {
            out.push(&held[word_bytes..][..id_bytes]);
            return Ok(());
        }

        let start = out.len;
        miss(word, out)?;
        let ids = &out.filled()[start..];
        let size = 4 + word.len() + ids.len();
        if word.len() < INLINE && ids.len() <= INLINE {
            bucket[1] = bucket[0];
            bucket[0].key = Key(key.0, key.1 | (ids.len() as u64 / 2) << 60);
            bucket[0].ids[..ids.len()].copy_from_slice(ids);
        } else if size <= self.store.len().min(u16::MAX.into()) {
            if self.used + size > self.store.len() {
                slots.fill([0; 2]);
                self.used = 0;
            }
            slots[slot] = [tag, self.used as u32];
            let lengths = [word.len() as u16, ids.len() as u16];
            for part in [bytemuck::cast_slice(&lengths), word.as_bytes(), ids] {
                self.store[self.used..][..part.len()].copy_from_slice(part);
                self.used += part.len();
            }
        }
        Ok(())
    }
}
