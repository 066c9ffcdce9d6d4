//! A hash of documents in order that does not depend on where shards are cut: a polynomial over
//! the documents' own hashes, so the values of two runs give the value of both together.

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::base::hex_number;

const PRIME: u128 = (1 << 127) - 1;
const BASE: u128 = 0x243f_6a88_85a3_08d3_1319_8a2e_0370_7344;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct DocumentsHash(#[serde(with = "hex_number")] u128);

fn reduce(value: u128) -> u128 {
    let folded = (value & PRIME) + (value >> 127);
    if folded >= PRIME {
        folded - PRIME
    } else {
        folded
    }
}

fn multiply(left: u128, right: u128) -> u128 {
    let halves = |value: u128| (value >> 64, value & u128::from(u64::MAX));
    let ((a, b), (c, d)) = (halves(left), halves(right));
    let middle = a * d + b * c;
    let (low, carry) = (b * d).overflowing_add(middle << 64);
    let high = a * c + (middle >> 64) + u128::from(carry);
    // 2^128 is 2 modulo the prime.
    reduce(reduce(low) + reduce(high << 1))
}

fn base_to_the(mut exponent: u64) -> u128 {
    let (mut power, mut square) = (1, BASE);
    while exponent > 0 {
        if exponent % 2 == 1 {
            power = multiply(power, square);
        }
        square = multiply(square, square);
        exponent /= 2;
    }
    power
}

impl DocumentsHash {
    /// One document, given as its stored bytes.
    pub fn of(tokens: &[u8]) -> Self {
        Self(reduce(XxHash3_128::oneshot(tokens)))
    }

    /// One document that has entries in side files: its ids, its mask, and any entry as a pair.
    pub fn of_parts(parts: [&[u8]; 3]) -> Self {
        let mut hasher = XxHash3_128::new();
        parts.iter().for_each(|part| hasher.write(part));
        Self(reduce(hasher.finish_128()))
    }

    /// One document, with its entry in each side file that there is.
    pub fn of_entries(tokens: &[u8], mask: Option<&[u8]>, pair: Option<&[u8; 8]>) -> Self {
        match mask {
            None => Self::of(tokens),
            Some(mask) => Self::of_parts([tokens, mask, pair.map_or(&[], |pair| pair)]),
        }
    }

    pub fn push(&mut self, document: Self) {
        self.0 = reduce(multiply(self.0, BASE) + document.0);
    }

    /// Goes on with a run of so many documents.
    pub fn append(&mut self, documents: u64, run: Self) {
        self.0 = reduce(multiply(self.0, base_to_the(documents)) + reduce(run.0));
    }

    /// The hash of several runs end to end. Each comes with its number of documents.
    pub fn joined(runs: impl IntoIterator<Item = (u64, Self)>) -> Self {
        let mut total = Self::default();
        for (documents, run) in runs {
            total.append(documents, run);
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_join_into_the_hash_of_all_their_documents_wherever_they_are_cut() {
        let documents: Vec<_> = (0..=255).map(|byte| DocumentsHash::of(&[byte])).collect();
        let hash_of = |run: &[DocumentsHash]| {
            let mut hash = DocumentsHash::default();
            run.iter().for_each(|&document| hash.push(document));
            (run.len() as u64, hash)
        };
        for size in [1, 2, 7, 100, 256] {
            let joined = DocumentsHash::joined(documents.chunks(size).map(hash_of));
            assert_eq!(joined, hash_of(&documents).1);
        }
    }

    #[test]
    fn multiplies_like_doubling_and_adding() {
        let mut random = fastrand::Rng::with_seed(7);
        for round in 0..500 {
            let [left, right] = [(); 2].map(|()| {
                if round == 0 {
                    PRIME - 1
                } else {
                    random.u128(..PRIME)
                }
            });
            let step = |sum: u128, bit: u32| (sum * 2 % PRIME + left * (right >> bit & 1)) % PRIME;
            assert_eq!(multiply(left, right), (0..127).rev().fold(0, step));
        }
    }
}
