//! A string that is sought. Only the stretches of tokens that a filter passes are decoded.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use memchr::memmem::Finder;

use super::Sought;
use super::filter::TokenFilter;
use super::text::{StoredText, first_found, mended};
use crate::base::backports::MAX_CHAR_BYTES;
use crate::encode::Spellings;
use crate::store::{DocumentRef, Documents};
use crate::{Error, Result};

const LEAST_STRETCH_TOKENS: usize = 32;
/// On either side of a match.
const CONTEXT_BYTES: usize = 48;

pub struct Phrase {
    /// A document matches if it holds any of them.
    forms: Vec<PhraseForm>,
    spellings: Arc<Spellings>,
}

struct PhraseForm {
    finder: Finder<'static>,
    /// There is none for a text with U+FFFD, which also stands for any bytes that are no UTF-8.
    filter: Option<TokenFilter>,
}

/// The first match in a document. Where more text lies beyond `before` or `after`, they have `...`.
pub struct Excerpt {
    before: String,
    matched: String,
    after: String,
}

impl Excerpt {
    /// As one inert line, with the match between `marks`.
    pub fn line(&self, marks: (&str, &str)) -> String {
        let mut line = String::with_capacity(self.matched.len() + 4 * CONTEXT_BYTES);
        push_inert(&self.before, &mut line);
        line.push_str(marks.0);
        push_inert(&self.matched, &mut line);
        line.push_str(marks.1);
        push_inert(&self.after, &mut line);
        line
    }
}

/// The twin of Python's `printable.inert`, which would take longer than the search itself.
fn push_inert(text: &str, out: &mut String) {
    let mut done = 0;
    for (at, character) in text.char_indices() {
        let escape = match character {
            '\t' => Cow::Borrowed(r"\t"),
            '\n' => r"\n".into(),
            '\r' => r"\r".into(),
            '\0'..='\x1f' | '\x7f'..='\u{9f}' => format!(r"\x{:02x}", u32::from(character)).into(),
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                format!(r"\u{:04x}", u32::from(character)).into()
            }
            _ => continue,
        };
        out.extend([&text[done..at], &escape]);
        done = at + character.len_utf8();
    }
    out.push_str(&text[done..]);
}

impl Phrase {
    pub fn new(forms: &[String], spellings: Arc<Spellings>) -> Result<Self> {
        if forms.iter().any(String::is_empty) {
            return Err(Error::Argument("the text to search for is empty".into()));
        }
        let form = |text: &String| PhraseForm {
            finder: Finder::new(text).into_owned(),
            filter: (!text.contains(char::REPLACEMENT_CHARACTER))
                .then(|| TokenFilter::new(text.as_bytes(), &spellings)),
        };
        let forms = forms.iter().map(form).collect();
        Ok(Self { forms, spellings })
    }

    /// What `describe` makes of the first form that the document holds, and the tokens around it.
    fn find<T>(
        &self,
        documents: &Documents,
        document: &DocumentRef,
        decoded: &mut Vec<u8>,
        describe: impl Fn(&PhraseForm, &StoredText, Range<usize>, &mut Vec<u8>) -> Result<T>,
    ) -> Result<Option<T>> {
        first_found(documents, document, &self.spellings, |text| {
            for form in &self.forms {
                if let Some(tokens) = form.tokens_around(text, decoded)? {
                    return describe(form, text, tokens, decoded).map(Some);
                }
            }
            Ok(None)
        })
    }
}

impl Sought for Phrase {
    type Scratch = Vec<u8>;
    type Finding = Excerpt;

    fn is_in(
        &self,
        documents: &Documents,
        document: &DocumentRef,
        decoded: &mut Vec<u8>,
    ) -> Result<bool> {
        let found = self.find(documents, document, decoded, |_, _, _, _| Ok(()))?;
        Ok(found.is_some())
    }

    fn finding(
        &self,
        documents: &Documents,
        document: &DocumentRef,
        decoded: &mut Vec<u8>,
    ) -> Result<Option<Excerpt>> {
        self.find(documents, document, decoded, PhraseForm::excerpt)
    }
}

impl PhraseForm {
    /// Some tokens that hold the first match.
    #[inline]
    fn tokens_around(
        &self,
        text: &StoredText,
        decoded: &mut Vec<u8>,
    ) -> Result<Option<Range<usize>>> {
        let Some(filter) = &self.filter else {
            text.decode(0..text.tokens(), decoded)?;
            let found = self.finder.find(mended(decoded).as_bytes());
            return Ok(found.map(|_| 0..text.tokens()));
        };
        let length = self.finder.needle().len();
        // Stretches grow with the string, so that their margins never cost much more than they do.
        let stretch_tokens = LEAST_STRETCH_TOKENS.max(length);
        let mut state = filter.start(text.spelling(0)?);
        for start in (0..text.tokens()).step_by(stretch_tokens) {
            let end = text.tokens().min(start + stretch_tokens);
            if filter.passes(&mut state, text.dtype, text.stored(start.max(1)..end)) {
                let tokens = text.widened(start..end, length)?;
                text.decode(tokens.clone(), decoded)?;
                if self.finder.find(decoded).is_some() {
                    return Ok(Some(tokens));
                }
            }
        }
        Ok(None)
    }

    fn excerpt(
        &self,
        text: &StoredText,
        tokens: Range<usize>,
        decoded: &mut Vec<u8>,
    ) -> Result<Excerpt> {
        // A little more shows that the text goes on, and hides a character that is cut in two.
        let margin = CONTEXT_BYTES + MAX_CHAR_BYTES;
        text.decode(text.widened(tokens, margin)?, decoded)?;
        let around = mended(decoded);
        let start = self.finder.find(around.as_bytes());
        let start = start.ok_or_else(|| Error::internal("a match has gone"))?;
        let (before, rest) = around.split_at(start);
        let (matched, after) = rest.split_at(self.finder.needle().len());
        let first = before.ceil_char_boundary(start.saturating_sub(CONTEXT_BYTES));
        let end = after.floor_char_boundary(CONTEXT_BYTES);
        let dots = |is_cut: bool| if is_cut { "..." } else { "" };
        Ok(Excerpt {
            before: [dots(first > 0), &before[first..]].concat(),
            matched: matched.into(),
            after: [&after[..end], dots(end < after.len())].concat(),
        })
    }
}
