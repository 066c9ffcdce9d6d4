//! Applies BPE merges to a word's symbols: always the lowest rank, and of those the leftmost.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::pairs::{ABSENT, Pairs};
use crate::base::memory;

/// A merge's rank above the id it makes, so that the least comes first.
pub type Merge = u64;
pub const NO_MERGE: Merge = ABSENT;

/// Up to this many symbols, scanning for the least rank beats a heap.
const SHORT: usize = 32;
const GONE: u32 = u32::MAX;

#[derive(Default)]
pub struct MergeScratch {
    pub ids: Vec<u32>,
    /// The merge of each symbol with the next.
    pub merges: Vec<Merge>,
    links: Vec<(usize, usize)>,
    heap: BinaryHeap<Reverse<u64>>,
}

pub struct Merges(pub Pairs);

impl Merges {
    #[inline(always)]
    pub fn get(&self, left: u32, right: u32) -> Merge {
        self.0.answer(self.0.ask(left, right))
    }

    /// Merges `scratch.ids[from..]`, whose neighbours' merges are in `scratch.merges`.
    pub fn apply(&self, scratch: &mut MergeScratch, from: usize) {
        scratch.merges.push(NO_MERGE);
        match scratch.ids.len() - from {
            0..=1 => {}
            2..=SHORT => self.by_scanning(scratch, from),
            _ => self.by_heap(scratch, from),
        }
        scratch.merges.clear();
    }

    fn by_scanning(&self, scratch: &mut MergeScratch, from: usize) {
        let (ids, merges) = (&mut scratch.ids[from..], &mut scratch.merges[..]);
        // A bit for each symbol still there; merging clears one instead of moving the rest.
        let mut alive = u64::MAX >> (64 - ids.len());
        loop {
            let ranked = merges
                .iter()
                .zip(0..)
                .map(|(merge, at)| merge & !0xffff_ffff | at);
            let at = ranked.min().unwrap_or(0) as u32 as usize;
            if merges[at] == NO_MERGE {
                break;
            }
            let after = |alive: u64| at + 1 + (alive >> (at + 1)).trailing_zeros() as usize;
            ids[at] = merges[at] as u32;
            merges[after(alive)] = NO_MERGE;
            alive ^= 1 << after(alive);
            // At either end, a pair with `GONE` is asked for, and has no merge.
            let before = (alive & ((1 << at) - 1))
                .checked_ilog2()
                .map_or(usize::MAX, |bit| bit as usize);
            let id = |at: usize| ids.get(at).copied().unwrap_or(GONE);
            let asked = [
                self.0.ask(id(before), id(at)),
                self.0.ask(id(at), id(after(alive))),
            ];
            merges[before.min(at)] = self.0.answer(asked[0]);
            merges[at] = self.0.answer(asked[1]);
        }
        let mut kept = 0;
        while alive != 0 {
            ids[kept] = ids[alive.trailing_zeros() as usize];
            alive &= alive - 1;
            kept += 1;
        }
        scratch.ids.truncate(from + kept);
    }

    fn by_heap(&self, scratch: &mut MergeScratch, from: usize) {
        let MergeScratch {
            ids: all,
            merges,
            links,
            heap,
        } = scratch;
        let ids = &mut all[from..];
        let ranked = |merge: Merge, at: usize| {
            (merge != NO_MERGE).then_some(Reverse(merge & !0xffff_ffff | at as u64))
        };
        links.clear();
        memory::reserve(links, ids.len());
        // Each merge takes one pair and may add two.
        if heap.try_reserve(2 * ids.len()).is_err() {
            memory::run_out();
        }
        links.extend((0..ids.len()).map(|at| (at.wrapping_sub(1), at + 1)));
        heap.extend(
            merges
                .iter()
                .zip(0..)
                .filter_map(|(&merge, at)| ranked(merge, at)),
        );
        while let Some(top) = heap.pop() {
            let at = top.0 as u32 as usize;
            if ranked(merges[at], at) != Some(top) {
                continue;
            }
            let (before, joined) = links[at];
            let after = links[joined].1;
            ids[at] = merges[at] as u32;
            (ids[joined], merges[joined], merges[at]) = (GONE, NO_MERGE, NO_MERGE);
            links[at].1 = after;
            if after < ids.len() {
                links[after].0 = at;
                merges[at] = self.get(ids[at], ids[after]);
                heap.extend(ranked(merges[at], at));
            }
            if before < ids.len() {
                merges[before] = self.get(ids[before], ids[at]);
                heap.extend(ranked(merges[before], before));
            }
        }
        let mut kept = from;
        for at in from..all.len() {
            all[kept] = all[at];
            kept += usize::from(all[at] != GONE);
        }
        all.truncate(kept);
    }
}
