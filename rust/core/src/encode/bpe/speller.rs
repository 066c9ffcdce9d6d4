//! The symbols of a word before any merge.

use std::sync::Arc;

use serde::Deserialize;
use tk_encode::utils::byte_level::BYTES_CHAR_LOOKUP;

use crate::base::backports::MAX_CHAR_BYTES;
use crate::encode::Unencodable;
use crate::encode::listing::TokenList;
use crate::encode::spaces::METASPACE;

/// Characters up to here have their ids in a table.
const COMMON_LETTERS: usize = 1 << 16;
const NO_ID: u32 = u32::MAX;

/// How the vocabulary writes text.
#[derive(Clone, Copy, PartialEq)]
pub enum Script {
    Characters,
    /// With `▁` for a space.
    Metaspace,
    /// With one of ByteLevel's letters for each byte.
    Bytes,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct BpeOptions {
    unk_token: Option<String>,
    continuing_subword_prefix: Option<String>,
    end_of_word_suffix: Option<String>,
    fuse_unk: Option<bool>,
    byte_fallback: Option<bool>,
    pub ignore_merges: Option<bool>,
}

pub struct Speller {
    tokens: Arc<TokenList>,
    script: Script,
    pub prefix: String,
    suffix: String,
    /// By code point. Empty where a letter's id depends on its place in the word.
    letter_ids: Vec<u32>,
    /// ByteLevel's letter for each byte in UTF-8, and its length.
    byte_letters: [([u8; 2], u8); 256],
    /// The `<0x..>` token of each byte, with byte fallback.
    fallback: [Option<u32>; 256],
    /// The unknown token's id, if the model names one.
    unknown: Option<Option<u32>>,
    fuse_unknown: bool,
    /// The bytes of the longest token.
    longest: usize,
}

impl Speller {
    pub fn new(tokens: &Arc<TokenList>, options: BpeOptions, script: Script) -> Self {
        let prefix = options.continuing_subword_prefix.unwrap_or_default();
        let suffix = options.end_of_word_suffix.unwrap_or_default();
        let is_plain = prefix.is_empty() && suffix.is_empty();
        let mut letter_ids = vec![NO_ID; if is_plain { COMMON_LETTERS } else { 0 }];
        let mut longest = 0;
        for (token, id) in tokens.iter() {
            longest = longest.max(token.len());
            let letter = token.parse::<char>().ok();
            if let Some(room) = letter.and_then(|letter| letter_ids.get_mut(letter as usize)) {
                *room = id;
            }
        }
        Self {
            tokens: Arc::clone(tokens),
            script,
            prefix,
            suffix,
            letter_ids,
            byte_letters: BYTES_CHAR_LOOKUP.map(|letter| {
                let mut utf8 = [0; 2];
                letter.encode_utf8(&mut utf8);
                (utf8, letter.len_utf8() as u8)
            }),
            fallback: tokens.byte_tokens(options.byte_fallback == Some(true)),
            unknown: options.unk_token.map(|token| tokens.id(&token)),
            fuse_unknown: options.fuse_unk == Some(true),
            longest,
        }
    }

    #[inline(always)]
    fn letter_id(&self, letter: char) -> Option<u32> {
        let id = self.letter_ids.get(letter as usize);
        id.copied().filter(|&id| id != NO_ID)
    }

    /// The one symbol of each byte, where the model has such.
    pub fn byte_ids(&self) -> [Option<u32>; 256] {
        BYTES_CHAR_LOOKUP.map(|letter| {
            self.letter_id(letter)
                .filter(|_| self.script == Script::Bytes)
        })
    }

    /// Whether each character has symbols of its own, whatever stands beside it.
    pub fn spells_everything(&self) -> bool {
        let is_spelled = |byte: u8| match byte {
            _ if self.fallback[usize::from(byte)].is_some() => true,
            b' ' if self.script == Script::Metaspace => self.letter_id(METASPACE).is_some(),
            ..0x80 => self.letter_id(byte.into()).is_some(),
            // UTF-8 has no use for these.
            _ => matches!(byte, 0xc0 | 0xc1 | 0xf5..),
        };
        self.script != Script::Bytes && !self.letter_ids.is_empty() && (0..=255).all(is_spelled)
    }

    /// Hands `visit` each letter of the word as the vocabulary writes it, and whether it is the last.
    #[inline(always)]
    fn for_each_letter<E>(
        &self,
        word: &[u8],
        mut visit: impl FnMut(char, bool) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.script == Script::Bytes {
            for (&byte, count) in word.iter().zip(1..) {
                visit(BYTES_CHAR_LOOKUP[usize::from(byte)], count == word.len())?;
            }
            return Ok(());
        }
        // Only steps after ByteLevel cut inside characters, so this loses nothing.
        let mut letters = simdutf8::basic::from_utf8(word).unwrap_or_default().chars();
        while let Some(letter) = letters.next() {
            let is_metaspace = letter == ' ' && self.script == Script::Metaspace;
            let letter = if is_metaspace { METASPACE } else { letter };
            visit(letter, letters.as_str().is_empty())?;
        }
        Ok(())
    }

    /// The id of the token that is this whole word. `written` is working memory.
    pub fn whole(&self, word: &[u8], written: &mut Vec<u8>) -> Option<u32> {
        if word.len() > self.longest {
            return None;
        }
        // No letter takes more than three times the bytes that it stands for.
        written.resize(3 * self.longest + MAX_CHAR_BYTES, 0);
        let mut length = 0;
        if self.script == Script::Bytes {
            for &byte in word {
                let (letter, bytes) = self.byte_letters[usize::from(byte)];
                written[length..length + 2].copy_from_slice(&letter);
                length += usize::from(bytes);
            }
        } else {
            let Ok(()) = self.for_each_letter(word, |letter, _| {
                length += letter.encode_utf8(&mut written[length..]).len();
                Ok::<_, std::convert::Infallible>(())
            });
        }
        self.tokens.id_of_bytes(&written[..length])
    }

    /// As in `tokenizers`, a letter that cannot be spelled is left out where there is no unknown
    /// token, and an unknown token waits for the next letter that is in the vocabulary.
    #[inline(always)]
    pub fn spell<E: From<Unencodable>>(
        &self,
        word: &[u8],
        written: &mut String,
        mut visit: impl FnMut(u32) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut waiting, mut is_first) = (None, true);
        self.for_each_letter(word, |letter, is_last| {
            let mut known = self.letter_id(letter);
            if known.is_none() {
                written.clear();
                written.push_str(if is_first { "" } else { &self.prefix });
                written.push(letter);
                written.push_str(if is_last { &self.suffix } else { "" });
                if letter as usize >= self.letter_ids.len() {
                    known = self.tokens.id(written);
                }
            }
            is_first = false;
            let bytes = written.bytes().map(|byte| self.fallback[usize::from(byte)]);
            if let Some(id) = known {
                waiting.take().map_or(Ok(()), &mut visit)?;
                visit(id)
            } else if bytes.clone().all(|id| id.is_some()) {
                bytes.flatten().try_for_each(&mut visit)
            } else if let Some(unknown) = self.unknown {
                let lacking = || Unencodable::from("the tokenizer lacks its own unknown token");
                let earlier = waiting.replace(unknown.ok_or_else(lacking)?);
                earlier
                    .filter(|_| !self.fuse_unknown)
                    .map_or(Ok(()), &mut visit)
            } else {
                Ok(())
            }
        })?;
        waiting.map_or(Ok(()), visit)
    }
}
