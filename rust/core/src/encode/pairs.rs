//! A map from two 32-bit numbers to two more: BPE's merges, or the edges of a trie.

use super::table::Table;
use crate::base::cpu::prefetch;

/// The table is larger than a core's cache, so a filter that is not answers for most absent pairs.
pub struct Pairs {
    filter: Vec<u64>,
    /// A pair and its value, inverted so that zero is empty. Open addressing.
    slots: Table<[u64; 2]>,
    shift: u32,
}

/// A pair as one number, and its bit of the filter.
#[derive(Clone, Copy)]
pub struct Place(u64, usize);

pub const ABSENT: u64 = u64::MAX;

/// The filter has 2 to this many bits for each slot.
const FILTER_BITS: u32 = 2;

impl Pairs {
    /// No more than `count` pairs may be inserted.
    pub fn with_capacity(count: usize) -> std::io::Result<Self> {
        let slots = (count * 2).max(64).next_power_of_two();
        let filter = vec![0; (slots << FILTER_BITS) / 64];
        Ok(Self {
            filter,
            slots: Table::new(slots)?,
            shift: 64 - slots.ilog2() - FILTER_BITS,
        })
    }

    #[inline(always)]
    fn place(&self, left: u32, right: u32) -> Place {
        let pair = u64::from(left) << 32 | u64::from(right);
        Place(
            pair,
            (pair.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> self.shift) as usize,
        )
    }

    #[inline(always)]
    fn slot(&self, Place(pair, bit): Place) -> usize {
        let (slots, mut slot) = (&*self.slots, bit >> FILTER_BITS);
        while slots[slot][0] != pair && slots[slot][1] != !ABSENT {
            slot = (slot + 1) & (slots.len() - 1);
        }
        slot
    }

    /// The value is `high` above `low`.
    pub fn insert(&mut self, left: u32, right: u32, high: u32, low: u32) {
        let place @ Place(pair, bit) = self.place(left, right);
        let slot = self.slot(place);
        self.filter[bit / 64] |= 1 << (bit % 64);
        self.slots[slot] = [pair, !(u64::from(high) << 32 | u64::from(low))];
    }

    /// The pair's place if it may be present, which is then on its way from memory.
    #[inline(always)]
    pub fn ask(&self, left: u32, right: u32) -> Option<Place> {
        let place @ Place(_, bit) = self.place(left, right);
        let is_likely = self.filter[bit / 64] >> (bit % 64) & 1;
        prefetch(&self.slots[(bit >> FILTER_BITS) * is_likely as usize]);
        (is_likely != 0).then_some(place)
    }

    /// The value, or `ABSENT`.
    #[inline(always)]
    pub fn answer(&self, asked: Option<Place>) -> u64 {
        asked.map_or(ABSENT, |place| !self.slots[self.slot(place)][1])
    }

    #[inline(always)]
    pub fn get(&self, left: u32, right: u32) -> Option<u64> {
        Some(self.answer(self.ask(left, right))).filter(|&value| value != ABSENT)
    }
}
