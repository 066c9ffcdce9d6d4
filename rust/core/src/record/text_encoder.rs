//! The contract of the encoders of plain text: to ids, to words, or verbatim.

use serde::{Deserialize, Serialize};

use super::field;
use crate::Result;
use crate::base::buffer::Buffer;
use crate::encode::Unencodable;
use crate::read::{Reading, Record};
use crate::store::DocumentsHash;

/// What is known of a document whose bytes have been stored.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Encoded {
    /// Markers included.
    pub tokens: u64,
    pub tokens_hash: DocumentsHash,
    /// The model made a marker's id out of the text.
    pub has_marker: bool,
}

/// One thread's means of turning texts into stored documents.
pub trait TextEncoder {
    /// The text that filters, dedup and splits see, or None if the record has only nulls.
    /// An error makes it a bad record.
    fn content<'r>(
        &self,
        record: &Record<'r>,
        reading: &Reading,
    ) -> Result<Option<&'r str>, String> {
        field::text_of(record, reading)
    }

    /// Whether each document needs its text's hash, even where selection does not.
    fn needs_text_hashes(&self) -> bool {
        false
    }

    /// Whether `look_ahead` must see a block's texts before `encode` gets them, in the same order.
    fn works_by_block(&self) -> bool {
        false
    }

    fn look_ahead(&mut self, _texts: &[&str]) -> Result<()> {
        Ok(())
    }

    /// Appends the document to `out`, or gives None if the text has no tokens. After None or an
    /// error, what was appended is void.
    fn encode(&mut self, text: &str, out: &mut Buffer) -> Result<Option<Encoded>, Unencodable>;
}
