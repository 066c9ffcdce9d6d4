//! Finds a pattern's matches in two passes, each of one look-up a byte and no branch.
//!
//! The first goes backward, and notes at each character which parts of the pattern match from
//! there. The second goes forward, and with those notes makes at once each choice that a
//! backtracking search would end up making. So the time is linear whatever the look-aheads.

use std::collections::HashMap;
use std::hash::Hash;

use super::alphabet::{Alphabet, Membership, TextForm};
use super::bits::{Bits, TextBlocks};
use super::cuts::Matches;
use super::machine::Machine;
use super::program::{NextMove, NodeId, Program, Prospects};
use crate::base::memory;
use crate::base::vectors::{Bytes64, Vectors};

/// The blocks that a pass takes at once.
const STRETCH: usize = 64;
/// Bounds the time that building takes.
const MOST_STATES: usize = 512;

// What the forward pass says of a byte, in such an order that each flag is a range.
const GAP: u8 = 0;
const GAP_AT_EDGE: u8 = 1;
const MATCH_AT_EDGE: u8 = 2;
const MATCH: u8 = 3;

pub struct Automaton {
    /// Its codes are even, and a byte at which a piece starts gets one more.
    alphabet: Alphabet,
    backward: Machine,
    forward: Machine,
}

pub struct AutomatonScratch {
    notes: Vec<Bytes64>,
    stretch: [Bytes64; STRETCH],
}

impl Default for AutomatonScratch {
    fn default() -> Self {
        Self {
            notes: Vec::new(),
            stretch: [[0; 64]; STRETCH],
        }
    }
}

/// What the backward pass says of the first byte of a character. Other bytes have no note.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Note {
    prospects: Prospects,
    /// The character's sets, of those that a look-behind asks about.
    sets: Membership,
    starts_piece: bool,
}

/// A state of the forward pass.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct SearchState {
    /// None between matches.
    node: Option<NodeId>,
    behind: Membership,
}

/// Numbers things in the order in which they are first seen.
struct Numbering<T> {
    all: Vec<T>,
    numbers: HashMap<T, usize, foldhash::fast::RandomState>,
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    fn starting_with(first: T) -> Self {
        Self {
            all: vec![first.clone()],
            numbers: HashMap::from_iter([(first, 0)]),
        }
    }

    fn number(&mut self, item: T) -> usize {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.all.push(item.clone());
            self.all.len() - 1
        })
    }
}

impl Automaton {
    /// None where the tables would be too large.
    pub fn new(program: &Program, form: TextForm) -> Option<Self> {
        // The first class, and the first note, are those of a byte that continues a character.
        let (mut classes, mut notes) = (
            Numbering::starting_with(None),
            Numbering::starting_with(None),
        );
        // A code that does not fit makes the rows too wide, and is never used.
        let code_of = |sets| (2 * classes.number(Some(sets))) as u8;
        Some(Self {
            alphabet: Alphabet::new(&program.sets, form, code_of),
            backward: backward_machine(program, &classes.all, &mut notes)?,
            forward: forward_machine(program, &notes.all)?,
        })
    }

    #[inline(always)]
    pub fn find(
        &self,
        vectors: Vectors,
        text: &[u8],
        cuts: &Bits,
        scratch: &mut AutomatonScratch,
        matches: &mut Matches,
    ) {
        let (blocks, count) = (TextBlocks::new(text), cuts.masks.len());
        let AutomatonScratch { notes, stretch } = scratch;
        if let Some(more) = count.checked_sub(notes.len()) {
            memory::reserve(notes, more);
            notes.resize(count, [0; 64]);
        }

        let mut state = 0;
        for (number, notes) in notes[..count].chunks_mut(STRETCH).enumerate().rev() {
            let codes = &mut stretch[..notes.len()];
            for (codes, index) in codes.iter_mut().zip(number * STRETCH..) {
                self.alphabet
                    .spell(vectors, blocks.get(index), &text[index * 64..], codes);
                add_cuts(codes, cuts.masks[index]);
            }
            state =
                self.backward
                    .run::<true>(state, codes.as_flattened(), notes.as_flattened_mut());
        }

        let mut state = 0;
        for (number, notes) in notes[..count].chunks(STRETCH).enumerate() {
            let found = &mut stretch[..notes.len()];
            state =
                self.forward
                    .run::<false>(state, notes.as_flattened(), found.as_flattened_mut());
            for (found, index) in found.iter().zip(number * STRETCH..) {
                matches.edges.masks[index] = vectors.between(found, GAP_AT_EDGE, MATCH_AT_EDGE);
                matches.inside.masks[index] = vectors.between(found, MATCH_AT_EDGE, MATCH);
            }
        }
    }
}

