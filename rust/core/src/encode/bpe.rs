//! The BPE model. The engine's own is the oracle for this one and not its fallback, because it
//! takes a word for a vocabulary entry on the strength of a 32-bit digest: at corpus scale that is
//! a wrong id now and then. It also refuses vocabularies that lack a byte, such as SmolLM2's.

use std::borrow::Cow;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use tk_encode::pipeline::Span;
use tk_encode::utils::byte_level::{BYTES_CHAR_LOOKUP, char_to_byte};

use super::merge::{Merge, MergeScratch, Merges, NO_MERGE};
use super::pairs::Pairs;
use super::vocabulary::Ids;
use super::{Unencodable, Vocabulary};
use crate::base::memory;

/// For each byte of a word, in ByteLevel's letters and with room to grow.
const SPELLING_BYTES: usize = 4;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    byte_level: bool,
    unk_token: Option<String>,
    continuing_subword_prefix: Option<String>,
    end_of_word_suffix: Option<String>,
    fuse_unk: Option<bool>,
    byte_fallback: Option<bool>,
    ignore_merges: Option<bool>,
}

pub struct Bpe {
    ids: Arc<Ids>,
    merges: Merges,
    byte_level: bool,
    unknown: Option<String>,
    prefix: String,
    suffix: String,
    fuse_unknown: bool,
    /// The `<0x..>` token of each byte, with byte fallback.
    fallback: [Option<u32>; 256],
    ignore_merges: bool,
    bytes: Option<ByteTables>,
    word_cuts: Option<WordCuts>,
}

/// The short way into a byte-level model.
struct ByteTables {
    ids: [Option<u32>; 256],
    /// The merge of each two bytes, or `APART` where no merge has them on the two sides of its
    /// seam. Nothing ever joins across such a place, so each side merges alone, and sooner.
    pairs: Vec<Merge>,
}

const APART: Merge = NO_MERGE - 1;
const METASPACE: &str = "▁";

/// Gives the cache words to work with where, as in Llama 2, no pre-tokenizer makes any.
pub struct WordCuts {
    /// The bytes that some merge joins to a following `▁`.
    joins_metaspace: [bool; 256],
}

