//! One request for neighbouring blocks, from claiming them to keeping them.
//!
//! The embedding program makes the request. A *claim* is a lock on the blocks' files in the cache,
//! so other processes wait for the blocks, and the system ends it if its holder dies.

use std::fs::{File, TryLockError};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::cache::{BlockCache, CHUNK_BLOCKS};
use crate::base::error::Damage;
use crate::store::blocks::first_unsound;
use crate::store::{BlockHash, ListedFile};
use crate::{Error, Result};

/// On Windows a file's lock would also shut out its holder's own reads and writes through other
/// handles. So there two processes may fetch the same blocks, and write the same bytes.
const CAN_CLAIM: bool = cfg!(unix);

/// The host's way to a store.
pub trait Fetcher: Send + Sync {
    /// Takes each until its `claim` says `Done`, several at once.
    fn complete(&self, downloads: Vec<Download>) -> Result<()>;
}

pub enum Claim {
    Done,
    /// Another process or thread is fetching some of it. Ask again soon.
    Busy,
    /// These bytes of the file are to be fetched and delivered.
    Fetch(Range<u64>),
}

/// Who gets the bytes once they have passed their check.
pub enum Recipient {
    Cache(Arc<BlockCache>),
    Caller(Arc<OnceLock<Vec<u8>>>),
}

pub struct Download {
    file: ListedFile,
    /// Why the cache could not take it.
    pub cache_failure: Option<Error>,
    pub path: PathBuf,
    recipient: Recipient,
    blocks: Range<u64>,
    /// Those of `blocks`. Without them it is the whole file, which has a hash of its own.
    hashes: Option<Vec<BlockHash>>,
    /// The blocks that are being fetched. All before them are done.
    claimed: Range<u64>,
    locks: Vec<File>,
}

impl Download {
    pub(super) fn new(
        file: ListedFile,
        path: PathBuf,
        blocks: Range<u64>,
        hashes: Option<Vec<BlockHash>>,
        recipient: Recipient,
    ) -> Self {
        Self {
            file,
            cache_failure: None,
            path,
            recipient,
            claimed: blocks.start..blocks.start,
            blocks,
            hashes,
            locks: Vec::new(),
        }
    }

    pub fn bytes(&self) -> u64 {
        let bytes = self.file.bytes_of(self.blocks.clone());
        bytes.end - bytes.start
    }

    /// Finds the next blocks that the cache lacks. With `insists`, nobody else's claim counts.
    pub fn claim(&mut self, insists: bool) -> Claim {
        let left = self.claimed.start..self.blocks.end;
        self.claimed = match &self.recipient {
            Recipient::Cache(cache) if !left.is_empty() => {
                let cache = cache.clone();
                match self.lock(&cache, &left) {
                    Ok(false) if !insists => return Claim::Busy,
                    Ok(_) => self.first_absent(&cache, left),
                    Err(error) => self.give_up(&cache, error),
                }
            }
            _ => left,
        };
        if self.claimed.is_empty() {
            self.release();
            return Claim::Done;
        }
        Claim::Fetch(self.file.bytes_of(self.claimed.clone()))
    }

    /// Takes all the locks or none, so that nobody waits while holding some.
    fn lock(&mut self, cache: &BlockCache, blocks: &Range<u64>) -> std::io::Result<bool> {
        self.release();
        // A whole file may have thousands of chunks, so its first stands for all.
        let last = self.hashes.as_ref().map_or(0, |_| blocks.end - 1);
        for chunk in blocks.start / CHUNK_BLOCKS..=last / CHUNK_BLOCKS {
            let opened = cache.open(&self.file, chunk)?;
            if CAN_CLAIM && matches!(opened.try_lock(), Err(TryLockError::WouldBlock)) {
                self.release();
                return Ok(false);
            }
            self.locks.push(opened);
        }
        Ok(true)
    }

    fn first_absent(&self, cache: &BlockCache, blocks: Range<u64>) -> Range<u64> {
        let is_here = |&block: &u64| {
            let bytes = self.file.bytes_of(block..block + 1);
            // The first test is the quicker, and the second finds a torn block.
            cache.keeps(&self.file, block) && cache.read(&self.file, bytes).is_some()
        };
        match blocks.clone().find(|block| !is_here(block)) {
            None => blocks.end..blocks.end,
            Some(_) if self.hashes.is_none() => blocks,
            Some(first) => first..(first + 1..blocks.end).find(is_here).unwrap_or(blocks.end),
        }
    }

    /// Returns the blocks that are then left, which are none.
    fn give_up(&mut self, cache: &BlockCache, error: std::io::Error) -> Range<u64> {
        cache.rest();
        self.cache_failure = Some(Error::io(cache.folder())(error));
        self.blocks.end..self.blocks.end
    }

    /// Takes the bytes that `claim` asked for. After an error they may be delivered again.
    pub fn deliver(&mut self, content: &[u8]) -> Result<()> {
        let bytes = self.file.bytes_of(self.claimed.clone());
        if let Some(damage) = self.damage_in(content, bytes.end - bytes.start) {
            return Err(Error::damaged(&self.path, damage));
        }
        self.claimed.start = self.claimed.end;
        match &self.recipient {
            Recipient::Caller(slot) => _ = slot.set(content.into()),
            Recipient::Cache(cache) => {
                if let Err(error) = cache.write(&self.file, bytes.start, content) {
                    self.claimed = self.give_up(&cache.clone(), error);
                }
            }
        }
        Ok(())
    }

    fn damage_in(&self, content: &[u8], expected: u64) -> Option<Damage> {
        if content.len() as u64 != expected {
            return Some(Damage::Length);
        }
        let Some(hashes) = &self.hashes else {
            return self.file.damage_in(content);
        };
        let own = &hashes[(self.claimed.start - self.blocks.start) as usize..];
        first_unsound(content, self.claimed.start, self.file.blocks(), own).map(Damage::block)
    }

    /// This is not left to `Drop`, which would also run in a forked child.
    pub fn release(&mut self) {
        for lock in self.locks.drain(..) {
            let _ = lock.unlock();
        }
    }
}
