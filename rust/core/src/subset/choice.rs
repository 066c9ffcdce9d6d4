//! The ways in which a view takes documents from another.

use std::path::Path;

use crate::Result;
use crate::base::bits::ones;
use crate::base::error::check_index;
use crate::order::Shuffle;
use crate::store::Documents;

/// A gap costs as much memory as several picks, and every process has its own.
const DOCUMENTS_FOR_EACH_GAP: u64 = 256;

pub enum Choice<'a> {
    /// So many, from `start` on.
    Stepped {
        start: i64,
        step: i64,
        len: u64,
    },
    Listed(&'a [i64]),
    /// A bit for each document, from the lowest of each byte up.
    Flagged(&'a [u8]),
    /// The indices rise.
    Without(&'a [i64]),
    Shuffled {
        seed: u64,
    },
}

impl Choice<'_> {
    /// Any table is kept at `cache` and shared through it, or without one held in memory.
    pub fn of(&self, all: &Documents, cache: Option<&Path>) -> Result<Documents> {
        match *self {
            Self::Stepped {
                start,
                step: 1,
                len,
            } if len > 0 => {
                let start = check_index("document", start, all.len)?;
                check_index("document", start + len - 1, all.len)?;
                all.runs(std::iter::once(start..start + len), cache)
            }
            Self::Stepped { start, step, len } => all.picked(
                (0..len as i64).map(|count| (start + count * step) as u64),
                cache,
            ),
            Self::Listed(indices) => all.picked(indices.iter().map(|&index| index as u64), cache),
            Self::Flagged(flags) => all.picked(set_bits(flags), cache),
            Self::Without(gaps) => {
                for &gap in gaps {
                    check_index("document", gap, all.len)?;
                }
                let ends = gaps.iter().map(|&gap| gap as u64);
                let starts = [0].into_iter().chain(ends.clone().map(|gap| gap + 1));
                let runs = starts
                    .zip(ends.chain([all.len]))
                    .map(|(start, end)| start..end);
                match gaps.len() as u64 <= all.len / DOCUMENTS_FOR_EACH_GAP {
                    true => all.runs(runs, cache),
                    false => all.picked(runs.flatten(), cache),
                }
            }
            Self::Shuffled { seed } => {
                let shuffle = Shuffle::new(all.len, [seed], None);
                all.picked((0..all.len).map(|position| shuffle.at(position)), cache)
            }
        }
    }
}

fn set_bits(flags: &[u8]) -> impl Iterator<Item = u64> {
    (0..)
        .step_by(64)
        .zip(flags.chunks(8))
        .flat_map(|(first, bytes)| {
            let mut word = [0; 8];
            word[..bytes.len()].copy_from_slice(bytes);
            ones(u64::from_le_bytes(word)).map(move |bit| first + bit as u64)
        })
}
