//! The parts that a row is made of.

use std::ops::Range;

use crate::store::{DocumentRef, StoredTokens};

/// A document's part within one row.
pub struct Piece<'a> {
    pub document: u64,
    /// The document's number in its whole split.
    pub number: u64,
    /// Markers that go before and after the stored tokens.
    pub bos: Option<u32>,
    pub eos: Option<u32>,
    pub stored: StoredTokens<'a>,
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
    pub fn of(document: &DocumentRef<'a>, tokens: Range<u64>) -> Self {
        Self {
            document: document.index,
            number: document.number,
            bos: None,
            eos: None,
            offset: tokens.start,
            stored: document.part(tokens),
        }
    }

    pub fn extent(&self) -> PieceExtent {
        let stored = self.stored.count();
        PieceExtent {
            document: self.document,
            end: self.offset + stored,
            tokens: stored + u64::from(self.bos.is_some()) + u64::from(self.eos.is_some()),
        }
    }
}
