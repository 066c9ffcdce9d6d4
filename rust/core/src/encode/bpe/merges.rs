//! Which pairs of symbols merge, and into what.

use std::collections::HashMap;

use bytemuck::Zeroable;
use wide::u32x8;

use crate::base::cpu::prefetch;
use crate::base::table::Table;
use crate::encode::Unencodable;

/// A merge's rank, shifted so that a place in a word fits below it. The least comes first.
pub type Rank = u32;
pub const PLACE_BITS: u32 = 10;
pub const NO_MERGE: Rank = u32::MAX;

const ID_BITS: u32 = 21;
/// A symbol that merges with nothing.
pub const EDGE: u32 = (1 << ID_BITS) - 1;

/// With this many buckets or more, a pair's bucket and tag together identify it.
const FEWEST_BUCKETS: usize = 1 << (2 * ID_BITS - u32::BITS);
const PAIRS_PER_BUCKET: usize = 3;
/// A bucket's last slot holds no pair, but the answer for those that it lacks.
const OTHERWISE: usize = 7;
const SEE_OVERFLOW: Rank = 1;

/// One cache line, searched without a branch.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
struct PairBucket {
    tags: [u32; 8],
    ranks: [Rank; 8],
}

#[derive(Clone, Copy, Default, Eq, Hash, PartialEq)]
pub struct PairSlot {
    bucket: u32,
    tag: u32,
}

pub struct Merges {
    buckets: Table<PairBucket>,
    overflow: HashMap<PairSlot, Rank>,
    /// The symbol that each merge makes.
    made: Table<u32>,
}

impl Merges {
    /// `listed` has each merge's left, right and merged id, none of them above `largest_id`.
    pub fn new(listed: &[[u32; 3]], largest_id: u32) -> Result<Self, Unencodable> {
        if largest_id >= EDGE || listed.len() >= (NO_MERGE >> PLACE_BITS) as usize {
            return Err("it has over two million ids or four million merges".into());
        }
        let mut merges = Self {
            buckets: Table::new((listed.len() / PAIRS_PER_BUCKET).max(FEWEST_BUCKETS))?,
            overflow: HashMap::new(),
            made: Table::of(listed.iter().map(|[.., made]| *made))?,
        };
        merges.buckets.fill(PairBucket {
            tags: [0; 8],
            ranks: [NO_MERGE; 8],
        });
        let mut filled = vec![0_u8; merges.buckets.len()];
        // A search takes the first of equal pairs, and in `tokenizers` the last listed counts.
        for (rank, &[left, right, _]) in listed.iter().enumerate().rev() {
            let (slot, rank) = (merges.slot(left, right), (rank as u32) << PLACE_BITS);
            let bucket = &mut merges.buckets[slot.bucket as usize];
            let free = usize::from(filled[slot.bucket as usize]);
            if free < OTHERWISE {
                (bucket.tags[free], bucket.ranks[free]) = (slot.tag, rank);
                filled[slot.bucket as usize] += 1;
            } else {
                bucket.ranks[OTHERWISE] = SEE_OVERFLOW;
                merges.overflow.entry(slot).or_insert(rank);
            }
        }
        Ok(merges)
    }

    /// Multiplying by an odd number only reorders the pairs. A bucket takes a run of the products
    /// that is so short that their low 32 bits differ.
    #[inline(always)]
    fn slot(&self, left: u32, right: u32) -> PairSlot {
        let pair = u64::from(left) << ID_BITS | u64::from(right);
        let mixed = pair.wrapping_mul(0x278_dde6_e5fd) & ((1 << (2 * ID_BITS)) - 1);
        PairSlot {
            bucket: ((mixed * self.buckets.len() as u64) >> (2 * ID_BITS)) as u32,
            tag: mixed as u32,
        }
    }

    /// Starts to fetch from memory what `answer` will need.
    #[inline(always)]
    pub fn ask(&self, left: u32, right: u32) -> PairSlot {
        let slot = self.slot(left, right);
        prefetch(self.buckets.as_ptr().wrapping_add(slot.bucket as usize));
        slot
    }

    #[inline(always)]
    pub fn answer(&self, slot: PairSlot) -> Rank {
        let bucket = &self.buckets[slot.bucket as usize];
        let equal = u32x8::new(bucket.tags).simd_eq(u32x8::splat(slot.tag));
        match bucket.ranks[(equal.to_bitmask() | 1 << OTHERWISE).trailing_zeros() as usize] {
            SEE_OVERFLOW => self.in_overflow(slot),
            rank => rank,
        }
    }

    #[cold]
    fn in_overflow(&self, slot: PairSlot) -> Rank {
        self.overflow.get(&slot).copied().unwrap_or(NO_MERGE)
    }

    #[inline(always)]
    pub fn rank(&self, left: u32, right: u32) -> Rank {
        self.answer(self.slot(left, right))
    }

    /// Starts to fetch from memory what `made_by` will need.
    #[inline(always)]
    pub fn announce(&self, rank: Rank) {
        let index = ((rank >> PLACE_BITS) as usize).min(self.made.len());
        prefetch(self.made.as_ptr().wrapping_add(index));
    }

    #[inline(always)]
    pub fn made_by(&self, rank: Rank) -> u32 {
        self.made[(rank >> PLACE_BITS) as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_as_a_map_does_also_from_full_buckets() {
        let mut random = fastrand::Rng::with_seed(2);
        for ids in [30, 300, EDGE] {
            let listed = Vec::from_iter((0..20_000).map(|_| [(); 3].map(|()| random.u32(..ids))));
            let merges = Merges::new(&listed, ids - 1).unwrap();
            assert!(!merges.overflow.is_empty());
            let ranks = (0..).map(|rank: u32| rank << PLACE_BITS);
            let expected: HashMap<_, _> =
                listed.iter().map(|it| (it[0], it[1])).zip(ranks).collect();
            for &[first, second, third] in &listed {
                for pair in [(first, second), (second, third), (first, EDGE)] {
                    let rank = expected.get(&pair).copied().unwrap_or(NO_MERGE);
                    assert_eq!(merges.rank(pair.0, pair.1), rank);
                }
            }
        }
    }
}
