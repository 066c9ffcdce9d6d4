//! The table of words that all threads of a pack fill and read, without waiting for each other.
//!
//! A word's record is written once, and only then named by a slot. When there is no room for more,
//! all are forgotten: the thread that finds so shuts every gate, and empties the slots.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use tk_encode::pipeline::Span;

use super::key::{CHUNK, chunk_at, chunks_of};
use crate::Result;
use crate::base::buffer::Buffer;
use crate::base::cpu::prefetch;
use crate::base::table::Table;

/// The sizes of the two tables. Each is a power of two.
#[derive(Clone, Copy)]
pub struct CacheSize {
    /// Of the shared table, which takes 160 bytes for each.
    pub buckets: usize,
    /// Of each thread's own table, which takes 32 bytes for each.
    pub recent_entries: usize,
}

impl CacheSize {
    pub const SMALL: Self = Self {
        buckets: 1 << 15,
        recent_entries: 1 << 16,
    };

    /// A thread is faster with 8 MB of its own, but many threads get only 2 MB each.
    pub fn for_corpus(threads: usize) -> Self {
        Self {
            buckets: 1 << 19,
            recent_entries: ((1 << 21) / threads.next_power_of_two()).clamp(1 << 16, 1 << 18),
        }
    }
}

pub const LONGEST_WORD: usize = 255;
const MOST_ID_BYTES: usize = 1023;
const WAYS: usize = 4;
const CHUNKS_PER_BUCKET: usize = 8;
/// The chunks that a thread takes at a time.
const PAGE: usize = 512;
/// Readers of one lock slow each other down, so each thread has its own, up to this many.
const GATES: usize = 32;

/// From the top: 22 bits of the hash, the word's bytes in 8, its ids' bytes in 10, and its record's
/// place in 24. No word is empty, so zero is a free slot.
#[derive(Clone, Copy, Default)]
pub struct WordSlot(u64);

impl WordSlot {
    const LABEL_SHIFT: u32 = 34;
    const PLACE_BITS: u32 = 24;

    #[inline(always)]
    fn label(hash: u64, word: Span) -> u64 {
        hash >> 42 << 8 | word.range().len() as u64
    }

    #[inline(always)]
    fn place(self) -> usize {
        self.0 as usize % (1 << Self::PLACE_BITS)
    }

    #[inline(always)]
    fn id_bytes(self) -> usize {
        (self.0 >> Self::PLACE_BITS) as usize & MOST_ID_BYTES
    }
}

type AtomicChunk = [AtomicU64; 2];

#[derive(Default)]
#[repr(align(128))]
struct Gate(RwLock<()>);

pub struct SharedWords {
    buckets: Table<[AtomicU64; WAYS]>,
    /// For each word, the chunks of its bytes and then those of its ids.
    records: Table<AtomicChunk>,
    taken: AtomicUsize,
    /// How often all has been forgotten.
    era: AtomicUsize,
    sharers: AtomicUsize,
    gates: [Gate; GATES],
    pub recent_entries: usize,
}

/// One thread's part in the table.
pub struct Sharer {
    table: Arc<SharedWords>,
    gate: usize,
    /// The chunks that it may write to, as long as `era` lasts.
    page: Range<usize>,
    era: usize,
}

/// While this lives, nothing is forgotten.
pub struct Visit<'t> {
    buckets: &'t [[AtomicU64; WAYS]],
    records: &'t [AtomicChunk],
    _gate: RwLockReadGuard<'t, ()>,
}

impl SharedWords {
    pub fn new(size: CacheSize) -> Result<Self> {
        Ok(Self {
            buckets: Table::new(size.buckets)?,
            records: Table::new((CHUNKS_PER_BUCKET * size.buckets).max(PAGE))?,
            taken: AtomicUsize::new(0),
            era: AtomicUsize::new(0),
            sharers: AtomicUsize::new(0),
            gates: Default::default(),
            recent_entries: size.recent_entries,
        })
    }

    fn visit(&self, gate: usize) -> Visit<'_> {
        Visit {
            buckets: &self.buckets,
            records: &self.records,
            _gate: (self.gates[gate].0.read()).unwrap_or_else(PoisonError::into_inner),
        }
    }

    /// Ends `era`, unless another thread has.
    #[cold]
    fn forget(&self, era: usize) {
        let _shut = self.gates.each_ref().map(|gate| gate.0.write());
        if self.era.load(Relaxed) == era {
            for slot in self.buckets.as_flattened() {
                slot.store(0, Relaxed);
            }
            self.taken.store(0, Relaxed);
            self.era.store(era + 1, Relaxed);
        }
    }
}