impl WordCuts {
    pub fn split(&self, text: &str, out: &mut Vec<Span>) {
        let mut start = 0;
        for at in memchr::memmem::find_iter(text.as_bytes(), METASPACE) {
            if at > 0 && !self.joins_metaspace[usize::from(text.as_bytes()[at - 1])] {
                memory::reserve(out, 2);
                out.push(Span {
                    start,
                    end: at as u32,
                });
                start = at as u32;
            }
        }
        out.push(Span {
            start,
            end: text.len() as u32,
        });
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Merges come as pairs, or in older files as two tokens around a space.
fn for_each_merge(
    json: &str,
    mut visit: impl FnMut(&str, &str) -> Result<(), Unencodable>,
) -> Result<(), Unencodable> {
    if let Ok(pairs) = serde_json::from_str::<Vec<(Text, Text)>>(json) {
        return pairs
            .iter()
            .try_for_each(|(left, right)| visit(&left.0, &right.0));
    }
    for Text(line) in serde_json::from_str::<Vec<Text>>(json)? {
        match line.split_once(' ') {
            _ if line.starts_with("#version") => {}
            Some((left, right)) if !right.contains(' ') => visit(left, right)?,
            _ => return Err(format!("the merge {line:?} is not two tokens").into()),
        }
    }
    Ok(())
}

impl Bpe {
    pub fn new(vocabulary: &Vocabulary, model: &Value) -> Result<Self, Unencodable> {
        let options = Options::deserialize(model)?;
        let ids = Arc::clone(&vocabulary.ids);
        let prefix = options.continuing_subword_prefix.unwrap_or_default();
        let suffix = options.end_of_word_suffix.unwrap_or_default();
        let id = |token: &str| ids.get(token).copied();
        let known =
            |token: &str| id(token).ok_or_else(|| format!("the merged token {token:?} is unknown"));

        let (mut listed, mut joined) = (Vec::new(), String::new());
        let mut pairs = vec![APART; 1 << 16];
        let (mut joins_metaspace, mut joins_fallback) = ([false; 256], false);
        for_each_merge(
            vocabulary.merges_json.as_ref().ok_or("no merges")?.get(),
            |left, right| {
                joined.clear();
                joined.extend([left, right.get(prefix.len()..).unwrap_or_default()]);
                listed.push((known(left)?, known(right)?, known(&joined)?));
                let seam = (
                    left.chars().next_back().and_then(char_to_byte),
                    right.chars().next().and_then(char_to_byte),
                );
                if let (Some(before), Some(after)) = seam {
                    pairs[usize::from(before) << 8 | usize::from(after)] = NO_MERGE;
                }
                if let (Some(before), true) =
                    (left.bytes().next_back(), right.starts_with(METASPACE))
                {
                    joins_metaspace[usize::from(before)] = true;
                }
                joins_fallback |= left.starts_with("<0x") || right.starts_with("<0x");
                Ok(())
            },
        )?;
        let mut merges = Merges(Pairs::with_capacity(listed.len())?);
        for ((left, right, id), rank) in listed.into_iter().zip(0..) {
            merges.0.insert(left, right, rank, id);
        }

        let byte_ids = BYTES_CHAR_LOOKUP.map(|character| id(character.encode_utf8(&mut [0; 4])));
        for (index, pair) in pairs
            .iter_mut()
            .enumerate()
            .filter(|(_, pair)| **pair == NO_MERGE)
        {
            if let (Some(left), Some(right)) = (byte_ids[index >> 8], byte_ids[index & 0xff]) {
                *pair = merges.get(left, right);
            }
        }
        let fallback = vocabulary.byte_tokens(options.byte_fallback == Some(true));
        let ignore_merges = options.ignore_merges == Some(true);
        let is_plain = prefix.is_empty() && suffix.is_empty();
        // With every character spelled somehow, nothing is dropped or fused across a cut.
        let can_cut = is_plain && !fallback.contains(&None) && !joins_fallback && !ignore_merges;
        Ok(Self {
            bytes: (is_plain && options.byte_level).then_some(ByteTables {
                ids: byte_ids,
                pairs,
            }),
            word_cuts: (can_cut && !options.byte_level).then_some(WordCuts { joins_metaspace }),
            ids,
            merges,
            byte_level: options.byte_level,
            unknown: options.unk_token,
            prefix,
            suffix,
            fuse_unknown: options.fuse_unk == Some(true),
            fallback,
            ignore_merges,
        })
    }

    pub fn word_cuts(&self) -> Option<&WordCuts> {
        self.word_cuts.as_ref()
    }

    pub fn encode<'s>(
        &self,
        word: &str,
        scratch: &'s mut MergeScratch,
    ) -> Result<&'s [u32], Unencodable> {
        let spelled = || match self.byte_level {
            true => word
                .bytes()
                .map(|byte| BYTES_CHAR_LOOKUP[usize::from(byte)])
                .collect(),
            false => Cow::Borrowed(word),
        };
        scratch.ids.clear();
        memory::reserve(&mut scratch.ids, word.len());
        memory::reserve(&mut scratch.merges, word.len() + 1);
        memory::require_for(word, SPELLING_BYTES);
        if self.ignore_merges
            && let Some(&id) = self.ids.get(&*spelled())
        {
            scratch.ids.push(id);
        } else if self
            .bytes
            .as_ref()
            .and_then(|tables| self.merge_bytes(tables, word, scratch))
            .is_none()
        {
            self.spell(&spelled(), &mut scratch.ids)?;
            scratch.merges.clear();
            scratch.merges.extend(
                scratch
                    .ids
                    .windows(2)
                    .map(|pair| self.merges.get(pair[0], pair[1])),
            );
            self.merges.apply(scratch, 0);
        }
        Ok(&scratch.ids)
    }

    /// None if the vocabulary lacks one of the bytes.
    fn merge_bytes(
        &self,
        tables: &ByteTables,
        word: &str,
        scratch: &mut MergeScratch,
    ) -> Option<()> {
        let (bytes, mut from) = (word.as_bytes(), 0);
        for (at, &byte) in bytes.iter().enumerate() {
            scratch.ids.push(tables.ids[usize::from(byte)]?);
            match bytes
                .get(at + 1)
                .map(|&next| tables.pairs[usize::from(byte) << 8 | usize::from(next)])
            {
                Some(APART) | None => {
                    self.merges.apply(scratch, from);
                    from = scratch.ids.len();
                }
                Some(merge) => scratch.merges.push(merge),
            }
        }
        Some(())
    }

    /// The symbols of `word` before any merge. As in `tokenizers`, a character that cannot be
    /// spelled is left out where there is no unknown token.
    fn spell(&self, word: &str, ids: &mut Vec<u32>) -> Result<(), Unencodable> {
        ids.clear();
        let (mut symbol, mut pending) = (String::new(), None);
        for (at, character) in word.char_indices() {
            let end = at + character.len_utf8();
            symbol.clear();
            symbol.push_str(if at > 0 { &self.prefix } else { "" });
            symbol.push(character);
            symbol.push_str(if end == word.len() { &self.suffix } else { "" });
            let bytes = symbol.bytes().map(|byte| self.fallback[usize::from(byte)]);
            if let Some(&id) = self.ids.get(&*symbol) {
                ids.extend(pending.take().into_iter().chain([id]));
            } else if bytes.clone().all(|id| id.is_some()) {
                ids.extend(bytes.flatten());
            } else if let Some(unknown) = &self.unknown {
                let id = self
                    .ids
                    .get(&**unknown)
                    .ok_or("the tokenizer lacks its own unknown token")?;
                ids.extend(pending.replace(*id).filter(|_| !self.fuse_unknown));
            }
        }
        ids.extend(pending);
        Ok(())
    }
}
