//! What a layout makes of the documents, in numbers.

use serde::Serialize;

use super::Overflow;
use crate::{Error, Result};

/// The documents hold `tokens - tokens_repeated + tokens_dropped` tokens.
#[derive(Clone, Copy, Debug, Default, Serialize, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Stats {
    pub rows: u64,
    pub tokens: u64,
    pub tokens_repeated: u64,
    pub tokens_dropped: u64,
    pub documents_cut: u64,
    pub documents_truncated: u64,
    pub documents_dropped: u64,
}

impl Stats {
    /// Counts a document of `length` tokens that takes `pieces` pieces, of which a first one has
    /// `first_length` tokens. Returns how many pieces are kept.
    #[inline]
    pub(super) fn admit(
        &mut self,
        overflow: Overflow,
        document: u64,
        length: u64,
        pieces: u64,
        first_length: u64,
    ) -> Result<u64> {
        let (kept_pieces, kept) = match overflow {
            _ if pieces == 1 => (1, length),
            Overflow::Error if pieces > 1 => {
                return Err(Error::Source(format!(
                    "document {document} has {length} tokens and does not fit a row. \
                     Raise seq_len, or choose overflow=\"split\", \"truncate\" or \"drop\""
                )));
            }
            Overflow::Split if pieces > 1 => {
                self.documents_cut += 1;
                (pieces, length)
            }
            Overflow::Truncate if pieces > 1 => {
                self.documents_truncated += 1;
                (1, first_length)
            }
            _ => {
                self.documents_dropped += 1;
                (0, 0)
            }
        };
        self.tokens += kept;
        self.tokens_dropped += length - kept;
        Ok(kept_pieces)
    }
}
