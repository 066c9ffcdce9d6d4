//! The MinHash bands of a text. Near copies very likely share one, and other texts do not.

use twox_hash::XxHash3_128;

pub const BANDS: usize = 12;
const SHINGLE_WORDS: usize = 5;

/// A key for each band. Each is odd, and the keys of different bands never meet but by chance.
pub type Bands = [u64; BANDS];

/// One thread's means of working out bands.
pub struct MinHasher {
    rows: u64,
}

impl MinHasher {
    pub fn new(similarity: f64) -> Self {
        let rows = (BANDS as f64).ln() / -similarity.ln();
        Self {
            rows: rows.round() as u64,
        }
    }

    /// None for fewer words than a shingle has.
    pub fn bands(&mut self, words: &[u64]) -> Option<Bands> {
        let hash = |seed, words| XxHash3_128::oneshot_with_seed(seed, bytemuck::cast_slice(words));
        let least = |seed| words.windows(SHINGLE_WORDS).map(|it| hash(seed, it)).min();
        let mut bands = [0; BANDS];
        for (band, key) in (0..).zip(&mut bands) {
            for row in 0..self.rows {
                *key ^= least(band * self.rows + row)? as u64;
            }
            *key |= 1;
        }
        Some(bands)
    }
}
