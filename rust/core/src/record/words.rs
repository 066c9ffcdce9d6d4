//! Records of plain text, stored as their words: for training a tokenizer on a whole corpus.

use super::{Encoded, TextEncoder};
use crate::base::buffer::Buffer;
use crate::base::control::Control;
use crate::encode::{SplitScratch, Tokenizer, Unencodable};
use crate::train::{Backlog, store_words};

pub struct TextAsWords<'a> {
    pub tokenizer: &'a Tokenizer,
    pub scratch: SplitScratch,
    pub backlog: &'a Backlog,
    pub control: &'a Control,
}

impl TextEncoder for TextAsWords<'_> {
    fn encode(&mut self, text: &str, out: &mut Buffer) -> Result<Option<Encoded>, Unencodable> {
        // This text may yet be dropped, so the thread counts those that have been kept instead.
        self.backlog.work_off(self.control);
        store_words(text, self.tokenizer, &mut self.scratch, self.control, out)?;
        Ok(Some(Encoded::default()))
    }
}
