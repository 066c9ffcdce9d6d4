//! Finds added tokens in text. The engine's own search takes a 32-bit digest as proof of a match,
//! so at corpus scale it would now and then swallow some text.

use std::collections::HashSet;

use aho_corasick::{AhoCorasick, Anchored, Input, Match, MatchKind, StartKind};
use memchr::memmem::Finder;
use tk_encode::pipeline::{PipelineNormalizer, normalize_all};

use super::Unencodable;
use super::vocabulary::AddedToken;

/// The tokens that are looked for in raw text, or those for normalised text.
pub struct AddedTokens {
    tokens: Vec<AddedToken>,
    parse_special: bool,
    patterns: AhoCorasick,
    /// What all the patterns start with. It is the faster thing to search for.
    prefix: Box<Finder<'static>>,
}

pub enum TextPart<'t> {
    Token(u32),
    /// Never empty. With its offset in the whole.
    Text(&'t str, usize),
}

impl AddedTokens {
    /// None if no text can yield any of them. The others still hide the tokens that they overlap.
    pub fn new<'a>(
        tokens: impl Iterator<Item = &'a AddedToken>,
        normalizers: &[PipelineNormalizer],
        parse_special: bool,
    ) -> Result<Option<Self>, Unencodable> {
        let tokens: Vec<_> = tokens.cloned().collect();
        if tokens.iter().all(|token| token.special && !parse_special) {
            return Ok(None);
        }
        let spell = |token: &AddedToken| Ok(normalize_all(normalizers, &token.content, 0)?.into());
        let spelled: Vec<String> = tokens
            .iter()
            .map(spell)
            .collect::<Result<_, Unencodable>>()?;
        let mut distinct = HashSet::from([""]);
        if !spelled.iter().all(|pattern| distinct.insert(pattern)) {
            return Err("its normaliser empties an added token, or makes two alike".into());
        }
        // 0.23 looks for the next token also in the whitespace that the last has stripped.
        let strips = |token: &AddedToken| token.rstrip && (parse_special || !token.special);
        let starts_with_space = |pattern: &String| pattern.starts_with(char::is_whitespace);
        if tokens.iter().any(strips) && spelled.iter().any(starts_with_space) {
            return Err("an added token strips the start of another".into());
        }
        let first = spelled[0].as_bytes();
        let shared = |other: &String| {
            other
                .bytes()
                .zip(first)
                .take_while(|(a, b)| a == *b)
                .count()
        };
        let prefix = &first[..spelled.iter().map(shared).min().unwrap_or(0)];
        let patterns = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .start_kind(if prefix.is_empty() {
                StartKind::Unanchored
            } else {
                StartKind::Anchored
            })
            .build(&spelled)?;
        Ok(Some(Self {
            prefix: Finder::new(prefix).into_owned().into(),
            tokens,
            parse_special,
            patterns,
        }))
    }

    fn find(&self, text: &str, mut from: usize) -> Option<Match> {
        let input = Input::new(text);
        if self.prefix.needle().is_empty() {
            return self.patterns.find(input.range(from..));
        }
        loop {
            from += self.prefix.find(&text.as_bytes()[from..])?;
            match self
                .patterns
                .find(input.clone().range(from..).anchored(Anchored::Yes))
            {
                None => from += 1,
                found => return found,
            }
        }
    }
}

/// Hands `visit` the added tokens of `text` and what lies between them, in order.
/// Without `has_specials`, the special ones are text even to a tokenizer that parses them.
#[inline(always)]
pub fn divide<'t>(
    added: Option<&AddedTokens>,
    text: &'t str,
    has_specials: bool,
    mut visit: impl FnMut(TextPart<'t>) -> Result<(), Unencodable>,
) -> Result<(), Unencodable> {
    let (mut done, mut searched) = (0, 0);
    while let Some(added) = added
        && let Some(found) = added.find(text, searched)
    {
        let token = &added.tokens[found.pattern()];
        searched = found.end();
        if token.special && !(added.parse_special && has_specials) {
            continue;
        }
        let before = &text[done..found.start()];
        let before = if token.lstrip {
            before.trim_end()
        } else {
            before
        };
        if !before.is_empty() {
            visit(TextPart::Text(before, done))?;
        }
        visit(TextPart::Token(token.id))?;
        if token.rstrip {
            searched = text.len() - text[searched..].trim_start().len();
        }
        done = searched;
    }
    match &text[done..] {
        "" => Ok(()),
        rest => visit(TextPart::Text(rest, done)),
    }
}
