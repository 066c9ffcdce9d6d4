//! Merges the commonest pair again and again, and among equals the one with the smallest ids.
//!
//! Each pair has a list of the slots where it starts, so a merge costs only as much as it changes.
//! All of a pair's places arise in the merge that makes the later of its symbols. After that its
//! count only falls, so its list never grows, and a pair that is too rare can be forgotten.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use foldhash::fast::RandomState;

use super::WordCounts;
use super::queue::{PairQueue, QueuedPair};
use super::slots::{CountCursor, GAP, Slots, extend_in_steps};
use super::tokens::{Learned, Symbol, SymbolPair, Tokens};
use crate::Result;
use crate::base::control::Control;
use crate::base::cpu::prefetch;
use crate::base::memory;

/// A pair that occurs less often is never merged.
const LEAST_COUNT: u64 = 2;
/// So many places are visited between two looks at the control.
const STRETCH: usize = 1 << 16;
/// How many places ahead a slot is fetched from memory.
const AHEAD: usize = 12;

/// Fewer than `size` tokens if the pairs run out. Each token advances `control` by one.
pub fn learn(
    counts: WordCounts,
    special: &[String],
    size: usize,
    control: &Control,
) -> Result<Learned> {
    let mut merger = Merger {
        slots: Slots::new(counts, control)?,
        tokens: Tokens::new(special),
        candidates: Candidates::default(),
        places: Vec::new(),
        before: NewPairs::default(),
        after: NewPairs::default(),
        control,
    };
    merger.list_byte_pairs()?;
    control.advance(merger.tokens.learned.tokens.len() as u64, 0);
    while merger.tokens.learned.tokens.len() < size
        && let Some((pair, places)) = merger.candidates.take_best(control)?
    {
        merger.merge(pair, places)?;
        control.advance(1, 0);
    }
    Ok(merger.tokens.learned)
}

struct LivePair {
    count: u64,
    /// Its part of the merger's `places`. Other merges may have spoilt some of those since.
    places: Range<usize>,
}

/// The pairs that may yet be merged.
#[derive(Default)]
struct Candidates {
    live: HashMap<SymbolPair, LivePair, RandomState>,
    queue: PairQueue,
}

impl Candidates {
    fn add(&mut self, pair: SymbolPair, tokens: &Tokens, live: LivePair) {
        memory::or_run_out(self.live.try_reserve(1));
        let (count, ids) = (live.count, Reverse(tokens.ids_of(pair)));
        self.queue.push(QueuedPair { count, ids, pair });
        self.live.insert(pair, live);
    }

    fn lower(&mut self, pair: SymbolPair, by: u64) {
        if let Some(live) = self.live.get_mut(&pair) {
            live.count -= by;
            if live.count < LEAST_COUNT {
                self.live.remove(&pair);
            }
        }
    }

    fn take_best(&mut self, control: &Control) -> Result<Option<(SymbolPair, Range<usize>)>> {
        while let Some(top) = self.queue.pop() {
            control.check()?;
            match self.live.get(&top.pair).map(|live| live.count) {
                Some(count) if count < top.count => self.queue.push(QueuedPair { count, ..top }),
                Some(_) => {
                    let taken = self.live.remove(&top.pair);
                    return Ok(taken.map(|live| (top.pair, live.places)));
                }
                None => {}
            }
        }
        Ok(None)
    }
}

#[derive(Clone, Copy, Default)]
struct NewPair {
    count: u64,
    places: usize,
    /// Where its next place is to be listed.
    next: usize,
}

/// Pairs that are arising, each under a small key. They are counted, then given room, then listed.
#[derive(Default)]
struct NewPairs {
    by_key: Vec<NewPair>,
    keys: Vec<u32>,
}

impl NewPairs {
    /// Forgets all, and makes ready for keys below `limit`.
    fn reset(&mut self, limit: usize) {
        for key in self.keys.drain(..) {
            self.by_key[key as usize] = NewPair::default();
        }
        self.by_key.resize(limit, NewPair::default());
    }

    #[inline(always)]
    fn count(&mut self, key: u32, count: u64) {
        let pair = &mut self.by_key[key as usize];
        if pair.places == 0 {
            self.keys.push(key);
        }
        pair.count += count;
        pair.places += 1;
    }

    /// Gives room from `end` on to those that are common enough, and returns the new end.
    fn allot(&mut self, mut end: usize, mut add: impl FnMut(u32, LivePair)) -> usize {
        for &key in &self.keys {
            let pair = &mut self.by_key[key as usize];
            if pair.count >= LEAST_COUNT {
                pair.next = end;
                end += pair.places;
                let (count, places) = (pair.count, pair.next..end);
                add(key, LivePair { count, places });
            }
        }
        end
    }

    #[inline(always)]
    fn list(&mut self, key: u32, place: u32, places: &mut [u32]) {
        let pair = &mut self.by_key[key as usize];
        if pair.count >= LEAST_COUNT {
            places[pair.next] = place;
            pair.next += 1;
        }
    }

    fn counts(&self) -> impl Iterator<Item = (u32, u64)> {
        let keys = self.keys.iter();
        keys.map(|&key| (key, self.by_key[key as usize].count))
    }
}

