//! The MinHash bands of a text. Near copies very likely share one, and other texts do not.
//! `docs/format.md` has the rule.

use crate::base::backports::array_windows;
use crate::base::mixing::derive;
use crate::base::vectors::Vectors;

pub const BANDS: usize = 12;
const SHINGLE_WORDS: usize = 5;
/// A similarity of 0.95 takes 48.
const MOST_ROWS: usize = 64;
/// Rows that are worked on together. Two groups cover the default, and one fills AVX2's registers.
const GROUP_ROWS: usize = 56;
/// Shingles that are hashed before each group of rows goes over them.
const BATCH_SHINGLES: usize = 1024;

/// A key for each band. Each is odd, and the keys of different bands never meet but by chance.
pub type Bands = [u64; BANDS];
type RowGroup = [u32; GROUP_ROWS];

/// One thread's means of working out bands.
pub struct MinHasher {
    band_rows: usize,
    multipliers: Vec<RowGroup>,
    least: Vec<RowGroup>,
    /// The low and high halves of their hashes.
    shingles: Vec<[u32; 2]>,
    vectors: Vectors,
}

impl MinHasher {
    pub fn new(similarity: f64) -> Self {
        let band_rows = band_rows(similarity);
        let groups = (BANDS * band_rows).div_ceil(GROUP_ROWS);
        let group = |index| std::array::from_fn(|row| multiplier(index * GROUP_ROWS + row));
        Self {
            band_rows,
            multipliers: (0..groups).map(group).collect(),
            least: vec![[0; GROUP_ROWS]; groups],
            shingles: vec![[0; 2]; BATCH_SHINGLES],
            vectors: Vectors::best(),
        }
    }

    /// None for fewer words than a shingle has.
    pub fn bands(&mut self, words: &[u64]) -> Option<Bands> {
        if words.len() < SHINGLE_WORDS {
            return None;
        }
        self.vectors.run(
            #[inline(always)]
            |_| self.find_least(words),
        );
        let least = self.least.as_flattened();
        let mut keys: Bands = std::array::from_fn(|band| (band as u64) << 32);
        // The bands go side by side, so that none waits for its own last product.
        for row in 0..self.band_rows {
            for (band, key) in keys.iter_mut().enumerate() {
                *key = derive(*key, u64::from(least[band * self.band_rows + row]));
            }
        }
        Some(keys.map(|key| key | 1))
    }

    #[inline(always)]
    fn find_least(&mut self, words: &[u64]) {
        self.least.fill([u32::MAX; GROUP_ROWS]);
        let count = words.len() + 1 - SHINGLE_WORDS;
        for first in (0..count).step_by(BATCH_SHINGLES) {
            let shingles = &mut self.shingles[..BATCH_SHINGLES.min(count - first)];
            for (halves, words) in shingles.iter_mut().zip(array_windows(&words[first..])) {
                let hash = hash_shingle(words);
                *halves = [hash as u32, (hash >> 32) as u32];
            }
            for (least, multipliers) in self.least.iter_mut().zip(&self.multipliers) {
                *least = lowered(*least, multipliers, shingles);
            }
        }
    }
}

/// Both halves of a hash count. With 32 bits, short texts would meet by chance in a large corpus.
#[inline(always)]
fn lowered(mut least: RowGroup, multipliers: &RowGroup, shingles: &[[u32; 2]]) -> RowGroup {
    for &[low, high] in shingles {
        for (least, multiplier) in least.iter_mut().zip(multipliers) {
            *least = low.wrapping_mul(*multiplier).wrapping_add(high).min(*least);
        }
    }
    least
}

/// The whole number nearest to the `rows` at which `similarity` is `(1 / BANDS) ^ (1 / rows)`.
/// Products are the same on every platform, which logarithms are not.
fn band_rows(similarity: f64) -> usize {
    // The square of `BANDS * similarity ^ (rows + 1/2)`.
    let mut square = (BANDS * BANDS) as f64 * similarity;
    let is_nearest = |_: &usize| {
        square *= similarity * similarity;
        square <= 1.0
    };
    (1..MOST_ROWS).find(is_nearest).unwrap_or(MOST_ROWS)
}

fn multiplier(row: usize) -> u32 {
    derive(0, row as u64) as u32 | 1
}

