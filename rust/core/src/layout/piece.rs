//! The parts that a row is made of.

use std::ops::Range;

use crate::base::token::Dtype;
use crate::store::DocumentView;

/// A document's part within one row.
pub struct Piece<'a> {
    pub document: u64,
    /// The document's number in its whole split.
    pub number: u64,
    /// Markers that go before and after the stored tokens.
    pub bos: Option<u32>,
    pub eos: Option<u32>,
    pub stored: &'a [u8],
    /// A byte for each stored token, if the documents have a mask.
    pub mask: Option<&'a [u8]>,
    /// How many of the document's tokens come before the stored ones.
    pub offset: u64,
}

/// Where a piece lies in its document.
pub struct PieceExtent {
    pub document: u64,
    /// How many of the document's tokens lie up to the end of the piece.
    pub end: u64,
    /// How many places of the row it takes, any added markers included.
    pub tokens: u64,
}

impl<'a> Piece<'a> {
    /// Those tokens of a document, and no others.
    #[inline]
    pub fn of(document: &DocumentView<'a>, tokens: Range<u64>) -> Self {
        let offset = tokens.start;
        let (stored, mask) = document.part(tokens);
        Self {
            document: document.index,
            number: document.number,
            bos: None,
            eos: None,
            stored,
            mask,
            offset,
        }
    }

    pub fn extent(&self, dtype: Dtype) -> PieceExtent {
        let stored = (self.stored.len() / dtype.bytes()) as u64;
        PieceExtent {
            document: self.document,
            end: self.offset + stored,
            tokens: stored + u64::from(self.bos.is_some()) + u64::from(self.eos.is_some()),
        }
    }
}
