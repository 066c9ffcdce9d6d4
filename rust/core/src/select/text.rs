//! Whitespace as Python's `str.isspace` has it, and the hash that dedup and splits rest on.

use twox_hash::XxHash3_128;
use wide::u8x16;

use crate::base::lanes::between;
use crate::base::memory;

pub fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}

pub fn strip(text: &str) -> &str {
    text.trim_matches(is_space)
}

pub fn has_chars(text: &str, least: usize) -> bool {
    text.len() / 4 >= least || text.chars().count() >= least
}

/// XXH3-128 of `text` with its ends trimmed and each run of whitespace made one space.
pub fn collapsed_hash(text: &str, scratch: &mut Vec<u8>) -> u128 {
    let text = strip(text);
    if scratch.len() < text.len() + LANES {
        memory::reserve(scratch, text.len() + LANES - scratch.len());
        scratch.resize(text.len() + LANES, 0);
    }
    let length = collapse(text, scratch);
    XxHash3_128::oneshot(&scratch[..length])
}

const LANES: usize = 16;

/// A bit for each place where a space beyond ASCII may start. `bytes` has two to look ahead.
#[inline(always)]
fn wide_space_starts(bytes: &[u8; LANES + 2]) -> u32 {
    let from = |at: usize| u8x16::new(std::array::from_fn(|lane| bytes[at + lane]));
    let is = |at: usize, byte: u8| from(at).simd_eq(u8x16::splat(byte));
    let latin = is(0, 0xc2) & (is(1, 0x85) | is(1, 0xa0));
    let punctuation = is(0, 0xe2) & between(from(1), 0x80, 0x81);
    let ogham_or_ideographic = (is(0, 0xe1) | is(0, 0xe3) & is(1, 0x80)) & is(2, 0x80);
    (latin | punctuation | ogham_or_ideographic).to_bitmask()
}

fn collapse(text: &str, out: &mut [u8]) -> usize {
    let (mut at, mut length, mut after_space) = (0, 0, false);
    while at < text.len() {
        if let Some(ahead) = text.as_bytes()[at..].first_chunk::<{ LANES + 2 }>() {
            let bytes = u8x16::new(std::array::from_fn(|lane| ahead[lane]));
            if bytes.to_bitmask() == 0 || wide_space_starts(ahead) == 0 {
                let is_space = between(bytes, 0x09, 0x0d) | between(bytes, 0x1c, 0x20);
                let spaced = (bytes & !is_space | u8x16::splat(b' ') & is_space).to_array();
                let spaces = is_space.to_bitmask();
                let repeats = spaces & (spaces << 1 | u32::from(after_space));
                length += compact(spaced, repeats, &mut out[length..length + LANES]);
                after_space = spaces >> (LANES - 1) != 0;
                at += LANES;
                continue;
            }
        }
        let end = text.len().min(at + LANES);
        while at < end {
            let space = text
                .get(at..)
                .and_then(|rest| rest.chars().next())
                .filter(|&c| is_space(c));
            out[length] = if space.is_some() {
                b' '
            } else {
                text.as_bytes()[at]
            };
            length += usize::from(space.is_none() || !after_space);
            after_space = space.is_some();
            at += space.map_or(1, char::len_utf8);
        }
    }
    length
}

/// Writes the bytes whose bit in `dropped` is clear, and counts them.
#[inline(always)]
fn compact(bytes: [u8; LANES], dropped: u32, out: &mut [u8]) -> usize {
    out.copy_from_slice(&bytes);
    if dropped == 0 {
        return LANES;
    }
    let mut length = 0;
    for (lane, byte) in bytes.into_iter().enumerate() {
        out[length % LANES] = byte;
        length += (!dropped >> lane & 1) as usize;
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn collapses_like_split_and_join() {
        let mut alphabet: Vec<char> = ('\0'..='\u{3000}').filter(|&c| is_space(c)).collect();
        assert_eq!(alphabet.len(), 29);
        alphabet.extend("é’、\u{200b}\u{1681}😀\x08\x0e\x1b!".chars());
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let odd = random.u8(1..40);
            let pick = |_| match random.u8(..odd) {
                0 => alphabet[random.usize(..alphabet.len())],
                n => ['a', 'b', ' '][usize::from(n % 3)],
            };
            let text: String = (0..70).map(pick).collect();
            let words: Vec<&str> = text
                .split(is_space)
                .filter(|word| !word.is_empty())
                .collect();
            let expected = XxHash3_128::oneshot(words.join(" ").as_bytes());
            assert_eq!(collapsed_hash(&text, &mut Vec::new()), expected, "{text:?}");
        }
    }
}
