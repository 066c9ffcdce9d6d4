//! A text as the words by which it is compared with others. `docs/format.md` has the rule.

use super::respelling::{BLOCK_BYTES, respell};
use crate::base::bits::FIRST_BYTES;
use crate::base::memory;
use crate::base::vectors::Vectors;

/// A text is respelt about this much at a time, which stays in the processor's cache.
const PIECE_BYTES: usize = 8 << 10;

/// A hash for each word, which disregards case, accents and punctuation.
pub struct WordHashes {
    hashes: Vec<u64>,
    respelt: Vec<u8>,
    vectors: Vectors,
}

impl Default for WordHashes {
    fn default() -> Self {
        Self::with(Vectors::best())
    }
}

impl WordHashes {
    fn with(vectors: Vectors) -> Self {
        Self {
            hashes: Vec::new(),
            respelt: Vec::new(),
            vectors,
        }
    }

    pub fn clear(&mut self) {
        self.hashes.clear();
    }

    /// Adds the words of `text` at the end. No word continues from an earlier text.
    pub fn extend(&mut self, mut text: &str) {
        while !text.is_empty() {
            let piece;
            (piece, text) = text.split_at(piece_length(text));
            self.vectors.run(
                #[inline(always)]
                |vectors| {
                    let respelt = respell(vectors, piece, &mut self.respelt);
                    hash_words(vectors, respelt, &mut self.hashes);
                },
            );
        }
    }

    pub fn hashes(&self) -> &[u64] {
        &self.hashes
    }
}

/// The words of `text` as they are compared, one for each hash that [`WordHashes`] gives.
pub fn spelt_words(text: &str) -> Vec<String> {
    let mut buffer = Vec::new();
    let respelt = respell(Vectors::best(), text, &mut buffer);
    let mut words = Vec::new();
    for word in respelt.split(|&byte| is_separator(byte)) {
        if !word.is_empty() {
            memory::reserve(&mut words, 1);
            words.push(String::from_utf8_lossy(word).into_owned());
        }
    }
    words
}

fn is_separator(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && byte != b'\''
}

/// A piece ends at a separator, so that the cut changes no word.
fn piece_length(text: &str) -> usize {
    let further = text.bytes().skip(PIECE_BYTES).position(is_separator);
    further.map_or(text.len(), |further| PIECE_BYTES + further)
}

#[inline(always)]
fn hash_words(vectors: Vectors, respelt: &[u8], hashes: &mut Vec<u64>) {
    // The start of a word that has not ended in the blocks so far.
    let mut open = None;
    for (index, block) in respelt.as_chunks::<BLOCK_BYTES>().0.iter().enumerate() {
        let first_of = |bits: u64| index * BLOCK_BYTES + bits.trailing_zeros() as usize;
        let within = vectors.between(block, b'a', b'z')
            | vectors.between(block, b'0', b'9')
            | vectors.between(block, 0x80, 0xff);
        let follows = within << 1 | u64::from(open.is_some());
        let (mut starts, mut ends) = (within & !follows, follows & !within);
        if ends != 0 {
            // A word from an earlier block takes no start from this one.
            let mut start = open.take().unwrap_or_else(|| {
                let start = first_of(starts);
                starts &= starts - 1;
                start
            });
            memory::reserve(hashes, ends.count_ones() as usize);
            while ends != 0 {
                hashes.push(hash_word(&respelt[start..], first_of(ends) - start));
                ends &= ends - 1;
                start = first_of(starts);
                starts &= starts.wrapping_sub(1);
            }
            open = (within >> 63 != 0).then_some(start);
        } else if starts != 0 {
            open = Some(first_of(starts));
        }
    }
}

const STEP_BYTES: usize = 16;

/// Hashes the first `length` of `bytes`, which go on for at least a step after those.
#[inline(always)]
fn hash_word(mut bytes: &[u8], mut length: usize) -> u64 {
    let first = |bytes: &[u8]| u128::from_le_bytes(bytes[..STEP_BYTES].as_chunks().0[0]);
    let mut hash = 0;
    while length > STEP_BYTES {
        hash = absorb(hash, first(bytes));
        (bytes, length) = (&bytes[STEP_BYTES..], length - STEP_BYTES);
    }
    absorb(hash, first(bytes) & FIRST_BYTES[length])
}

#[inline(always)]
fn absorb(hash: u64, step: u128) -> u64 {
    // Neither constant is UTF-8, so no word cancels one.
    let low = step as u64 ^ 0x9e37_79b9_7f4a_7c15 ^ hash;
    let high = (step >> 64) as u64 ^ 0xbf58_476d_1ce4_e5b9;
    let product = u128::from(low) * u128::from(high);
    product as u64 ^ (product >> 64) as u64
}

