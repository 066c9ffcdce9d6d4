//! How much text each token stands for, which is what tells where in its ids a place of a text is.

use aho_corasick::{AhoCorasick, MatchKind};

use super::Vocabulary;
use super::spaces::METASPACE;
use super::vocabulary::AddedToken;
use crate::base::memory;
use crate::{Error, Result};

pub struct Surfaces {
    /// By id, in bytes of the normalised text.
    lengths: Vec<u32>,
    /// The same up to 255, in a table that is small enough to stay in the processor's cache.
    short_lengths: Vec<u8>,
    are_special: Vec<bool>,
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
        let spelling = TokenSpelling {
            is_byte_level,
            prefix: settings["model"]["continuing_subword_prefix"]
                .as_str()
                .unwrap_or_default(),
            suffix: settings["model"]["end_of_word_suffix"]
                .as_str()
                .unwrap_or_default(),
        };
        let size = vocabulary.largest_id as usize + 1;
        let (mut lengths, mut are_special) = (vec![0; size], vec![false; size]);
        for (token, id) in vocabulary.tokens.iter() {
            lengths[id as usize] = spelling.length_of(token) as u32;
        }
        for token in &vocabulary.added {
            lengths[token.id as usize] = token.content.len() as u32;
            are_special[token.id as usize] = token.special;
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
            short_lengths: lengths.iter().map(|&it| it.min(255) as u8).collect(),
            lengths,
            are_special,
            specials,
            special_texts,
            are_exact: is_byte_level && adds_nothing,
        })
    }

    /// Where each of the tokens ends, if they are laid end to end.
    pub fn ends_of(&self, ids: &[u32], ends: &mut Vec<u32>) {
        let mut end: u32 = 0;
        ends.clear();
        memory::reserve(ends, ids.len());
        ends.resize(ids.len(), 0);
        for (slot, &id) in ends.iter_mut().zip(ids) {
            end = end.wrapping_add(match self.short_lengths[id as usize] {
                u8::MAX => self.lengths[id as usize],
                length => length.into(),
            });
            *slot = end;
        }
    }

    #[inline]
    pub fn is_special(&self, id: u32) -> bool {
        self.are_special[id as usize]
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

/// What a vocabulary's tokens have beside their text.
struct TokenSpelling<'v> {
    is_byte_level: bool,
    prefix: &'v str,
    suffix: &'v str,
}

impl TokenSpelling<'_> {
    fn length_of(&self, token: &str) -> usize {
        let token = token.strip_prefix(self.prefix).unwrap_or(token);
        let token = token.strip_suffix(self.suffix).unwrap_or(token);
        if self.is_byte_level {
            return token.chars().count();
        }
        if token.len() == 6 && token.starts_with("<0x") && token.ends_with('>') {
            return 1;
        }
        let width = |letter: char| match letter {
            METASPACE => 1,
            _ => letter.len_utf8(),
        };
        token.chars().map(width).sum()
    }
}
