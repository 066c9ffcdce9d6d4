//! Hashes of runs of words, and a small set of them that says quickly what it lacks.

const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// A polynomial of the words' hashes, so that it can be rolled along a text.
pub fn hash_of_run(words: &[u64]) -> u64 {
    words.iter().fold(0, |hash, &word| followed_by(hash, word))
}

#[inline(always)]
pub fn followed_by(hash: u64, word: u64) -> u64 {
    hash.wrapping_mul(MULTIPLIER).wrapping_add(word)
}

/// The hash of each run of `length` words, which is at least 1.
#[inline(always)]
pub fn hashes_of_runs(words: &[u64], length: usize) -> impl Iterator<Item = u64> {
    let (head, lasts) = words.split_at(words.len().min(length - 1));
    let weight_of_first = MULTIPLIER.wrapping_pow(length as u32 - 1);
    let mut without_last = hash_of_run(head);
    words.iter().zip(lasts).map(move |(&first, &last)| {
        let hash = followed_by(without_last, last);
        without_last = hash.wrapping_sub(first.wrapping_mul(weight_of_first));
        hash
    })
}

/// A Bloom filter that keeps all four bits of a hash in one slot, so that a probe is one load.
/// It lets through about one in a thousand of the hashes that it lacks.
pub struct RunFilter(Vec<u64>);

impl RunFilter {
    const HASHES_IN_A_SLOT: usize = 2;
    /// With fewer it would be no faster, and wrong more often.
    const LEAST_SLOTS: usize = 1 << 10;

    pub fn of(hashes: &[u64]) -> Self {
        let slots = (hashes.len() / Self::HASHES_IN_A_SLOT).max(Self::LEAST_SLOTS);
        let mut filter = Self(vec![0; slots]);
        for &hash in hashes {
            let (slot, bits) = filter.place_of(hash);
            filter.0[slot] |= bits;
        }
        filter
    }

    #[inline(always)]
    pub fn may_hold(&self, hash: u64) -> bool {
        let (slot, bits) = self.place_of(hash);
        self.0[slot] & bits == bits
    }

    #[inline(always)]
    fn place_of(&self, hash: u64) -> (usize, u64) {
        let slot = (u128::from(hash) * self.0.len() as u128) >> 64;
        let bit = |shift: u32| 1_u64 << (hash >> shift & 63);
        (slot as usize, bit(8) | bit(14) | bit(20) | bit(26))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_holds_its_own_and_few_others() {
        let mut random = fastrand::Rng::with_seed(3);
        // Few distinct words make the runs as alike as those of real text.
        let vocabulary = Vec::from_iter((0..50).map(|_| random.u64(..)));
        let words = Vec::from_iter((0..200_007).map(|_| vocabulary[random.usize(..50)]));
        let hashes = Vec::from_iter(hashes_of_runs(&words, 8));
        assert_eq!(hashes, Vec::from_iter(words.windows(8).map(hash_of_run)));
        let (own, others) = hashes.split_at(100_000);
        let filter = RunFilter::of(own);
        assert!(own.iter().all(|&hash| filter.may_hold(hash)));
        assert!(others.iter().filter(|&&hash| filter.may_hold(hash)).count() < 200);
    }
}