#[cfg(test)]
mod tests {
    use super::super::characters::{WordPart, visit_parts};
    use super::*;

    fn naive_words(text: &str) -> Vec<String> {
        let (mut words, mut is_alone) = (vec![String::new()], false);
        for character in text.chars() {
            visit_parts(character, |part| {
                let (starts_word, letter) = match part {
                    WordPart::Separator => (true, None),
                    WordPart::Letter(letter) => (is_alone, Some(letter)),
                    WordPart::Alone(letter) => (true, Some(letter)),
                    WordPart::Sign(sign) => (false, Some(sign)),
                };
                if starts_word {
                    words.push(String::new());
                    is_alone = matches!(part, WordPart::Alone(_));
                }
                words.last_mut().unwrap().extend(letter);
            });
        }
        words.retain(|word| !word.is_empty());
        words
    }

    fn naive_hash(word: &str) -> u64 {
        word.as_bytes().chunks(STEP_BYTES).fold(0, |hash, bytes| {
            let mut step = [0; STEP_BYTES];
            step[..bytes.len()].copy_from_slice(bytes);
            absorb(hash, u128::from_le_bytes(step))
        })
    }

    fn assert_agrees_with_naive(text: &str) {
        let words = naive_words(text);
        assert_eq!(spelt_words(text), words, "{text:?}");
        let expected: Vec<u64> = words.iter().map(|word| naive_hash(word)).collect();
        for vectors in Vectors::available() {
            let mut hashes = WordHashes::with(vectors);
            hashes.extend(text);
            assert_eq!(hashes.hashes(), expected, "{vectors:?} {text:?}");
        }
    }

    #[test]
    fn words_disregard_how_they_are_written() {
        for (text, words) in [
            ("Don't, DON’T; dont", "dont dont dont"),
            (
                "well-known a.b(c_d)\0x\u{1f}y\u{a0}z",
                "well known a b c d x y z",
            ),
            (
                "Café cafe\u{301} ＣＡＦＥ ca\u{ad}fe",
                "cafe cafe cafe cafe",
            ),
            ("Straße ﬁn ΟΔΌΣ οδός İı Ёж", "strasse fin οδοσ οδοσ ii еж"),
            ("GPU2枚で、ｶﾞスー", "gpu2 枚 て カ ス ー"),
            (
                "한글x",
                "\u{1112}\u{1161}\u{11ab} \u{1100}\u{1173}\u{11af} x",
            ),
            ("\u{1112}\u{1161}\u{11ab}x", "\u{1112}\u{1161}\u{11ab} x"),
            ("किताब कातिब", "किताब कातिब"),
            ("ที่นี่มา", "ที่ นี่ ม า"),
            ("كَتَـب שָׁלוֹם", "كتب שלום"),
            (" … 😀 ' ", ""),
        ] {
            assert_eq!(spelt_words(text).join(" "), words);
        }
    }

    #[test]
    fn every_character_agrees_with_naive_in_every_position() {
        let all: Vec<char> = ('\0'..'\u{32400}')
            .chain('\u{e0000}'..'\u{e1000}')
            .collect();
        for some in all.chunks(64) {
            let around = |it| format!("a{it}\u{93e}字{it}\u{93e}b {it}{it}c");
            assert_agrees_with_naive(&some.iter().map(around).collect::<String>());
        }
        assert_agrees_with_naive(&"\u{fdfa}\u{10ffff}".repeat(1000));
        assert_agrees_with_naive(&"\u{fdfa}".repeat(1000));
    }

    #[test]
    fn random_texts_agree_with_naive() {
        let rare: Vec<char> = " \n\0'’.Z7Éßж字が한ำก\u{e48}\u{301}\u{93e}𠀀㍿"
            .chars()
            .collect();
        let mut random = fastrand::Rng::with_seed(5);
        for round in 0..3000 {
            let most = if round % 100 == 0 {
                4 * PIECE_BYTES
            } else {
                300
            };
            let (length, rarity) = (random.usize(..most), 1 << random.u32(..8));
            let pick = |_| match random.u32(..rarity) {
                0 => rare[random.usize(..rare.len())],
                _ => random.alphabetic(),
            };
            assert_agrees_with_naive(&(0..length).map(pick).collect::<String>());
        }
        assert_agrees_with_naive(&"it's".repeat(PIECE_BYTES));
    }
}
