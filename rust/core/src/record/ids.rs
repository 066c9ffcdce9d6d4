//! Records of plain text, stored as a tokenizer's ids between markers.

use super::{Encoded, RecordEncoder};
use crate::Result;
use crate::base::buffer::Buffer;
use crate::base::control::Control;
use crate::base::token::IdFormat;
use crate::encode::{EncodeScratch, Tokenizer, Unencodable};
use crate::store::DocumentsHash;

/// The embedding program's tokenizer, for one that the engine has refused.
pub trait ForeignTokenizer: Sync {
    fn encode(&self, texts: &[&str]) -> Result<Vec<Result<Vec<u32>, Unencodable>>>;
}

/// Where the ids of a text come from.
pub enum IdSource<'a> {
    Native(&'a Tokenizer, Box<EncodeScratch>, &'a Control),
    /// With the ids of the block's texts that are still to come.
    Foreign(
        &'a dyn ForeignTokenizer,
        std::vec::IntoIter<Result<Vec<u32>, Unencodable>>,
    ),
}

pub struct TextAsIds<'a> {
    pub source: IdSource<'a>,
    pub ids: IdFormat,
}

impl RecordEncoder for TextAsIds<'_> {
    fn works_by_block(&self) -> bool {
        matches!(self.source, IdSource::Foreign(..))
    }

    fn look_ahead(&mut self, texts: &[&str]) -> Result<()> {
        if let IdSource::Foreign(tokenizer, coming) = &mut self.source {
            *coming = tokenizer.encode(texts)?.into_iter();
        }
        Ok(())
    }

    fn encode(&mut self, text: &str, out: &mut Buffer) -> Result<Option<Encoded>, Unencodable> {
        let (dtype, markers) = (self.ids.dtype, self.ids.markers());
        let start = out.len;
        dtype.store(markers.bos.as_slice(), out);
        let body_start = out.len;
        match &mut self.source {
            IdSource::Native(tokenizer, scratch, control) => {
                tokenizer.encode(text, scratch, control, out)?;
            }
            IdSource::Foreign(_, coming) => {
                let ids = coming.next().ok_or("no ids came back")?;
                dtype.store(&ids?, out);
            }
        }
        let body = &out.filled()[body_start..];
        if body.is_empty() {
            return Ok(None);
        }
        let has_marker = markers.ids().any(|id| dtype.contains(body, id));
        dtype.store(markers.eos.as_slice(), out);
        let stored = &out.filled()[start..];
        Ok(Some(Encoded {
            tokens: (stored.len() / dtype.bytes()) as u64,
            tokens_hash: DocumentsHash::of(stored),
            has_marker,
        }))
    }
}
