//! The Unigram model: the best-scoring way to spell a word. The engine's own, which is the oracle
//! for this one, allocates for every candidate piece, and so takes most of a pack's time.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::cache::WordIds;
use super::listing::TokenList;
use super::{Unencodable, Vocabulary};
use crate::base::backports::MAX_CHAR_BYTES;
use crate::base::control::Control;
use crate::base::memory;

const UNKNOWN_PENALTY: f64 = 10.0;
/// The characters or pieces of a long word between two looks at the run's control.
const CHECKED_EVERY: usize = 1 << 16;

/// Where a character leads in the trie of pieces, and the score of the piece that ends there.
#[derive(Clone, Copy)]
struct Edge {
    node: u32,
    is_piece: bool,
    score: f64,
}

pub struct Unigram {
    tokens: Arc<TokenList>,
    trie: HashMap<(u32, char), Edge, foldhash::fast::RandomState>,
    /// A power of two above the bytes of any piece or character.
    reach: usize,
    unknown: Option<u32>,
    unknown_score: f64,
    fallback: [Option<u32>; 256],
}

/// The best spelling of each start of a word: two bytes for each of the word's.
#[derive(Default)]
pub struct UnigramScratch {
    /// The bytes of its last piece, or 0 while none is known.
    lengths: Vec<u16>,
    /// Its score. A ring, since only those within a piece's reach are needed.
    scores: Vec<f64>,
}

impl Unigram {
    pub fn new(vocabulary: &Vocabulary, model: &Value) -> Result<Self, Unencodable> {
        let tokens = Arc::clone(&vocabulary.tokens);
        let scores = tokens.scores.as_ref().ok_or("its pieces have no scores")?;
        let unknown = Option::<u32>::deserialize(&model["unk_id"])?;
        if unknown.is_some_and(|id| id as usize >= scores.len()) {
            return Err("its unknown token is outside its vocabulary".into());
        }
        let longest = tokens.iter().map(|(piece, _)| piece.len()).max();
        let longest = u16::try_from(longest.unwrap_or(0)).map_err(|_| "a piece is over 64 KB")?;
        let mut trie = HashMap::with_capacity_and_hasher(2 * scores.len(), Default::default());
        for (piece, id) in tokens.iter() {
            let mut node = 0;
            for (at, character) in piece.char_indices() {
                let new = Edge {
                    node: trie.len() as u32 + 1,
                    is_piece: false,
                    score: 0.0,
                };
                let edge = trie.entry((node, character)).or_insert(new);
                if at + character.len_utf8() == piece.len() {
                    (edge.is_piece, edge.score) = (true, scores[id as usize]);
                }
                node = edge.node;
            }
        }
        Ok(Self {
            unknown_score: scores.iter().copied().fold(f64::INFINITY, f64::min) - UNKNOWN_PENALTY,
            trie,
            reach: (usize::from(longest).max(MAX_CHAR_BYTES) + 1).next_power_of_two(),
            unknown,
            fallback: tokens.byte_tokens(model["byte_fallback"] == true),
            tokens,
        })
    }

    pub fn encode(
        &self,
        word: &str,
        scratch: &mut UnigramScratch,
        control: &Control,
        out: &mut WordIds,
    ) -> Result<(), Unencodable> {
        self.search(word, scratch, control)?;
        // Each piece's length moves from its end to its start.
        let lengths = &mut scratch.lengths;
        let (mut at, mut length) = (word.len(), lengths[word.len()]);
        while at > 0 {
            at -= usize::from(length);
            length = std::mem::replace(&mut lengths[at], length);
        }
        let (mut unknown_from, mut pieces) = (0, 0);
        while at < word.len() {
            pieces += 1;
            if pieces % CHECKED_EVERY == 0 {
                control.check()?;
            }
            let end = at + usize::from(lengths[at]);
            let id = self.tokens.id(&word[at..end]);
            if let Some(id) = id.filter(|_| id != self.unknown) {
                self.store_unknown(&word[unknown_from..at], out);
                out.store(&[id]);
                unknown_from = end;
            }
            at = end;
        }
        self.store_unknown(&word[unknown_from..], out);
        Ok(())
    }

    /// Unknown pieces in a row count as one.
    fn store_unknown(&self, text: &str, out: &mut WordIds) {
        if text.is_empty() {
            return;
        }
        let bytes = text.bytes().map(|byte| self.fallback[usize::from(byte)]);
        match self.tokens.id(text) {
            None if bytes.clone().all(|id| id.is_some()) => {
                bytes.flatten().for_each(|id| out.store(&[id]));
            }
            found => out.store(found.or(self.unknown).as_slice()),
        }
    }

    /// Of equal scores the first found wins, which is the one with the longest last piece.
    fn search(
        &self,
        word: &str,
        UnigramScratch { lengths, scores }: &mut UnigramScratch,
        control: &Control,
    ) -> Result<(), Unencodable> {
        lengths.clear();
        memory::reserve(lengths, word.len() + 1);
        lengths.resize(word.len() + 1, 0);
        scores.resize(self.reach, 0.0);
        scores[0] = 0.0;
        let in_ring = |at: usize| at & (self.reach - 1);
        for ((start, first), count) in word.char_indices().zip(1_usize..) {
            if count % CHECKED_EVERY == 0 {
                control.check()?;
            }
            let before = scores[in_ring(start)];
            let mut offer = |length: usize, score: f64| {
                let (end, score) = (start + length, score + before);
                let is_best = lengths[end] == 0 || score > scores[in_ring(end)];
                if is_best {
                    (lengths[end], scores[in_ring(end)]) = (length as u16, score);
                }
                is_best
            };
            let (mut node, mut spells_first) = (0, false);
            for (at, character) in word[start..].char_indices() {
                let Some(edge) = self.trie.get(&(node, character)) else {
                    break;
                };
                if edge.is_piece {
                    offer(at + character.len_utf8(), edge.score);
                    spells_first |= at == 0;
                }
                node = edge.node;
            }
            if !spells_first
                && offer(first.len_utf8(), self.unknown_score)
                && self.unknown.is_none()
            {
                return Err("the tokenizer has no unknown token for some of it".into());
            }
        }
        Ok(())
    }
}
