//! Texts with their words marked, as bytes: the form in which they wait to be kept or dropped.
//!
//! They are a run of stretches. Each has its numbers of words and of bytes as `u32`, a byte for
//! each word's length, and the text. A word too long for that byte ends its stretch.

use std::ops::Range;

use tk_encode::pipeline::Span;

use super::counts::WORDS_AT_ONCE;
use super::pieces::pieces;
use crate::base::buffer::Buffer;
use crate::base::control::Control;
use crate::base::error::Unencodable;
use crate::encode::{SplitScratch, Tokenizer};

/// The tokenizer's words must leave no text out.
pub fn store_words(
    text: &str,
    tokenizer: &Tokenizer,
    scratch: &mut SplitScratch,
    control: &Control,
    out: &mut Buffer,
) -> Result<(), Unencodable> {
    for piece in pieces(text) {
        for words in tokenizer.find_words(piece, scratch)?.chunks(WORDS_AT_ONCE) {
            control.check()?;
            for stretch in words.split_inclusive(|word| word.end - word.start > u8::MAX.into()) {
                store_stretch(piece.as_bytes(), stretch, out);
            }
        }
    }
    Ok(())
}

fn store_stretch(text: &[u8], words: &[Span], out: &mut Buffer) {
    let (start, end) = (words[0].start, words[words.len() - 1].end);
    out.push(&(words.len() as u32).to_le_bytes());
    out.push(&(end - start).to_le_bytes());
    for (length, word) in out.spare(words.len()).iter_mut().zip(words) {
        *length = (word.end - word.start) as u8;
    }
    out.len += words.len();
    out.push(&text[start as usize..end as usize]);
}

pub struct StoredWords<'a> {
    lengths: &'a [u8],
    end: usize,
    /// It runs on past the last word.
    pub text: &'a [u8],
}

impl<'a> StoredWords<'a> {
    /// Takes the first stretch off `stored`.
    pub fn take(stored: &mut &'a [u8]) -> Option<Self> {
        let mut take_number = || {
            let (bytes, rest) = stored.split_first_chunk()?;
            *stored = rest;
            Some(u32::from_le_bytes(*bytes) as usize)
        };
        let (words, end) = (take_number()?, take_number()?);
        let (lengths, text) = stored.split_at(words);
        *stored = &text[end..];
        Some(Self { lengths, end, text })
    }

    pub fn words(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        let mut start = 0;
        self.lengths
            .iter()
            .enumerate()
            .map(move |(number, &length)| {
                let is_last = number + 1 == self.lengths.len();
                let end = if is_last {
                    self.end
                } else {
                    start + usize::from(length)
                };
                std::mem::replace(&mut start, end)..end
            })
    }
}
