//! Words as numbers: sixteen bytes at a time, and hashed.

use crate::base::bits::FIRST_BYTES;
use tk_encode::pipeline::Span;

pub const CHUNK: usize = 16;

/// The sixteen bytes from `start` on, with anything in place of those past the end.
#[inline(always)]
pub fn chunk_at(text: &[u8], start: usize) -> u128 {
    match text.get(start..start + CHUNK).and_then(<[u8]>::first_chunk) {
        Some(bytes) => u128::from_le_bytes(*bytes),
        None => near_the_end(text, text.len() - start),
    }
}

/// The last `count` bytes of `text`, fewer than sixteen.
#[cold]
fn near_the_end(text: &[u8], count: usize) -> u128 {
    match text.last_chunk() {
        Some(last) => u128::from_le_bytes(*last) >> (8 * (CHUNK - count.max(1))),
        None => text[text.len() - count..]
            .iter()
            .rfold(0, |bytes, &byte| bytes << 8 | u128::from(byte)),
    }
}

/// The word's bytes, filled up with zeros.
#[inline(always)]
pub fn chunks_of(text: &[u8], word: Span) -> impl Iterator<Item = u128> {
    let (mut start, end) = (word.start as usize, word.end as usize);
    std::iter::from_fn(move || {
        let at = Some(start).filter(|&at| at < end)?;
        start += CHUNK;
        Some(chunk_at(text, at) & FIRST_BYTES[(end - at).min(CHUNK)])
    })
}

#[inline(always)]
pub fn hash(chunk: u128) -> u64 {
    let [low, high] = [chunk as u64, (chunk >> 64) as u64];
    let product =
        u128::from(low ^ 0x243f_6a88_85a3_08d3) * u128::from(high ^ 0x9e37_79b9_7f4a_7c15);
    (product >> 64) as u64 ^ product as u64
}

#[inline(always)]
pub fn hash_of_word(text: &[u8], word: Span) -> u64 {
    let length = word.range().len() as u64;
    chunks_of(text, word).fold(length << 56, |so_far, chunk| {
        hash(chunk ^ u128::from(so_far))
    })
}
