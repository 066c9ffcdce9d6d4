//! The distinct words end to end, with a slot for each byte.
//!
//! A token's symbol stands in its first slot and in its last, so both its neighbours are a step
//! away however long the word is. Nothing moves in a merge, so a token is known by its first slot.

use std::collections::HashMap;

use foldhash::fast::RandomState;

use super::WordCounts;
use super::tokens::Symbol;
use crate::base::control::Control;
use crate::base::memory;
use crate::{Error, Result};

/// Stands before and after each word, and where a token has ceased to start.
pub const GAP: Symbol = Symbol::MAX;

/// The words that occur equally often lie together, so no slot needs a count of its own.
pub struct CountRun {
    /// The slot after its last.
    pub end: u32,
    pub count: u64,
}

pub struct Slots {
    pub symbols: Vec<Symbol>,
    pub runs: Vec<CountRun>,
}

impl Slots {
    pub fn new(counts: WordCounts, control: &Control) -> Result<Self> {
        let tables = counts.into_tables();
        let has_pairs = |(word, _): &(&[u8], u64)| word.len() > 1;
        let mut sizes: HashMap<u64, u64, RandomState> = HashMap::default();
        for table in &tables {
            control.check()?;
            for (word, count) in table.iter().filter(has_pairs) {
                *sizes.entry(count).or_default() += word.len() as u64 + 1;
            }
        }

        let mut next_slots: HashMap<u64, usize, RandomState> = HashMap::default();
        let (mut runs, mut end) = (Vec::new(), 1_u32);
        for (count, size) in sizes {
            next_slots.insert(count, end as usize);
            end = u32::try_from(u64::from(end) + size).map_err(|_| too_many_words())?;
            runs.push(CountRun { end, count });
        }

        let mut symbols = Vec::new();
        extend_in_steps(&mut symbols, end as usize, GAP, control)?;
        for table in tables {
            control.check()?;
            for (word, count) in table.iter().filter(has_pairs) {
                let next = next_slots.entry(count).or_default();
                for (slot, &byte) in symbols[*next..].iter_mut().zip(word) {
                    *slot = byte.into();
                }
                *next += word.len() + 1;
            }
        }
        Ok(Self { symbols, runs })
    }
}

fn too_many_words() -> Error {
    Error::Source(
        "the distinct words of this text come to over 4 GB, which is more than can be merged. \
         Train on less of it"
            .into(),
    )
}

/// Appends `more` copies of `value`. Touching gigabytes of fresh memory would outlast a Ctrl-C.
pub fn extend_in_steps(
    items: &mut Vec<u32>,
    more: usize,
    value: u32,
    control: &Control,
) -> Result<()> {
    let end = items.len() + more;
    memory::reserve(items, more);
    while items.len() < end {
        control.check()?;
        items.resize(end.min(items.len() + (1 << 22)), value);
    }
    Ok(())
}

/// Tells how often the word at a slot occurs, for slots that come in rising order.
pub struct CountCursor<'a>(pub &'a [CountRun]);

impl CountCursor<'_> {
    #[inline(always)]
    pub fn at(&mut self, slot: u32) -> u64 {
        if self.0[0].end <= slot {
            self.0 = &self.0[self.0.partition_point(|run| run.end <= slot)..];
        }
        self.0[0].count
    }
}
