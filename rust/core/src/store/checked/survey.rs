//! Finds out what many rows or documents need, so that it is fetched together and not in turn.
//!
//! A *survey* here is a trial reading that waits for no download. It has nothing to do with the
//! survey of a pack.

use super::needs::{self, Need, taking_notes};
use super::reading::fetch;
use crate::{Error, Result};

/// Each round follows one more step through the offsets, and few rows take more than three.
const MOST_ROUNDS: usize = 8;

/// What `look` expects for each of so many items, in their order. Whatever it has to read to know
/// that is fetched on the way.
pub fn survey(items: usize, mut look: impl FnMut(usize) -> Result<()>) -> Result<Vec<Need>> {
    let (mut left, mut expected): (Vec<_>, _) = ((0..items).collect(), Vec::new());
    for _ in 0..MOST_ROUNDS {
        let (_, notes) = taking_notes(|| {
            left.retain(|&item| {
                needs::turn_to(item);
                // Any other fault is left for the real reading to meet.
                matches!(look(item), Err(Error::Absent))
            });
        });
        expected.extend(notes.expected);
        if left.is_empty() {
            break;
        }
        fetch(&notes.absent)?;
    }
    expected.sort_by_key(|need| need.item);
    Ok(expected)
}

/// Fetches all that `look` reads or expects.
pub fn fetch_for(items: usize, look: impl FnMut(usize) -> Result<()>) -> Result<()> {
    fetch(&survey(items, look)?)
}

/// Runs `read`, which needs what `look` finds for each item. While all is at hand, it costs nothing.
pub fn with_blocks_at_hand<T>(
    items: usize,
    look: impl FnMut(usize) -> Result<()>,
    mut read: impl FnMut() -> Result<T>,
) -> Result<T> {
    match taking_notes(&mut read).0 {
        Err(Error::Absent) => fetch_for(items, look).and_then(|()| read()),
        outcome => outcome,
    }
}
