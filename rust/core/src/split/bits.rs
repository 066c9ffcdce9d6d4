//! A bit for each byte of a text, in masks of 64 whose lowest bit is the first byte.

use crate::base::bits::ones;
use crate::base::memory;
use crate::base::vectors::Bytes64;

/// A bit for each byte of a text, and one for its end.
#[derive(Default)]
pub struct Bits {
    pub masks: Vec<u64>,
}

impl Bits {
    /// Clears them, for a text of `length` bytes.
    #[inline]
    pub fn reset(&mut self, length: usize) {
        self.masks.clear();
        self.fit(length);
    }

    /// Makes them as many as a text of `length` bytes needs, for a caller that writes every mask.
    #[inline]
    pub fn fit(&mut self, length: usize) {
        let count = length / 64 + 1;
        let more = count.saturating_sub(self.masks.len());
        memory::reserve(&mut self.masks, more);
        self.masks.resize(count, 0);
    }

    #[inline(always)]
    pub fn has(&self, at: usize) -> bool {
        self.masks[at / 64] >> (at % 64) & 1 == 1
    }

    #[inline(always)]
    pub fn insert(&mut self, at: usize) {
        self.masks[at / 64] |= 1 << (at % 64);
    }

    #[inline(always)]
    pub fn remove(&mut self, at: usize) {
        self.masks[at / 64] &= !(1 << (at % 64));
    }

    #[inline(always)]
    pub fn places(&self) -> impl Iterator<Item = usize> {
        let masks = self.masks.iter().enumerate();
        masks.flat_map(|(index, mask)| ones(*mask).map(move |bit| index * 64 + bit))
    }
}

/// A text as one block for each mask of its `Bits`. The last is filled with zeros.
pub struct TextBlocks<'t> {
    whole: &'t [Bytes64],
    last: Bytes64,
}

impl<'t> TextBlocks<'t> {
    #[inline(always)]
    pub fn new(text: &'t [u8]) -> Self {
        let (whole, rest) = text.as_chunks();
        let mut last = [0; 64];
        last[..rest.len()].copy_from_slice(rest);
        Self { whole, last }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &Bytes64 {
        self.whole.get(index).unwrap_or(&self.last)
    }
}

/// What one rule remembers from block to block. It must see every block, in order.
#[derive(Clone, Copy, Default)]
pub struct Carry(u64);

impl Carry {
    /// The bytes that come directly after one of `mask`.
    #[inline(always)]
    pub fn after(&mut self, mask: u64) -> u64 {
        mask << 1 | std::mem::replace(&mut self.0, mask >> 63)
    }

    /// `seeds`, and the runs of `through` that come directly after them.
    #[inline(always)]
    pub fn spread(&mut self, seeds: u64, through: u64) -> u64 {
        let (seeds, runs) = (seeds | self.0 & through, seeds | through);
        // Adding a seed to its run flips the rest of the run.
        let found = (runs.wrapping_add(seeds) ^ runs) & runs | seeds;
        self.0 = found >> 63;
        found
    }
}

/// Divides runs into groups of so many characters, from their starts.
pub struct Grouping {
    size: usize,
    /// The characters of the open group.
    filled: usize,
}

impl Grouping {
    #[inline(always)]
    pub fn new(size: usize) -> Self {
        Self { size, filled: 0 }
    }

    /// Where groups start. `runs` has every byte of the runs, and `opens` the first of each.
    #[inline(always)]
    pub fn starts(&mut self, runs: u64, opens: u64, continuations: u64) -> u64 {
        if self.size == 1 {
            return runs & !continuations;
        }
        let may_be_long = runs & runs >> 1 & runs >> self.size.min(63);
        let may_cross_blocks = runs & !opens & 1 | runs >> 63;
        if may_be_long | may_cross_blocks == 0 {
            return opens;
        }
        let mut starts = 0;
        for bit in ones(runs & !continuations) {
            let is_start = (opens >> bit & 1 == 1) | (self.filled == self.size);
            self.filled = if is_start { 1 } else { self.filled + 1 };
            starts |= u64::from(is_start) << bit;
        }
        starts
    }
}

/// Finds the nearest bit behind another, which may be many blocks back.
#[derive(Default)]
pub struct Latest {
    /// The last mask that had any bit, and its index.
    mask: u64,
    index: usize,
}

impl Latest {
    /// Takes the next block's `mask`. Visits its last bit, or an earlier block's, before each of
    /// `ends`.
    #[inline(always)]
    pub fn before_each(
        &mut self,
        ends: u64,
        mask: u64,
        index: usize,
        mut visit: impl FnMut(usize),
    ) {
        for end in ones(ends) {
            visit(match mask & ((1 << end) - 1) {
                0 => self.index * 64 + self.mask.ilog2() as usize,
                earlier => index * 64 + earlier.ilog2() as usize,
            });
        }
        self.index = std::hint::select_unpredictable(mask != 0, index, self.index);
        self.mask = std::hint::select_unpredictable(mask != 0, mask, self.mask);
    }
}
