//! A keyed permutation in constant memory: a Feistel network, walked until it lands in range.

use std::ops::Range;

use crate::Result;
use crate::base::error::check_index;
use crate::base::mixing::derive;

const ROUNDS: u64 = 8;
/// Narrower networks reach too few of the permutations of a short list.
const LEAST_BITS: u32 = 8;

fn permute(len: u64, key: u64, mut value: u64) -> u64 {
    let bits = (64 - (len - 1).leading_zeros()).max(LEAST_BITS);
    loop {
        let (mut high_bits, mut low_bits) = (bits / 2, bits - bits / 2);
        for round in 0..ROUNDS {
            let (high, low) = (value >> low_bits, value & ((1 << low_bits) - 1));
            let scrambled = (high ^ derive(derive(key, round), low)) & ((1 << high_bits) - 1);
            value = low << high_bits | scrambled;
            (high_bits, low_bits) = (low_bits, high_bits);
        }
        if value < len {
            return value;
        }
    }
}

#[derive(Clone, Copy)]
pub struct Shuffle {
    len: u64,
    key: u64,
    block: Option<u64>,
    window: Option<u64>,
}

impl Shuffle {
    /// `words` make the key. With `block`, runs of that many are shuffled, and then each within.
    pub fn new(len: u64, words: impl IntoIterator<Item = u64>, block: Option<u64>) -> Self {
        Self {
            len,
            key: words.into_iter().fold(0, derive),
            block: block.filter(|block| (1..len).contains(block)),
            window: None,
        }
    }

    /// With `window`, that many runs are open at a time, and each gives a value in turn.
    pub fn with_window(self, window: Option<u64>) -> Self {
        let window = window.filter(|&window| window > 0);
        Self { window, ..self }
    }

    pub fn at_each(&self, positions: Range<u64>) -> Result<Vec<i64>> {
        positions
            .map(|position| Ok(self.at(check_index("position", position, self.len)?) as i64))
            .collect()
    }

    /// `position` is below the length.
    pub fn at(&self, position: u64) -> u64 {
        let Some(block) = self.block else {
            return permute(self.len, self.key, position);
        };
        let (run, offset) = match self.window {
            Some(window) => self.place_in_windows(position, block, window),
            None => self.place_in_runs(position, block),
        };
        let start = run * block;
        let size = block.min(self.len - start);
        start + permute(size, derive(self.key, ROUNDS + 1 + run), offset)
    }

    /// The run of a position and its place in that run, where each run is served to its end.
    fn place_in_runs(&self, position: u64, block: u64) -> (u64, u64) {
        // The short last run takes its turn at a keyed place among the whole ones.
        let (whole, short) = (self.len / block, self.len % block);
        let short_start = derive(self.key, ROUNDS) % (whole + 1) * block;
        let position = match position.checked_sub(short_start) {
            Some(offset) if offset < short => return (whole, offset),
            Some(_) => position - short,
            None => position,
        };
        (permute(whole, self.key, position / block), position % block)
    }

    /// The same, where `window` runs at a time take turns.
    fn place_in_windows(&self, position: u64, block: u64, window: u64) -> (u64, u64) {
        let whole = self.len / block;
        // The short run goes last, since within a window it would put the others out of step.
        if position / block == whole {
            return (whole, position % block);
        }
        // Dividing twice avoids `window * block`, which may overflow.
        let runs_before = position / block / window * window;
        let open_runs = window.min(whole - runs_before);
        let within = position - runs_before * block;
        let run = permute(whole, self.key, runs_before + within % open_runs);
        (run, within / open_runs)
    }
}
