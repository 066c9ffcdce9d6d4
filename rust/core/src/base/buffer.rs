//! Reusable bytes.

use std::ops::Range;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::memory;

/// A buffer larger than this served a giant document, and is not kept for the next block.
const KEPT_BYTES: usize = 16 << 20;

/// Bytes that stay initialised between blocks, so that refilling them costs no clearing.
#[derive(Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    pub len: usize,
}

impl Buffer {
    pub fn clear(&mut self) {
        self.len = 0;
        if self.bytes.len() > KEPT_BYTES {
            self.bytes = Vec::new();
        }
    }

    pub fn remove_start(&mut self, count: usize) {
        self.bytes.copy_within(count..self.len, 0);
        self.len -= count;
    }

    pub fn filled(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// `count` writable bytes after the filled ones.
    pub fn spare(&mut self, count: usize) -> &mut [u8] {
        let end = self.len + count;
        if self.bytes.len() < end {
            self.grow(end);
        }
        &mut self.bytes[self.len..end]
    }

    /// The filled bytes, and `count` more of no meaning.
    pub fn with_spare(&mut self, count: usize) -> &[u8] {
        self.spare(count);
        &self.bytes[..self.len + count]
    }

    #[cold]
    fn grow(&mut self, size: usize) {
        let more = size - self.bytes.len();
        memory::reserve(&mut self.bytes, more);
        self.bytes.resize(size, 0);
    }

    pub fn push(&mut self, bytes: &[u8]) -> Range<usize> {
        self.spare(bytes.len()).copy_from_slice(bytes);
        self.len += bytes.len();
        self.len - bytes.len()..self.len
    }
}

impl Serialize for Buffer {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(self.filled())
    }
}

impl<'de> Deserialize<'de> for Buffer {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let bytes = memory::copy_of(<&[u8]>::deserialize(input)?);
        Ok(Self {
            len: bytes.len(),
            bytes,
        })
    }
}
