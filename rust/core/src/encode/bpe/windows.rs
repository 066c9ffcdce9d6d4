//! Merges a word of any length a window at a time, in linear time and constant memory.
//!
//! A row of tokens is the encoding of its text exactly when each two neighbours are the encoding
//! of theirs, since the first merge across any seam would happen in that pair alone too. So a window
//! keeps back the tokens near its end, and the next starts with the symbols of the first of those.
//! If it makes the same token of them, every pair of neighbours has been seen within one window.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::merges::{Merges, NO_MERGE, Rank};
use crate::base::memory;

/// A window is this many times the part that it keeps back.
const OVERLAPS: usize = 16;

/// What follows a window has changed a token that it gave out. Larger windows are needed.
pub struct TooNarrow;

/// A token, by its first symbol.
#[derive(Clone, Copy)]
struct Link {
    id: u32,
    /// Of its merge with the next token.
    rank: Rank,
    before: u32,
    after: u32,
}

#[derive(Default)]
pub struct Windows {
    overlap: usize,
    symbols: Vec<u32>,
    /// The id and the number of symbols of the token that must come first.
    expected: Option<(u32, u32)>,
    links: Vec<Link>,
    /// A rank above a place, for each pair that could merge when it was formed.
    heap: BinaryHeap<Reverse<u64>>,
    settled: Vec<u32>,
}

impl Windows {
    pub fn start(&mut self, overlap: usize) {
        (self.overlap, self.expected) = (overlap, None);
        self.symbols.clear();
    }

    /// Takes the word's next symbol, and tells whether the window is now full.
    #[inline(always)]
    pub fn push(&mut self, symbol: u32) -> bool {
        memory::reserve(&mut self.symbols, 1);
        self.symbols.push(symbol);
        self.symbols.len() >= self.overlap * OVERLAPS
    }

    /// The next ids of the word. Its last window gives all that remain.
    pub fn settle(&mut self, merges: &Merges, is_last: bool) -> Result<&[u32], TooNarrow> {
        self.merge(merges);
        let token_at = |at: usize| {
            let link = self.links.get(at)?;
            Some((link.id, link.after - at as u32))
        };
        if self.expected.is_some() && self.expected != token_at(0) {
            return Err(TooNarrow);
        }
        let end = self.symbols.len() - if is_last { 0 } else { self.overlap };
        self.settled.clear();
        memory::reserve(&mut self.settled, end);
        let mut at = 0;
        while let Some(link) = self.links.get(at).filter(|link| link.after as usize <= end) {
            self.settled.push(link.id);
            at = link.after as usize;
        }
        if at == 0 && !is_last {
            return Err(TooNarrow);
        }
        self.expected = token_at(at);
        self.symbols.drain(..at);
        Ok(&self.settled)
    }

    fn merge(&mut self, merges: &Merges) {
        let Self { links, heap, .. } = self;
        links.clear();
        memory::reserve(links, self.symbols.len());
        // Each merge takes one pair and may add two.
        memory::or_run_out(heap.try_reserve(2 * self.symbols.len()));
        links.extend(self.symbols.iter().zip(0_u32..).map(|(&id, at)| Link {
            id,
            rank: NO_MERGE,
            before: at.wrapping_sub(1),
            after: at + 1,
        }));
        let rank_pair = |at: u32, links: &mut [Link]| {
            let link = *links.get(at as usize)?;
            let next = links.get(link.after as usize);
            let rank = next.map_or(NO_MERGE, |next| merges.rank(link.id, next.id));
            links[at as usize].rank = rank;
            (rank != NO_MERGE).then_some(Reverse(u64::from(rank) << 32 | u64::from(at)))
        };
        heap.extend((0..links.len() as u32).filter_map(|at| rank_pair(at, links)));
        while let Some(Reverse(first)) = heap.pop() {
            let (rank, at) = ((first >> 32) as Rank, first as u32);
            let left = links[at as usize];
            if left.rank != rank {
                continue;
            }
            let right = &mut links[left.after as usize];
            let after = right.after;
            right.rank = NO_MERGE;
            (links[at as usize].id, links[at as usize].after) = (merges.made_by(rank), after);
            if let Some(next) = links.get_mut(after as usize) {
                next.before = at;
            }
            for changed in [left.before, at] {
                if let Some(pair) = rank_pair(changed, links) {
                    heap.push(pair);
                }
            }
        }
    }
}
