//! The Unigram model: the best-scoring way to spell a word. The engine's own, which is the oracle
//! for this one, allocates for every candidate piece, and so takes most of a pack's time.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::pairs::Pairs;
use super::vocabulary::Ids;
use super::{Unencodable, Vocabulary};
use crate::base::memory;

const UNKNOWN_PENALTY: f64 = 10.0;
const NO_PIECE: u32 = u32::MAX;

pub struct Unigram {
    ids: Arc<Ids>,
    scores: Vec<f64>,
    /// From a node and a character to the next node, above the id of the piece that ends there.
    trie: Pairs,
    unknown: Option<u32>,
    unknown_score: f64,
    fallback: [Option<u32>; 256],
}

/// The best spelling of a word's first bytes, by its last piece.
#[derive(Clone, Copy)]
pub struct Ending {
    score: f64,
    start: u32,
    id: u32,
}

impl Unigram {
    pub fn new(vocabulary: &Vocabulary, model: &Value) -> Result<Self, Unencodable> {
        let scored: Vec<(IgnoredAny, f64)> = serde_json::from_str(vocabulary.vocab_json.get())?;
        let scores: Vec<f64> = scored.into_iter().map(|(_, score)| score).collect();
        let unknown = Option::<u32>::deserialize(&model["unk_id"])?;
        if unknown.is_some_and(|id| id as usize >= scores.len()) {
            return Err("its unknown token is outside its vocabulary".into());
        }
        let characters = vocabulary
            .ids
            .keys()
            .map(|piece| piece.chars().count())
            .sum();
        let (mut trie, mut nodes) = (Pairs::with_capacity(characters)?, 0);
        for (piece, &id) in vocabulary.ids.iter() {
            let mut node = 0;
            for (at, character) in piece.char_indices() {
                let (next, known) = trie
                    .get(node, character.into())
                    .map_or((nodes + 1, NO_PIECE), halves);
                nodes = nodes.max(next);
                let is_end = at + character.len_utf8() == piece.len();
                trie.insert(
                    node,
                    character.into(),
                    next,
                    if is_end { id } else { known },
                );
                node = next;
            }
        }
        Ok(Self {
            ids: Arc::clone(&vocabulary.ids),
            unknown_score: scores.iter().copied().fold(f64::INFINITY, f64::min) - UNKNOWN_PENALTY,
            scores,
            trie,
            unknown,
            fallback: vocabulary.byte_tokens(model["byte_fallback"] == true),
        })
    }

    pub fn encode(
        &self,
        word: &str,
        best: &mut Vec<Ending>,
        ids: &mut Vec<u32>,
    ) -> Result<(), Unencodable> {
        self.search(word, best)?;
        ids.clear();
        memory::reserve(ids, word.len());
        let mut end = word.len();
        while end > 0 {
            let Ending { mut start, id, .. } = best[end];
            if Some(id) == self.unknown {
                while start > 0 && best[start as usize].id == id {
                    start = best[start as usize].start;
                }
                let unknown = &word[start as usize..end];
                let bytes = unknown
                    .bytes()
                    .rev()
                    .map(|byte| self.fallback[usize::from(byte)]);
                match self.ids.get(unknown) {
                    None if bytes.clone().all(|id| id.is_some()) => ids.extend(bytes.flatten()),
                    found => ids.push(found.copied().unwrap_or(id)),
                }
            } else {
                ids.push(id);
            }
            end = start as usize;
        }
        ids.reverse();
        Ok(())
    }

    /// Of equal scores the first found wins, which is the one with the longest last piece.
    fn search(&self, word: &str, best: &mut Vec<Ending>) -> Result<(), Unencodable> {
        best.clear();
        memory::reserve(best, word.len() + 1);
        best.resize(
            word.len() + 1,
            Ending {
                score: 0.0,
                start: 0,
                id: NO_PIECE,
            },
        );
        for (start, first) in word.char_indices() {
            let before = best[start].score;
            let mut offer = |length: usize, score: f64, id: Option<u32>| {
                let (ending, score) = (&mut best[start + length], score + before);
                if ending.id == NO_PIECE || score > ending.score {
                    let id = id.ok_or("the tokenizer has no unknown token for some of it")?;
                    *ending = Ending {
                        score,
                        start: start as u32,
                        id,
                    };
                }
                Ok::<_, &str>(())
            };
            let (mut node, mut spells_first) = (0, false);
            for (at, character) in word[start..].char_indices() {
                let Some((next, id)) = self.trie.get(node, character.into()).map(halves) else {
                    break;
                };
                if id != NO_PIECE {
                    offer(
                        at + character.len_utf8(),
                        self.scores[id as usize],
                        Some(id),
                    )?;
                    spells_first |= at == 0;
                }
                node = next;
            }
            if !spells_first {
                offer(first.len_utf8(), self.unknown_score, self.unknown)?;
            }
        }
        Ok(())
    }
}

fn halves(value: u64) -> (u32, u32) {
    ((value >> 32) as u32, value as u32)
}
