//! Records of plain text, stored as a tokenizer's ids between markers.

use super::{Encoded, TextEncoder};
use crate::Result;
use crate::base::buffer::Buffer;
use crate::base::control::Control;
use crate::base::token::{Dtype, IdFormat};
use crate::encode::{EncodeScratch, Fragment, Tokenizer, Unencodable};
use crate::store::DocumentsHash;

const NO_IDS: &str = "no ids came back";

/// The embedding program's tokenizer, for one that the engine has refused.
pub trait ForeignTokenizer: Sync {
    /// The fragments differ only in their texts.
    fn encode(&self, fragments: &[Fragment]) -> Result<Vec<Result<Vec<u32>, Unencodable>>>;
}

#[derive(Clone, Copy)]
pub enum AnyTokenizer<'a> {
    Native(&'a Tokenizer),
    Foreign(&'a dyn ForeignTokenizer),
}

/// One thread's means of getting the ids of a text.
pub enum IdSource<'a> {
    Native(&'a Tokenizer, Box<EncodeScratch>, &'a Control),
    Foreign(&'a dyn ForeignTokenizer),
}

impl<'a> AnyTokenizer<'a> {
    /// For one of so many threads.
    pub(super) fn source(self, threads: usize, control: &'a Control) -> Result<IdSource<'a>> {
        Ok(match self {
            Self::Native(tokenizer) => IdSource::Native(
                tokenizer,
                tokenizer.sharing_scratch(threads)?.into(),
                control,
            ),
            Self::Foreign(tokenizer) => IdSource::Foreign(tokenizer),
        })
    }
}

impl IdSource<'_> {
    pub fn encode(
        &mut self,
        fragment: Fragment,
        dtype: Dtype,
        out: &mut Buffer,
    ) -> Result<(), Unencodable> {
        match self {
            Self::Native(tokenizer, scratch, control) => {
                tokenizer.encode_fragment(fragment, scratch, control, out)
            }
            Self::Foreign(tokenizer) => {
                let ids = tokenizer.encode(&[fragment])?.pop();
                dtype.store(&ids.ok_or(NO_IDS)??, out);
                Ok(())
            }
        }
    }
}

pub struct TextAsIds<'a> {
    source: IdSource<'a>,
    ids: IdFormat,
    /// The ids that a foreign tokenizer has given the block's texts that are still to come.
    coming: std::vec::IntoIter<Result<Vec<u32>, Unencodable>>,
}

impl<'a> TextAsIds<'a> {
    pub fn new(source: IdSource<'a>, ids: IdFormat) -> Self {
        let coming = Default::default();
        Self {
            source,
            ids,
            coming,
        }
    }
}

impl TextEncoder for TextAsIds<'_> {
    fn works_by_block(&self) -> bool {
        matches!(self.source, IdSource::Foreign(..))
    }

    fn look_ahead(&mut self, texts: &[&str]) -> Result<()> {
        if let IdSource::Foreign(tokenizer) = self.source {
            let fragments: Vec<_> = texts.iter().map(|text| Fragment::whole(text)).collect();
            self.coming = tokenizer.encode(&fragments)?.into_iter();
        }
        Ok(())
    }

    fn encode(&mut self, text: &str, out: &mut Buffer) -> Result<Option<Encoded>, Unencodable> {
        let (dtype, markers) = (self.ids.dtype, self.ids.markers());
        let start = out.len;
        dtype.store(markers.bos.as_slice(), out);
        let body_start = out.len;
        match self.works_by_block() {
            true => dtype.store(&self.coming.next().ok_or(NO_IDS)??, out),
            false => self.source.encode(Fragment::whole(text), dtype, out)?,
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