#[inline(always)]
fn hash_shingle(words: &[u64; SHINGLE_WORDS]) -> u64 {
    let add = |sum: u64, word: &u64| sum.rotate_left(13).wrapping_add(*word);
    derive(words.iter().fold(0, add), 0)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::super::words::WordHashes;
    use super::*;

    fn naive_bands(words: &[u64], rows: usize) -> Option<Bands> {
        let least = |row| {
            let hashes = array_windows(words).map(hash_shingle);
            let value = |hash: u64| {
                hash.wrapping_mul(multiplier(row).into())
                    .wrapping_add(hash >> 32)
            };
            hashes.map(|hash| value(hash) % (1 << 32)).min()
        };
        let mut keys = [0; BANDS];
        for (band, key) in keys.iter_mut().enumerate() {
            let values: Option<Vec<u64>> = (band * rows..(band + 1) * rows).map(least).collect();
            *key = values?.into_iter().fold((band as u64) << 32, derive) | 1;
        }
        Some(keys)
    }

    #[test]
    fn every_width_agrees_with_naive() {
        let mut random = fastrand::Rng::with_seed(1);
        let around_batches = [BATCH_SHINGLES + 3..BATCH_SHINGLES + 7, 3000..3001, 0..12];
        for (similarity, rows) in [(0.5, 4), (0.75, 9), (0.95, 48)] {
            let mut hasher = MinHasher::new(similarity);
            for length in around_batches.clone().into_iter().flatten() {
                let words: Vec<u64> = (0..length).map(|_| random.u64(..)).collect();
                let expected = naive_bands(&words, rows);
                assert_eq!(expected.is_none(), length < 5);
                for vectors in Vectors::available() {
                    hasher.vectors = vectors;
                    assert_eq!(hasher.bands(&words), expected, "{vectors:?} {length}");
                }
            }
        }
    }

    #[test]
    fn rows_are_the_nearest_to_the_similarity() {
        for thousandths in 500..=950 {
            let similarity = f64::from(thousandths) / 1000.0;
            let exact = (BANDS as f64).ln() / -similarity.ln();
            assert_eq!(band_rows(similarity), exact.round() as usize);
        }
    }

    /// The same numbers are in `docs/format.md`.
    #[test]
    fn bands_are_fixed() {
        let mut words = WordHashes::default();
        words.extend("Don't re-pack the Café's 2 文書, internationalisation!");
        assert_eq!(words.hashes()[0], 0x2fd6_0909_4632_4cd2);
        for (similarity, first, last) in [
            (0.5, 0x19d7_8ef8_46d6_6ad5, 0x8367_9d0a_fcd9_98fd),
            (0.75, 0x3a82_eace_fb43_603d, 0x9497_bd0f_c75c_acc3),
            (0.95, 0xc791_c776_784f_a69b, 0x78e8_98bf_13dd_d749),
        ] {
            let bands = MinHasher::new(similarity).bands(words.hashes()).unwrap();
            assert_eq!((bands[0], bands[BANDS - 1]), (first, last));
        }
    }

    /// Rows that depend on one another would bend the curve, and most for few shingles.
    #[test]
    fn bands_agree_as_often_as_independent_rows_would() {
        const PAIRS: usize = 4000;
        let (mut random, mut hasher) = (fastrand::Rng::with_seed(2), MinHasher::new(0.75));
        for (shared, own) in [
            (1, 1),
            (2, 1),
            (3, 1),
            (9, 1),
            (30, 70),
            (60, 40),
            (150, 50),
        ] {
            let is_found = |_: &usize| {
                let words: Vec<u64> = (0..shared + own + 4).map(|_| random.u64(..)).collect();
                let [whole, part] = [0, own].map(|from| hasher.bands(&words[from..]).unwrap());
                whole.iter().zip(part).any(|(left, right)| *left == right)
            };
            let found = (0..PAIRS).filter(is_found).count() as f64;
            let jaccard = shared as f64 / (shared + own) as f64;
            let chance = 1.0 - (1.0 - jaccard.powi(9)).powi(BANDS as i32);
            let expected = chance * PAIRS as f64;
            let allowed = 4.0 * (expected * (1.0 - chance)).sqrt() + 1.0;
            assert!(
                (found - expected).abs() < allowed,
                "{jaccard}: {found} for {expected}"
            );
        }
    }

    /// With a 32-bit hash of each shingle, about ten pairs of these would meet.
    #[test]
    fn keys_of_one_shingle_are_distinct_and_fill_both_ends() {
        const TEXTS: usize = 300_000;
        let (mut words, mut hasher) = (WordHashes::default(), MinHasher::new(0.5));
        let (mut keys, mut tops, mut bottoms) = (HashSet::new(), [0; 256], [0; 256]);
        for number in 0..TEXTS {
            words.clear();
            words.extend(&format!("this is text number {number}"));
            let key = hasher.bands(words.hashes()).unwrap()[0];
            assert!(keys.insert(key));
            tops[(key >> 56) as usize] += 1;
            bottoms[(key >> 1) as usize % 256] += 1;
        }
        let is_even = |count: &usize| count.abs_diff(TEXTS / 256) < 170;
        assert!(tops.iter().chain(&bottoms).all(is_even));
    }
}
