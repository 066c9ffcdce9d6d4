//! How `padded` and `best-fit` cut a document into pieces, and which of those they keep.

use std::ops::Range;

use super::{LayoutStats, Overflow};
use crate::base::token::Markers;
use crate::store::DocumentRef;
use crate::{Error, Result};

pub struct Cutter {
    /// How many tokens of text a piece holds.
    room: u64,
    /// How many markers each piece leaves room for, and how many of those go before its text.
    markers: u64,
    bos: u64,
}

impl Cutter {
    /// Pieces of `width` tokens, whatever these are.
    pub fn bare(width: u64) -> Self {
        Self {
            room: width,
            markers: 0,
            bos: 0,
        }
    }

    /// Each piece starts with BOS, and leaves room for EOS.
    pub fn between(markers: Markers, width: u64) -> Result<Self> {
        let count = markers.count();
        if width <= count {
            return Err(Error::Argument(format!(
                "a padded row of {width} leaves no room beside {count} markers"
            )));
        }
        Ok(Self {
            room: width - count,
            markers: count,
            bos: markers.bos.is_some().into(),
        })
    }

    /// How many pieces a document of `length` tokens makes.
    #[inline]
    pub fn count(&self, length: u64) -> u64 {
        match length.saturating_sub(self.markers) {
            text if text <= self.room => length.min(1),
            text => text.div_ceil(self.room),
        }
    }

    /// The stored tokens of one of those pieces, counted from the document's start.
    #[inline]
    pub fn tokens(&self, length: u64, number: u64) -> Range<u64> {
        let text = self.bos + number * self.room;
        let start = if number == 0 { 0 } else { text };
        let is_last = number + 1 == self.count(length);
        start..if is_last { length } else { text + self.room }
    }

    /// The numbers of those of the first `count` pieces that have a token to predict.
    /// A whole document always has one, so only the mask of one that is cut is read.
    #[inline]
    pub fn with_targets<'a>(
        &self,
        count: u64,
        document: &DocumentRef<'a>,
    ) -> Result<impl Iterator<Item = u64> + use<'_, 'a>> {
        let is_cut = count > 0 && self.count(document.len) > 1;
        let mask = if is_cut {
            document.whole().mask()?
        } else {
            None
        };
        Ok((0..count).filter(move |&number| {
            mask.as_ref().is_none_or(|mask| {
                let tokens = self.tokens(mask.len() as u64, number);
                // Nothing predicts a piece's first token, which in later pieces may be a new BOS.
                let first = tokens.start + u64::from(number == 0 || self.bos == 0);
                mask[first as usize..tokens.end as usize].contains(&1)
            })
        }))
    }

    /// Counts a document in `stats`, and says what is kept of it.
    #[inline]
    pub fn admit(
        &self,
        stats: &mut LayoutStats,
        overflow: Overflow,
        document: &DocumentRef,
    ) -> Result<Admitted> {
        let length = document.len;
        let pieces = self.count(length);
        if pieces == 1 {
            stats.tokens += length;
            return Ok(Admitted {
                among_first: 1,
                pieces: 1,
            });
        }
        let among_first = match overflow {
            Overflow::Error if pieces > 1 => {
                return Err(Error::Source(format!(
                    "document {} has {length} tokens and does not fit a row. \
                     Raise seq_len, or choose overflow=\"split\", \"truncate\" or \"drop\"",
                    document.number
                )));
            }
            Overflow::Split => pieces,
            Overflow::Truncate | Overflow::TruncateText => pieces.min(1),
            Overflow::Drop | Overflow::Error => 0,
        };
        let (mut kept, mut stored, mut repeated) = (0, 0, 0);
        if document.is_masked() {
            for number in self.with_targets(among_first, document)? {
                let tokens = self.tokens(length, number);
                kept += 1;
                stored += tokens.end - tokens.start;
                repeated += if number == 0 { 0 } else { self.bos };
            }
        } else if let Some(last) = among_first.checked_sub(1) {
            (kept, stored, repeated) =
                (among_first, self.tokens(length, last).end, last * self.bos);
        }
        if overflow == Overflow::TruncateText && kept > 0 {
            // The document's EOS is not lost.
            stored += self.markers - self.bos;
        }
        match overflow {
            _ if kept == 0 => stats.documents_dropped += 1,
            Overflow::Truncate | Overflow::TruncateText => stats.documents_truncated += 1,
            _ => stats.documents_cut += 1,
        }
        stats.tokens += stored + repeated;
        stats.tokens_repeated += repeated;
        stats.tokens_dropped += length - stored;
        Ok(Admitted {
            among_first,
            pieces: kept,
        })
    }
}

/// So many of a document's pieces are kept: those `with_targets` among its first few.
pub struct Admitted {
    pub among_first: u64,
    pub pieces: u64,
}