impl Sharer {
    pub fn new(table: Arc<SharedWords>) -> Self {
        Self {
            gate: table.sharers.fetch_add(1, Relaxed) % GATES,
            table,
            page: 0..0,
            era: 0,
        }
    }

    pub fn visit(&self) -> Visit<'_> {
        self.table.visit(self.gate)
    }

    /// Takes words of up to `LONGEST_WORD` bytes, each with its hash and its ids.
    pub fn insert<'i>(&mut self, text: &[u8], words: impl Iterator<Item = (Span, u64, &'i [u8])>) {
        let (table, visit) = (&*self.table, self.table.visit(self.gate));
        let era = table.era.load(Relaxed);
        if self.era != era {
            (self.era, self.page) = (era, 0..0);
        }
        for (word, hash, ids) in words.filter(|(.., ids)| ids.len() <= MOST_ID_BYTES) {
            let size = word.range().len().div_ceil(CHUNK) + ids.len().div_ceil(CHUNK);
            if self.page.len() < size {
                let start = table.taken.fetch_add(PAGE, Relaxed);
                if start + PAGE > table.records.len() {
                    drop(visit);
                    return table.forget(era);
                }
                self.page = start..start + PAGE;
            }
            visit.write(self.page.start, text, word, hash, ids);
            self.page.start += size;
        }
    }
}

impl Visit<'_> {
    #[inline(always)]
    fn bucket(&self, hash: u64) -> &[AtomicU64; WAYS] {
        &self.buckets[hash as usize & (self.buckets.len() - 1)]
    }

    /// The first of a look-up's three steps. Each starts to fetch what the next one needs.
    #[inline(always)]
    pub fn announce(&self, hash: u64) {
        prefetch(self.bucket(hash));
    }

    /// The slot that is likely to be the word's, or a free one.
    #[inline(always)]
    pub fn find(&self, word: Span, hash: u64) -> WordSlot {
        let (label, mut found) = (WordSlot::label(hash, word), WordSlot(0));
        for slot in self.bucket(hash) {
            let slot = slot.load(Acquire);
            let is_it = slot >> WordSlot::LABEL_SHIFT == label;
            found.0 = std::hint::select_unpredictable(is_it, slot, found.0);
        }
        let record = self.records.as_ptr().wrapping_add(found.place());
        prefetch(record);
        prefetch(record.wrapping_add(1));
        found
    }

    /// If the slot is the word's, appends its ids and returns their first chunk.
    #[inline(always)]
    pub fn read(
        &self,
        slot: WordSlot,
        text: &[u8],
        word: Span,
        out: &mut Buffer,
    ) -> Option<[u8; CHUNK]> {
        if slot.0 == 0 {
            return None;
        }
        let load = |[low, high]: &AtomicChunk| {
            u128::from(low.load(Relaxed)) | u128::from(high.load(Relaxed)) << 64
        };
        let mut record = self.records[slot.place()..].iter().map(load);
        if !chunks_of(text, word).all(|chunk| record.next() == Some(chunk)) {
            return None;
        }
        let first = record.clone().next().unwrap_or(0).to_le_bytes();
        let room = out.spare(slot.id_bytes().next_multiple_of(CHUNK));
        for (room, chunk) in room.as_chunks_mut().0.iter_mut().zip(record) {
            *room = chunk.to_le_bytes();
        }
        out.len += slot.id_bytes();
        Some(first)
    }

    fn write(&self, place: usize, text: &[u8], word: Span, hash: u64, ids: &[u8]) {
        let id_chunks = (0..ids.len()).step_by(CHUNK).map(|at| chunk_at(ids, at));
        let mut rooms = self.records[place..].iter();
        chunks_of(text, word).chain(id_chunks).for_each(|chunk| {
            if let Some([low, high]) = rooms.next() {
                low.store(chunk as u64, Relaxed);
                high.store((chunk >> 64) as u64, Relaxed);
            }
        });
        // In a full bucket, any word may have to go.
        let bucket = self.bucket(hash);
        let used = bucket.iter().filter(|slot| slot.load(Relaxed) != 0).count();
        let way = if used < WAYS {
            used
        } else {
            (hash >> 32) as usize % WAYS
        };
        let slot = WordSlot::label(hash, word) << WordSlot::LABEL_SHIFT
            | (ids.len() as u64) << WordSlot::PLACE_BITS
            | place as u64;
        bucket[way].store(slot, Release);
    }
}
