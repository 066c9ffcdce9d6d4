//! Shares out the counting of a corpus among the threads that read it.
//!
//! Only the thread that takes a unit's blocks in order learns which documents are kept, and it
//! must not hold up the others. So it leaves their words here, for whichever thread comes by next.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use super::counts::{OwnCounts, WordCounts};
use super::stored::StoredWords;
use crate::base::buffer::Buffer;
use crate::base::control::Control;
use crate::base::locking::lock;
use crate::base::memory::within_memory;
use crate::{Error, Result};

/// Whoever would leave more batches than this waiting has to count one.
const MOST_WAITING: usize = 8;
/// A larger document is counted where it lies, since a copy would double its memory.
const LARGEST_COPIED: usize = 8 << 20;

#[derive(Default)]
pub struct Backlog {
    counts: WordCounts,
    shelf: Mutex<Shelf>,
    /// Spares a look at the shelf for each document.
    has_waiting: AtomicBool,
    ran_out_of_memory: AtomicBool,
}

#[derive(Default)]
struct Shelf {
    waiting: Vec<Buffer>,
    emptied: Vec<Buffer>,
    idle: Vec<OwnCounts>,
}

impl Backlog {
    fn shelf(&self) -> MutexGuard<'_, Shelf> {
        lock(&self.shelf)
    }

    /// Leaves what `store_words` has stored for some documents to be counted.
    pub fn leave<'d>(
        &self,
        documents: impl Iterator<Item = &'d [u8]>,
        control: &Control,
    ) -> Result<()> {
        let mut batch = self.shelf().emptied.pop().unwrap_or_default();
        for stored in documents {
            if stored.len() > LARGEST_COPIED {
                self.count(stored, control);
            } else {
                batch.push(stored);
            }
        }
        let mut shelf = self.shelf();
        shelf.waiting.push(batch);
        self.has_waiting.store(true, Relaxed);
        let is_full = shelf.waiting.len() > MOST_WAITING;
        drop(shelf);
        if is_full {
            self.count_one(control);
        }
        self.check(control)
    }

    /// Counts all that waits. A failure is no fault of the caller's, and shows in `check`.
    #[inline]
    pub fn work_off(&self, control: &Control) {
        while self.has_waiting.load(Relaxed) {
            self.count_one(control);
        }
    }

    fn count_one(&self, control: &Control) {
        let mut shelf = self.shelf();
        let Some(mut batch) = shelf.waiting.pop() else {
            return;
        };
        self.has_waiting.store(!shelf.waiting.is_empty(), Relaxed);
        drop(shelf);
        self.count(batch.filled(), control);
        batch.clear();
        self.shelf().emptied.push(batch);
    }

    fn count(&self, mut stored: &[u8], control: &Control) {
        let idle = self.shelf().idle.pop();
        let mut own = idle.unwrap_or_default();
        let outcome = within_memory(|| {
            while self.check(control).is_ok()
                && let Some(stretch) = StoredWords::take(&mut stored)
            {
                self.counts.add(&mut own, stretch.text, stretch.words());
            }
        });
        if outcome.is_err() {
            self.ran_out_of_memory.store(true, Relaxed);
        }
        self.shelf().idle.push(own);
    }

    /// Fails if any words may have gone uncounted.
    fn check(&self, control: &Control) -> Result<()> {
        if self.ran_out_of_memory.load(Relaxed) {
            return Err(Error::OutOfMemory);
        }
        control.check()
    }

    pub fn finish(self, control: &Control) -> Result<WordCounts> {
        self.work_off(control);
        self.check(control)?;
        let idle = std::mem::take(&mut self.shelf().idle);
        for own in idle {
            control.check()?;
            self.counts.finish(own);
        }
        Ok(self.counts)
    }
}
