//! Counts a thread's commonest words without a branch, so that the processor works on many at once.

use foldhash::fast::RandomState;

use super::word_table::ShortWord;
use crate::base::cpu::prefetch;

const PLACES: usize = 1 << 15;
/// The places of so many words are fetched from memory together.
pub const BATCH: usize = 128;

type Counted = (ShortWord, u64);
const VACANT: Counted = (ShortWord::EMPTY, 0);

/// Each word has one place, by its hash, and displaces whichever other is there.
pub struct RecentCounts {
    places: Vec<Counted>,
    displaced: [Counted; BATCH],
    hasher: RandomState,
}

impl Default for RecentCounts {
    fn default() -> Self {
        Self {
            places: vec![VACANT; PLACES],
            displaced: [VACANT; BATCH],
            hasher: RandomState::default(),
        }
    }
}

impl RecentCounts {
    /// Takes up to `BATCH` words, and gives those that they displace.
    pub fn add(&mut self, words: &[ShortWord]) -> &[Counted] {
        let (places, mut numbers) = (&mut self.places[..PLACES], [0; BATCH]);
        for (number, word) in numbers[..words.len()].iter_mut().zip(words) {
            *number = word.hash(&self.hasher) as usize % PLACES;
            prefetch(&places[*number]);
        }
        let mut filled = 0;
        for (&number, &word) in numbers.iter().zip(words) {
            let (known, count) = places[number];
            places[number] = (word, u64::from(known == word) * count + 1);
            self.displaced[filled] = (known, count);
            filled += usize::from((known != word) & (count > 0));
        }
        &self.displaced[..filled]
    }

    pub fn into_counted(mut self) -> Vec<Counted> {
        self.places.retain(|&(_, count)| count > 0);
        self.places
    }
}
