//! Encodes a caller's list of texts, outside any pack.

use std::sync::Mutex;

use super::{CacheSize, EncodeScratch, Tokenizer};
use crate::base::buffer::Buffer;
use crate::base::control::Control;
use crate::{Error, Result};

/// Keeps one tokenizer's word caches warm between calls. Its lock is only ever tried, never waited
/// for, so that a fork cannot inherit a wait.
#[derive(Default)]
pub struct ScratchPool(Mutex<Vec<EncodeScratch>>);

impl ScratchPool {
    fn take(&self) -> Option<EncodeScratch> {
        self.0.try_lock().ok()?.pop()
    }

    fn give_back(&self, scratch: EncodeScratch) {
        if let Ok(mut spare) = self.0.try_lock() {
            spare.push(scratch);
        }
    }
}

pub struct EncodedTexts {
    /// All ids end to end, as the tokenizer's dtype.
    pub tokens: Vec<u8>,
    /// Where each text starts, and the last ends, in tokens.
    pub offsets: Vec<i64>,
}

impl Tokenizer {
    pub fn encode_texts(
        &self,
        texts: &[impl AsRef<str>],
        pool: &ScratchPool,
    ) -> Result<EncodedTexts> {
        let mut scratch = match pool.take() {
            Some(scratch) => scratch,
            None => self.scratch(CacheSize::SMALL)?,
        };
        let (mut tokens, mut offsets) = (Buffer::default(), vec![0]);
        let control = Control::default();
        for (index, text) in texts.iter().enumerate() {
            let failed = |cause| Error::Source(format!("text {index} cannot be encoded: {cause}"));
            self.encode(text.as_ref(), &mut scratch, &control, &mut tokens)
                .map_err(failed)?;
            offsets.push((tokens.len / self.dtype.bytes()) as i64);
        }
        pool.give_back(scratch);
        Ok(EncodedTexts {
            tokens: tokens.filled().to_vec(),
            offsets,
        })
    }
}
