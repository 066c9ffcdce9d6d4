//! GPT-2's split pattern on ASCII text, with a bit for each byte. The engine takes any text, but it
//! is slower, above all on short ones, whose last bytes it goes through one by one.
//!
//! `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

use tk_encode::pipeline::Span;
use wide::u8x16;

use crate::base::lanes::{between, blocks, mask};
use crate::base::memory;

#[derive(Clone, Copy, Default)]
struct Classes {
    letter: u64,
    digit: u64,
    other: u64,
    white: u64,
    space: u64,
}

impl Classes {
    #[inline(always)]
    fn of(block: &[u8; 64]) -> Self {
        let letter = mask(block, |bytes| {
            between(bytes | u8x16::splat(0x20), b'a', b'z')
        });
        let digit = mask(block, |bytes| between(bytes, b'0', b'9'));
        let space = mask(block, |bytes| between(bytes, b' ', b' '));
        let white = space | mask(block, |bytes| between(bytes, b'\t', b'\r'));
        Self {
            letter,
            digit,
            other: !(letter | digit | white),
            white,
            space,
        }
    }

    /// Where words start, contractions aside.
    #[inline(always)]
    fn starts(self, before: Self, is_white_next: bool) -> u64 {
        let follows = |class: fn(Self) -> u64| class(self) << 1 | class(before) >> 63;
        let opens = |class: fn(Self) -> u64| class(self) & !follows(class);
        let runs = opens(|of| of.letter) | opens(|of| of.digit) | opens(|of| of.other);
        // The last of some whitespace stands alone, or if it is a space leads the next word.
        let last_white = self.white & !(self.white >> 1 | u64::from(is_white_next) << 63);
        runs & !follows(|of| of.space) | opens(|of| of.white) | last_white
    }
}

pub fn split_like_gpt2(text: &[u8], out: &mut Vec<Span>) {
    let (mut before, mut start) = (Classes::default(), 0);
    // What a contraction at the end of a block adds to the starts of the next, and takes from them.
    let (mut added, mut removed) = (0_u128, 0_u128);
    // Whitespace after the end leaves the text's own last whitespace whole.
    blocks(text, b'\n', |block, base| {
        let (classes, rest) = (Classes::of(block), &text[base..]);
        let is_white_next = matches!(rest.get(64), None | Some(b' ' | b'\t'..=b'\r'));
        let mut starts = classes.starts(before, is_white_next);
        let mut apostrophes = starts & mask(block, |bytes| between(bytes, b'\'', b'\''));
        while apostrophes != 0 {
            let at = apostrophes.trailing_zeros() as usize;
            apostrophes &= apostrophes - 1;
            let length = match rest[at + 1..] {
                [b's' | b't' | b'm' | b'd', ..] => 2,
                [b'r' | b'v', b'e', ..] | [b'l', b'l', ..] => 3,
                _ => continue,
            };
            removed |= 2 << at;
            added |= 1 << (at + length);
        }
        starts = (starts & !removed as u64 | added as u64) & !u64::from(base == 0);
        if rest.len() < 64 {
            starts = starts & ((1 << rest.len()) - 1) | 1 << rest.len();
        }
        memory::reserve(out, 64);
        out.extend((0..starts.count_ones()).map(|_| {
            let end = base as u32 + starts.trailing_zeros();
            starts &= starts - 1;
            Span {
                start: std::mem::replace(&mut start, end),
                end,
            }
        }));
        (before, added, removed) = (classes, added >> 64, removed >> 64);
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splits_like_the_pattern() {
        let pattern = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
        let regex = fancy_regex::Regex::new(pattern).unwrap();
        let (mut random, mut spans) = (fastrand::Rng::with_seed(11), Vec::new());
        let common = b"''' \n  stmdrvelll1.";
        for _ in 0..10_000 {
            let text: String = (0..random.usize(1..200))
                .map(|_| char::from(*common.get(random.usize(..22)).unwrap_or(&random.u8(..128))))
                .collect();
            spans.clear();
            split_like_gpt2(text.as_bytes(), &mut spans);
            let expected = regex.find_iter(&text).map(|found| found.unwrap().range());
            assert!(
                spans.iter().map(|span| span.range()).eq(expected),
                "{text:?}"
            );
        }
    }
}