struct Merger<'a> {
    slots: Slots,
    tokens: Tokens,
    candidates: Candidates,
    /// Each pair's list, in rising order.
    places: Vec<u32>,
    /// The pairs that the current merge makes, by the symbol before the new one, and that after.
    before: NewPairs,
    after: NewPairs,
    control: &'a Control,
}

impl Merger<'_> {
    fn list_byte_pairs(&mut self) -> Result<()> {
        let mut pairs = NewPairs::default();
        pairs.reset(1 << 16);
        let (symbols, mut counts) = (&self.slots.symbols, CountCursor(&self.slots.runs));
        each_byte_pair(symbols, self.control, |key, place| {
            pairs.count(key, counts.at(place));
        })?;
        let end = pairs.allot(0, |key, live| {
            let pair = (key >> 8, key & 0xff);
            self.candidates.add(pair, &self.tokens, live);
        });
        extend_in_steps(&mut self.places, end, 0, self.control)?;
        each_byte_pair(symbols, self.control, |key, place| {
            pairs.list(key, place, &mut self.places);
        })
    }

    fn merge(&mut self, pair @ (left, right): SymbolPair, places: Range<usize>) -> Result<()> {
        let new = self.tokens.join(pair);
        self.before.reset(new as usize + 1);
        self.after.reset(new as usize + 1);
        let merged = self.replace(pair, new, places)?;

        // Each new pair stands where an old one stood.
        let (candidates, tokens) = (&mut self.candidates, &self.tokens);
        for (symbol, count) in self.before.counts() {
            let was = if symbol == new { right } else { symbol };
            candidates.lower((was, left), count);
        }
        for (symbol, count) in self.after.counts() {
            candidates.lower((right, symbol), count);
        }
        let start = self.places.len();
        let middle = self.before.allot(start, |symbol, live| {
            candidates.add((symbol, new), tokens, live);
        });
        let end = self.after.allot(middle, |symbol, live| {
            candidates.add((new, symbol), tokens, live);
        });
        extend_in_steps(&mut self.places, end - start, 0, self.control)?;
        self.list_new_pairs(new, merged)
    }

    /// Puts `new` at each place that still has the pair, from left to right, and counts its
    /// neighbours. Returns the start of `places`, which then lists just those.
    fn replace(
        &mut self,
        (left, right): SymbolPair,
        new: Symbol,
        places: Range<usize>,
    ) -> Result<Range<usize>> {
        let [left_length, length] = [left, new].map(|it| self.tokens.lengths[it as usize] as usize);
        let (symbols, mut counts) = (&mut *self.slots.symbols, CountCursor(&self.slots.runs));
        let has_pair = |symbols: &[Symbol], slot: usize| {
            symbols[slot] == left && symbols[slot + left_length] == right
        };
        let (list, mut merged) = (&mut self.places[places.clone()], 0);
        for number in 0..list.len() {
            look_ahead(list, number, symbols, self.control)?;
            let place = list[number];
            let (start, end) = (place as usize, place as usize + length);
            if !has_pair(symbols, start) {
                continue;
            }
            symbols[start + left_length] = GAP;
            (symbols[start], symbols[end - 1]) = (new, new);
            list[merged] = place;
            merged += 1;
            let count = counts.at(place);
            if symbols[start - 1] != GAP {
                self.before.count(symbols[start - 1], count);
            }
            // If the same pair follows, it is merged next, and finds this one before it.
            if symbols[end] != GAP && !has_pair(symbols, end) {
                self.after.count(symbols[end], count);
            }
        }
        Ok(places.start..places.start + merged)
    }

    fn list_new_pairs(&mut self, new: Symbol, merged: Range<usize>) -> Result<()> {
        let (symbols, lengths) = (&*self.slots.symbols, &self.tokens.lengths);
        for number in 0..merged.len() {
            look_ahead(&self.places[merged.clone()], number, symbols, self.control)?;
            let place = self.places[merged.start + number];
            let before = symbols[place as usize - 1];
            if before != GAP {
                let start = place - lengths[before as usize];
                self.before.list(before, start, &mut self.places);
            }
            let after = symbols[(place + lengths[new as usize]) as usize];
            if after != GAP && after != new {
                self.after.list(after, place, &mut self.places);
            }
        }
        Ok(())
    }
}

/// Visits the two bytes of each pair, as one key, and its place.
fn each_byte_pair(
    symbols: &[Symbol],
    control: &Control,
    mut visit: impl FnMut(u32, u32),
) -> Result<()> {
    for (place, pair) in symbols.windows(2).enumerate() {
        if place.is_multiple_of(STRETCH) {
            control.check()?;
        }
        if pair[0] != GAP && pair[1] != GAP {
            visit(pair[0] << 8 | pair[1], place as u32);
        }
    }
    Ok(())
}

#[inline(always)]
fn look_ahead(list: &[u32], number: usize, symbols: &[Symbol], control: &Control) -> Result<()> {
    if let Some(&ahead) = list.get(number + AHEAD) {
        prefetch(&symbols[ahead as usize]);
    }
    match number.is_multiple_of(STRETCH) {
        true => control.check(),
        false => Ok(()),
    }
}

#[cfg(test)]
#[path = "merging_tests.rs"]
mod tests;
