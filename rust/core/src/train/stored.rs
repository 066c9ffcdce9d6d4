//! Texts with their words marked, as bytes: the form in which they wait to be kept or dropped.
//!
//! They are a run of stretches. Each has its number of words, where each word ends, and the text.
//! The numbers are `u32`.

use std::ops::Range;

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
            let (start, end) = (words[0].start, words[words.len() - 1].end);
            out.push(&(words.len() as u32).to_le_bytes());
            let (ends, _) = out.spare(4 * words.len()).as_chunks_mut();
            for (stored, word) in ends.iter_mut().zip(words) {
                *stored = (word.end - start).to_le_bytes();
            }
            out.len += 4 * words.len();
            out.push(&piece.as_bytes()[start as usize..end as usize]);
        }
    }
    Ok(())
}

pub struct StoredWords<'a> {
    ends: &'a [[u8; 4]],
    /// It runs on past the last word.
    pub text: &'a [u8],
}

impl<'a> StoredWords<'a> {
    /// Takes the first stretch off `stored`.
    pub fn take(stored: &mut &'a [u8]) -> Option<Self> {
        let (count, rest) = stored.split_first_chunk()?;
        let (ends, text) = rest.split_at(4 * number(*count));
        let (ends, _) = ends.as_chunks();
        *stored = &text[number(*ends.last()?)..];
        Some(Self { ends, text })
    }

    pub fn words(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        let mut start = 0;
        let ends = self.ends.iter().map(|&end| number(end));
        ends.map(move |end| std::mem::replace(&mut start, end)..end)
    }
}

fn number(bytes: [u8; 4]) -> usize {
    u32::from_le_bytes(bytes) as usize
}
