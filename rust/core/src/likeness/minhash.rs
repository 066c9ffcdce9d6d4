//! The MinHash bands of a text. Near copies very likely share one, and other texts do not.
//! `docs/format.md` has the rule.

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
                *key = mix(*key ^ u64::from(least[band * self.band_rows + row]));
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
            for (halves, words) in shingles.iter_mut().zip(words[first..].array_windows()) {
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
    mix(row as u64 + 1) as u32 | 1
}

#[inline(always)]
fn hash_shingle(words: &[u64; SHINGLE_WORDS]) -> u64 {
    let add = |sum: u64, word: &u64| sum.rotate_left(13).wrapping_add(*word);
    mix(words.iter().fold(0, add))
}

/// The last steps of SplitMix64.
#[inline(always)]
fn mix(mut value: u64) -> u64 {
    value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}
