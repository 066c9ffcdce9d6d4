//! Merges many words side by side. Each step of one word waits for memory and for the step before
//! it, so the words take turns, and the processor always has another one to get on with.

use super::merges::{EDGE, Merges, NO_MERGE, PLACE_BITS, PairSlot, Rank};
use crate::base::cpu::Isa;

/// The most symbols in a word. An `EDGE` stands on each side of them.
pub const LONGEST: usize = (1 << PLACE_BITS) - 2;
const PLACE: u32 = (1 << PLACE_BITS) - 1;
/// A word's room is a multiple of this, so that the search for its next merge seldom branches.
const CHUNK: usize = 32;

/// With the places of its neighbours in its word.
#[derive(Clone, Copy, Default)]
struct LinkedSymbol {
    id: u32,
    before: u16,
    after: u16,
}

/// A word that may still have merges to make, and its next one.
#[derive(Clone, Copy, Default)]
struct Lane {
    start: u32,
    chunks: u16,
    /// The merge's rank above its place.
    next: Rank,
    /// The place of the symbol before that.
    before: u16,
    /// The pairs that the merged symbol forms with its two neighbours.
    asked: [PairSlot; 2],
}

impl Lane {
    #[inline(always)]
    fn at(&self) -> u16 {
        (self.next & PLACE) as u16
    }
}

#[derive(Default)]
pub struct Lanes {
    symbols: Vec<LinkedSymbol>,
    /// The rank of each symbol's merge with the next, above the symbol's place.
    ranks: Vec<Rank>,
    used: usize,
    busy: Vec<Lane>,
}

impl Lanes {
    pub fn clear(&mut self) {
        self.used = 0;
        self.busy.clear();
    }

    /// Takes a word's symbols and the ranks of their pairs, and returns where the word starts.
    #[inline(always)]
    pub fn add(&mut self, ids: &[u32], ranks: impl Iterator<Item = Rank>) -> usize {
        let (start, chunks) = (self.used, (ids.len() + 2).div_ceil(CHUNK));
        self.used += chunks * CHUNK;
        if self.symbols.len() < self.used {
            self.symbols.resize(self.used, LinkedSymbol::default());
            self.ranks.resize(self.used, NO_MERGE);
        }
        let symbol = |id, place: u16| LinkedSymbol {
            id,
            before: place.wrapping_sub(1),
            after: place + 1,
        };
        let symbols = &mut self.symbols[start..self.used];
        symbols[0] = symbol(EDGE, 0);
        for ((room, &id), place) in symbols[1..].iter_mut().zip(ids).zip(1..) {
            *room = symbol(id, place);
        }
        symbols[ids.len() + 1] = symbol(EDGE, ids.len() as u16 + 1);
        let rooms = &mut self.ranks[start..self.used];
        rooms.as_chunks_mut().0.fill([NO_MERGE; CHUNK]);
        for ((room, rank), place) in rooms[1..].iter_mut().zip(ranks).zip(1..) {
            *room = rank | place;
        }
        self.busy.push(Lane {
            start: start as u32,
            chunks: chunks as u16,
            ..Lane::default()
        });
        start
    }

    pub fn merge(&mut self, merges: &Merges) {
        Isa::best().run(
            #[inline(always)]
            || {
                while !self.busy.is_empty() {
                    self.choose(merges);
                    self.join(merges);
                    self.rank_new_pairs(merges);
                }
            },
        );
    }

    /// Finds each word's next merge, and lets go of the words that have none.
    #[inline(always)]
    fn choose(&mut self, merges: &Merges) {
        let (busy, mut kept) = (&mut self.busy[..], 0);
        let all_chunks = self.ranks.as_chunks::<CHUNK>().0;
        for index in 0..busy.len() {
            let Lane { start, chunks, .. } = busy[index];
            let least = least(&all_chunks[start as usize / CHUNK..][..chunks.into()]);
            let lane = &mut busy[kept];
            (lane.start, lane.chunks, lane.next) = (start, chunks, least);
            merges.announce(least);
            kept += usize::from(least != NO_MERGE);
        }
        self.busy.truncate(kept);
    }

    #[inline(always)]
    fn join(&mut self, merges: &Merges) {
        let (symbols, ranks) = (&mut self.symbols[..], &mut self.ranks[..]);
        for lane in &mut self.busy {
            let index = |place: u16| lane.start as usize + usize::from(place);
            let (at, made) = (lane.at(), merges.made_by(lane.next));
            let left = symbols[index(at)];
            let after = symbols[index(left.after)].after;
            symbols[index(at)] = LinkedSymbol {
                id: made,
                after,
                ..left
            };
            symbols[index(after)].before = at;
            ranks[index(left.after)] = NO_MERGE;
            lane.before = left.before;
            lane.asked = [
                merges.ask(symbols[index(left.before)].id, made),
                merges.ask(made, symbols[index(after)].id),
            ];
        }
    }

    #[inline(always)]
    fn rank_new_pairs(&mut self, merges: &Merges) {
        let ranks = &mut self.ranks[..];
        for lane in &self.busy {
            for (place, pair) in [(lane.before, lane.asked[0]), (lane.at(), lane.asked[1])] {
                ranks[lane.start as usize + usize::from(place)] =
                    merges.answer(pair) | u32::from(place);
            }
        }
    }

    /// Appends what has become of the word at `start`.
    #[inline(always)]
    pub fn read(&self, start: usize, ids: &mut Vec<u32>) {
        let symbols = &self.symbols[start..];
        let mut symbol = symbols[1];
        while symbol.id != EDGE {
            ids.push(symbol.id);
            symbol = symbols[usize::from(symbol.after)];
        }
    }
}

#[inline(always)]
fn least(chunks: &[[Rank; CHUNK]]) -> Rank {
    let mut columns = [NO_MERGE; CHUNK];
    for chunk in chunks {
        for (least, &rank) in columns.iter_mut().zip(chunk) {
            *least = rank.min(*least);
        }
    }
    columns.into_iter().fold(NO_MERGE, Rank::min)
}
