//! A text as the words by which it is compared with others.

use twox_hash::XxHash3_128;

/// A hash for each word, which disregards case, accents and punctuation.
#[derive(Default)]
pub struct WordHashes(Vec<u64>);

impl WordHashes {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Adds the words of `text` at the end.
    pub fn extend(&mut self, text: &str) {
        let words = text.split(|character: char| !character.is_alphanumeric());
        for word in words.filter(|word| !word.is_empty()) {
            let hash = XxHash3_128::oneshot(word.to_lowercase().as_bytes());
            self.0.push(hash as u64);
        }
    }

    pub fn hashes(&self) -> &[u64] {
        &self.0
    }
}
