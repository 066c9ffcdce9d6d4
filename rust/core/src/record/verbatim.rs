//! Records of plain text that stay text: for a sample to train a tokenizer on, or for a `TextDataset`.

use super::{Encoded, TextEncoder};
use crate::base::buffer::Buffer;
use crate::encode::Unencodable;

pub struct Verbatim;

impl TextEncoder for Verbatim {
    /// A sample is drawn by the hashes of its texts.
    fn needs_text_hashes(&self) -> bool {
        true
    }

    fn encode(&mut self, text: &str, out: &mut Buffer) -> Result<Option<Encoded>, Unencodable> {
        out.push(text.as_bytes());
        Ok(Some(Encoded::default()))
    }
}
