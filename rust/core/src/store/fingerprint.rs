//! A hash of documents in order that does not depend on where shards are cut: a polynomial over
//! the documents' own hashes, so the values of two runs give the value of both together.

use serde::Serialize;
use twox_hash::XxHash3_128;

const PRIME: u128 = (1 << 127) - 1;
const BASE: u128 = 0x243f_6a88_85a3_08d3_1319_8a2e_0370_7344;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct DocumentsHash(#[serde(with = "crate::read::hex")] u128);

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

impl DocumentsHash {
    /// One document, given as its stored bytes.
    pub fn of(tokens: &[u8]) -> Self {
        Self(reduce(XxHash3_128::oneshot(tokens)))
    }

    pub fn push(&mut self, document: Self) {
        self.0 = reduce(multiply(self.0, BASE) + document.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
