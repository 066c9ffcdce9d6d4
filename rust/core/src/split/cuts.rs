//! Where a text is cut so far, and how a step's matches add to that.

use serde::Deserialize;
use tk_encode::pipeline::Span;

use super::bits::{Bits, Carry};
use crate::base::vectors::Vectors;

/// What becomes of a match.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
pub enum Behavior {
    #[default]
    Isolated,
    Removed,
    Contiguous,
    MergedWithPrevious,
    MergedWithNext,
}

/// What one step found. Bits from the end of the text on mean nothing.
#[derive(Default)]
pub struct Matches {
    /// Where a match starts or ends.
    pub edges: Bits,
    /// The bytes of the matches.
    pub inside: Bits,
}

/// The pieces of a text. A step takes each for a text of its own.
#[derive(Default)]
pub struct Pieces {
    /// Where a piece starts, and the end of the text.
    pub cuts: Bits,
    /// The bytes of the pieces that are no words.
    removed: Bits,
    has_removed: bool,
    length: usize,
}

/// How many words are handed on at once, at least. They stay in the first-level cache.
const BATCH: usize = 960;

pub struct WordBatch {
    cuts: [u32; BATCH + 65],
    words: [Span; BATCH + 64],
}

impl Default for WordBatch {
    fn default() -> Self {
        Self {
            cuts: [0; _],
            words: [Span::default(); _],
        }
    }
}

impl Pieces {
    /// Starts on a text of `length` bytes, as one piece.
    pub fn reset(&mut self, length: usize) {
        self.cuts.reset(length);
        self.cuts.insert(0);
        self.cuts.insert(length);
        self.removed.masks.clear();
        (self.has_removed, self.length) = (false, length);
    }

    pub fn is_removed(&self, at: usize) -> bool {
        self.has_removed && self.removed.has(at)
    }

    /// With `invert`, what lies between the matches counts as matched, and they do not.
    pub fn cut(&mut self, matches: &Matches, behavior: Behavior, invert: bool) {
        let flip = if invert { u64::MAX } else { 0 };
        let inside = matches.inside.masks.iter().map(|inside| inside ^ flip);
        let cuts = self.cuts.masks.iter_mut().zip(&matches.edges.masks);
        if behavior == Behavior::Isolated {
            cuts.for_each(|(cuts, edges)| *cuts |= edges);
        } else {
            let mut carry = Carry::default();
            for ((cuts, edges), inside) in cuts.zip(inside.clone()) {
                let after = carry.after(inside);
                *cuts |= match behavior {
                    Behavior::Isolated | Behavior::Removed => *edges,
                    // Two gaps meet only at an empty match, which keeps them apart.
                    Behavior::Contiguous => edges & !((inside ^ flip) & (after ^ flip)),
                    Behavior::MergedWithPrevious => edges & (after | !inside),
                    Behavior::MergedWithNext => edges & (inside | !after),
                };
            }
        }
        self.cuts.masks[self.length / 64] &= u64::MAX >> (63 - self.length % 64);
        if behavior == Behavior::Removed {
            if !std::mem::replace(&mut self.has_removed, true) {
                self.removed.reset(self.length);
            }
            let removed = self.removed.masks.iter_mut().zip(inside);
            removed.for_each(|(removed, inside)| *removed |= inside);
        }
    }

    /// Fills `batch` with the words that end in the blocks from `next` on, and moves that along.
    pub fn next_words<'b>(
        &self,
        vectors: Vectors,
        next: &mut usize,
        batch: &'b mut WordBatch,
    ) -> Option<&'b [Span]> {
        let masks = self.cuts.masks.get(*next..).filter(|it| !it.is_empty())?;
        let WordBatch { cuts, words } = batch;
        // Every later batch starts with the last cut of the one before.
        let mut count = usize::from(*next > 0);
        vectors.run(
            #[inline(always)]
            |vectors| {
                let (mut filled, mut index) = (count, *next);
                for mask in masks {
                    let Some(room) = cuts[filled..].first_chunk_mut() else {
                        break;
                    };
                    filled += vectors.places(*mask, index as u32 * 64, room);
                    index += 1;
                }
                let bounds = cuts[..filled].iter().zip(&cuts[1..filled]);
                for (word, (&start, &end)) in words.iter_mut().zip(bounds) {
                    *word = Span { start, end };
                }
                (count, *next) = (filled - 1, index);
            },
        );
        cuts[0] = cuts[count];
        if self.has_removed {
            let all = std::mem::take(&mut count);
            for index in 0..all {
                words[count] = words[index];
                count += usize::from(!self.removed.has(words[index].start as usize));
            }
        }
        Some(&words[..count])
    }
}
