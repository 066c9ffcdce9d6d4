//! Which blocks of remote files some reading needs. While a thread takes notes, a read of a block
//! that is not at hand notes it and fails, so that many can then be fetched at once.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::file::CheckedFile;

/// A request costs about as much as a megabyte does, and several short ones use the network better.
pub const MOST_JOINED_BLOCKS: u64 = 32;

pub struct Need {
    /// The number of the row or document that it is for.
    pub item: usize,
    pub(super) file: Arc<CheckedFile>,
    pub(super) blocks: Range<u64>,
}

#[derive(Default)]
pub struct Notes {
    pub item: usize,
    /// Those without which the reading could not go on.
    pub absent: Vec<Need>,
    /// Those that will be read later. They may be at hand.
    pub expected: Vec<Need>,
}

thread_local! {
    static NOTES: RefCell<Option<Notes>> = const { RefCell::new(None) };
}

/// Ends the taking of notes, after a panic too.
struct TakingNotes;

impl Drop for TakingNotes {
    fn drop(&mut self) {
        NOTES.take();
    }
}

pub fn taking_notes<T>(read: impl FnOnce() -> T) -> (T, Notes) {
    NOTES.set(Some(Notes::default()));
    let _until_here = TakingNotes;
    (read(), NOTES.take().unwrap_or_default())
}

/// What is noted from now on is for this item.
pub fn turn_to(item: usize) {
    NOTES.with_borrow_mut(|notes| notes.as_mut().map(|notes| notes.item = item));
}

/// Adds `blocks` to one `list` of the notes. Returns whether this thread takes any.
pub fn note(
    file: &Arc<CheckedFile>,
    blocks: Range<u64>,
    list: fn(&mut Notes) -> &mut Vec<Need>,
) -> bool {
    NOTES.with_borrow_mut(|notes| {
        let Some(notes) = notes else { return false };
        let (item, list) = (notes.item, list(notes));
        // The last two may be a document's tokens and its mask.
        let is_known = |it: &Need| it.file.id == file.id && it.blocks == blocks;
        if !list.iter().rev().take(2).any(is_known) {
            let file = file.clone();
            list.push(Need { item, file, blocks });
        }
        true
    })
}

/// A block, by its file's content and its number.
pub type BlockKey = (u128, u64);

/// Blocks that are to be fetched.
#[derive(Default)]
pub struct Wanted(BTreeMap<BlockKey, Arc<CheckedFile>>);

impl Wanted {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn contains(&self, key: BlockKey) -> bool {
        self.0.contains_key(&key)
    }

    pub fn insert(&mut self, file: &Arc<CheckedFile>, block: u64) {
        self.0.insert((file.listed.key(), block), file.clone());
    }

    pub fn remove(&mut self, key: BlockKey) -> bool {
        self.0.remove(&key).is_some()
    }

    /// Takes out a block together with its wanted neighbours, up to `most` in all.
    pub fn take_around(
        &mut self,
        key: BlockKey,
        most: u64,
    ) -> Option<(Arc<CheckedFile>, Range<u64>)> {
        let (file, (content, block)) = (self.0.remove(&key)?, key);
        if file.hashes.is_none() {
            let of_file = (content, 0)..=(content, u64::MAX);
            self.0.extract_if(of_file, |_, _| true).for_each(drop);
            let all = 0..file.listed.blocks();
            return Some((file, all));
        }
        let mut run = block..block + 1;
        while run.end - run.start < most {
            if run.start > 0 && self.remove((content, run.start - 1)) {
                run.start -= 1;
            } else if self.remove((content, run.end)) {
                run.end += 1;
            } else {
                break;
            }
        }
        Some((file, run))
    }

    pub fn take_first(&mut self) -> Option<(Arc<CheckedFile>, Range<u64>)> {
        self.take_around(*self.0.first_key_value()?.0, MOST_JOINED_BLOCKS)
    }
}