/// Sets the lowest bit of each code at a cut.
#[inline(always)]
fn add_cuts(codes: &mut Bytes64, cuts: u64) {
    /// For each eight bits, the same as eight bytes.
    const AS_BYTES: [u64; 256] = {
        let (mut table, mut bits) = ([0; 256], 1);
        while bits < 256 {
            table[bits] = table[bits >> 1] << 8 | bits as u64 & 1;
            bits += 1;
        }
        table
    };
    for (codes, cuts) in codes.as_chunks_mut().0.iter_mut().zip(cuts.to_le_bytes()) {
        *codes = (u64::from_le_bytes(*codes) | AS_BYTES[usize::from(cuts)]).to_le_bytes();
    }
}

fn backward_machine(
    program: &Program,
    classes: &[Option<Membership>],
    notes: &mut Numbering<Option<Note>>,
) -> Option<Machine> {
    let mut states = Numbering::starting_with(program.prospects_at_the_end());
    let mut rows = Vec::new();
    while let Some(ahead) = states.all.get(rows.len()).cloned() {
        let mut row = vec![(rows.len(), 0); 2];
        for &sets in classes.iter().flatten() {
            let prospects = program.prospects_before(sets, &ahead);
            // Before a piece comes the end of another.
            for (starts_piece, next) in [(false, states.number(prospects.clone())), (true, 0)] {
                let note = notes.number(Some(Note {
                    prospects: prospects.clone(),
                    sets: sets & program.sets_behind,
                    starts_piece,
                }));
                row.push((next, note.try_into().ok()?));
            }
        }
        rows.push(row);
    }
    Machine::new(&rows)
}

fn forward_machine(program: &Program, notes: &[Option<Note>]) -> Option<Machine> {
    let mut states = Numbering::starting_with(SearchState::default());
    let mut rows = Vec::new();
    while let Some(&search) = states.all.get(rows.len()) {
        if rows.len() == MOST_STATES {
            return None;
        }
        let transition = |note: &Option<Note>| {
            let (next, output) = match note {
                Some(note) if note.starts_piece => advance(program, SearchState::default(), note),
                Some(note) => advance(program, search, note),
                None => (search, if search.node.is_some() { MATCH } else { GAP }),
            };
            (states.number(next), output)
        };
        rows.push(notes.iter().map(transition).collect());
    }
    Machine::new(&rows)
}

/// Passes one character.
fn advance(program: &Program, search: SearchState, note: &Note) -> (SearchState, u8) {
    let mut place = program.between(search.behind, &note.prospects);
    let in_match = search.node.map(|node| place.next_move(node));
    let (node, output) = match (in_match, place.next_move(program.start)) {
        (Some(NextMove::Take(next)), _) => (Some(next), MATCH),
        (_, NextMove::Take(next)) => (Some(next), MATCH_AT_EDGE),
        // A match has ended, or an empty one is here, after which the search skips a character.
        (Some(_), _) | (None, NextMove::Accept) => (None, GAP_AT_EDGE),
        (None, NextMove::Fail) => (None, GAP),
    };
    let behind = note.sets;
    (SearchState { node, behind }, output)
}
