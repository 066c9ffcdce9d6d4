//! How much text each token stands for, which is what tells where in its ids a place of a text is.

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;

use super::Vocabulary;
use super::spaces::METASPACE;
use super::vocabulary::AddedToken;
use crate::{Error, Result};

#[derive(Clone, Copy, Default)]
pub struct Surface {
    /// In bytes of the normalised text.
    pub length: u32,
    pub is_special: bool,
}

pub struct Surfaces {
    by_id: Vec<Surface>,
    specials: Vec<AddedToken>,
    special_texts: AhoCorasick,
    /// Whether the tokens of any text spell just that text.
    pub are_exact: bool,
}

/// A place where a text spells a special token.
#[derive(Clone)]
pub struct SpeltSpecial {
    pub range: std::ops::Range<usize>,
    pub id: u32,
    /// Whether it takes the whitespace before it, and that after it.
    pub strips: (bool, bool),
}

impl Surfaces {
    pub fn new(vocabulary: &Vocabulary) -> Result<Self> {
        let settings = &vocabulary.settings;
        let steps = format!("{}{}", settings["normalizer"], settings["pre_tokenizer"]);
        let is_byte_level = steps.contains(r#""ByteLevel""#);
        let mut by_id = vec![Surface::default(); vocabulary.largest_id as usize + 1];
        for (token, id) in vocabulary.tokens.iter() {
            by_id[id as usize].length = length_of(token, &settings["model"], is_byte_level) as u32;
        }
        for token in &vocabulary.added {
            by_id[token.id as usize] = Surface {
                length: token.content.len() as u32,
                is_special: token.special,
            };
        }
        let specials = vocabulary.added.iter().filter(|token| token.special);
        let specials: Vec<_> = specials.cloned().collect();
        let special_texts = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(specials.iter().map(|token| &token.content))
            .map_err(|error| Error::Tokenizer(error.to_string()))?;
        // Such a tokenizer can only lose bytes, and that shows in the total length.
        let adds_nothing = settings["normalizer"].is_null()
            && !steps.contains(r#""add_prefix_space":true"#)
            && !steps.contains(r#""Metaspace""#);
        Ok(Self {
            by_id,
            specials,
            special_texts,
            are_exact: is_byte_level && adds_nothing,
        })
    }

    #[inline]
    pub fn of(&self, id: u32) -> Surface {
        self.by_id.get(id as usize).copied().unwrap_or_default()
    }

    pub fn specials_in<'s>(&'s self, text: &'s str) -> impl Iterator<Item = SpeltSpecial> + 's {
        self.special_texts.find_iter(text).map(|found| {
            let token = &self.specials[found.pattern()];
            SpeltSpecial {
                range: found.range(),
                id: token.id,
                strips: (token.lstrip, token.rstrip),
            }
        })
    }
}

fn length_of(mut token: &str, model: &Value, is_byte_level: bool) -> usize {
    if let Some(prefix) = model["continuing_subword_prefix"].as_str() {
        token = token.strip_prefix(prefix).unwrap_or(token);
    }
    if let Some(suffix) = model["end_of_word_suffix"].as_str() {
        token = token.strip_suffix(suffix).unwrap_or(token);
    }
    if is_byte_level {
        return token.chars().count();
    }
    if token.len() == 6 && token.starts_with("<0x") && token.ends_with('>') {
        return 1;
    }
    let width = |letter: char| {
        if letter == METASPACE {
            1
        } else {
            letter.len_utf8()
        }
    };
    token.chars().map(width).sum()
}
