//! A stored document as text, of which only the parts that are asked for are decoded.

use std::borrow::Cow;
use std::ops::Range;

use crate::base::token::Dtype;
use crate::encode::Spellings;
use crate::store::{DocumentRef, Documents};
use crate::{Error, Result};

/// The tokens between the markers of a document, or of one side of a pair.
pub struct StoredText<'a> {
    stored: &'a [u8],
    pub dtype: Dtype,
    spellings: &'a Spellings,
    document: &'a DocumentRef<'a>,
    /// How many of the document's tokens come before these.
    offset: u64,
}

/// What `look` finds in the first of a document's texts in which it finds anything.
#[inline]
pub fn first_found<T>(
    documents: &Documents,
    document: &DocumentRef,
    spellings: &Spellings,
    mut look: impl FnMut(&StoredText) -> Result<Option<T>>,
) -> Result<Option<T>> {
    let sides = match document.is_pair() {
        true => document.sides()?,
        false => [0..document.len, 0..0],
    };
    for side in sides {
        let body = documents.markers.between(side);
        if body.is_empty() {
            continue;
        }
        let text = StoredText {
            stored: &document.part(body.clone()).ids()?,
            dtype: documents.dtype,
            spellings,
            document,
            offset: body.start,
        };
        if let Some(found) = look(&text)? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// With U+FFFD for whatever is no UTF-8, as `docs.text` has it.
pub fn mended(decoded: &[u8]) -> Cow<'_, str> {
    let sound = simdutf8::basic::from_utf8(decoded);
    sound.map_or_else(|_| String::from_utf8_lossy(decoded), Cow::Borrowed)
}

impl StoredText<'_> {
    #[inline]
    pub fn tokens(&self) -> usize {
        self.stored.len() / self.dtype.bytes()
    }

    #[inline]
    pub fn stored(&self, tokens: Range<usize>) -> &[u8] {
        &self.stored[tokens.start * self.dtype.bytes()..tokens.end * self.dtype.bytes()]
    }

    #[inline]
    fn id(&self, position: usize) -> u32 {
        match self.dtype {
            Dtype::Uint16 => u16::from_le_bytes(self.stored.as_chunks().0[position]).into(),
            Dtype::Uint32 => u32::from_le_bytes(self.stored.as_chunks().0[position]),
        }
    }

    #[inline]
    pub fn spelling(&self, position: usize) -> Result<&[u8]> {
        let spelling = self.spellings.of(self.id(position), position == 0);
        spelling.ok_or_else(|| self.bad_id(position))
    }

    /// Replaces `text` by that of some tokens. It may start and end inside a character.
    pub fn decode(&self, tokens: Range<usize>, text: &mut Vec<u8>) -> Result<()> {
        let edges = (tokens.start == 0, tokens.end == self.tokens());
        let ids = tokens.clone().map(|position| self.id(position));
        text.clear();
        let outcome = self.spellings.append(ids, edges, text);
        outcome.map_err(|within| self.bad_id(tokens.start + within))
    }

    /// `tokens` with at least so many `bytes` more on either side, as far as there are any.
    pub fn widened(&self, tokens: Range<usize>, bytes: usize) -> Result<Range<usize>> {
        let Range { mut start, mut end } = tokens;
        let (mut before, mut after) = (0, 0);
        while start > 0 && before < bytes {
            start -= 1;
            before += self.spelling(start)?.len();
        }
        while end < self.tokens() && after < bytes {
            after += self.spelling(end)?.len();
            end += 1;
        }
        Ok(start..end)
    }

    #[cold]
    fn bad_id(&self, position: usize) -> Error {
        let (id, limit) = (self.id(position), self.spellings.size() as u64);
        (self.document).bad_id(self.offset + position as u64, id, limit)
    }
}
