//! Reads checked bytes, and waits for any download that they need.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::cache::{CHUNK_BLOCKS, PAGE_BYTES};
use super::download::{Download, Recipient};
use super::file::{CheckedFile, Remote};
use super::held::{self, Held};
use super::needs::{self, Need, Wanted};
use super::on_disk;
use crate::base::error::Damage;
use crate::store::BlockHash;
use crate::store::blocks::{BLOCK_BYTES, blocks_in};
use crate::{Error, Result};

const HASH_BYTES: u64 = size_of::<BlockHash>() as u64;
/// How far the downloads for a reader that goes straight through a file run ahead of it.
const MOST_BLOCKS_AHEAD: u64 = 256;

impl CheckedFile {
    /// `bytes` are not empty.
    pub fn read(self: &Arc<Self>, bytes: Range<u64>) -> Result<Held> {
        if bytes.end > self.listed.bytes {
            return Err(Error::damaged(&self.path, Damage::Length));
        }
        let unit = self.remote.as_ref().map_or(BLOCK_BYTES, |_| PAGE_BYTES);
        let start = bytes.start / unit * unit;
        let end = self.listed.bytes.min(bytes.end.next_multiple_of(unit));
        let read = || match &self.remote {
            Some(remote) => self.read_remote(remote, start..end),
            None => self.read_on_disk(blocks_in(start..end)),
        };
        match self.is_index && end - start <= unit {
            true => held::of_index(self.id, start, bytes, read),
            false => held::passing(self.id, start, bytes, read),
        }
    }

    /// Number `index` of its little-endian `u64`.
    #[inline(never)]
    pub fn word(self: &Arc<Self>, index: u64) -> Result<u64> {
        if let Some(word) = held::word_at_hand(self.id, 8 * index) {
            return Ok(word);
        }
        let bytes = self.read(8 * index..8 * (index + 1))?;
        Ok(u64::from_le_bytes(bytes.as_chunks().0[0]))
    }

    /// Tells a survey that `bytes` will be read.
    pub fn expect_bytes(self: &Arc<Self>, bytes: Range<u64>) {
        if self.remote.is_some() && !bytes.is_empty() {
            needs::note(self, blocks_in(bytes), |notes| &mut notes.expected);
        }
    }

    fn listed_hashes(&self, blocks: &Range<u64>) -> Result<Option<Vec<BlockHash>>> {
        let Some((file, first)) = &self.hashes else {
            return Ok(None);
        };
        let bytes = (first + blocks.start) * HASH_BYTES..(first + blocks.end) * HASH_BYTES;
        Ok(Some(file.read(bytes)?.as_chunks().0.to_vec()))
    }

    fn read_on_disk(&self, blocks: Range<u64>) -> Result<Vec<u8>> {
        match self.listed_hashes(&blocks)? {
            Some(hashes) => on_disk::read(self, blocks, &hashes),
            None => {
                let hashes = &on_disk::own_hashes(self)?[blocks.start as usize..];
                on_disk::read(self, blocks, hashes)
            }
        }
    }

    fn read_remote(self: &Arc<Self>, remote: &Remote, pages: Range<u64>) -> Result<Vec<u8>> {
        let cached = || remote.cache.read(&self.listed, pages.clone());
        if let Some(content) = cached() {
            return Ok(content);
        }
        let blocks = blocks_in(pages.clone());
        if needs::note(self, blocks.clone(), |notes| &mut notes.absent) {
            return Err(Error::Absent);
        }
        let file = self.clone();
        // A block may seem to be in the cache and be torn, so none is passed over.
        fetch_unless(
            &[Need {
                item: 0,
                file,
                blocks,
            }],
            |_, _| false,
        )?;
        cached().map_or_else(|| self.read_past_the_cache(remote, pages.clone()), Ok)
    }

    /// For a cache that cannot be written, or that has lost the blocks again at once.
    fn read_past_the_cache(&self, remote: &Remote, bytes: Range<u64>) -> Result<Vec<u8>> {
        let blocks = match self.hashes {
            Some(_) => blocks_in(bytes.clone()),
            None => 0..self.listed.blocks(),
        };
        let (start, slot) = (blocks.start * BLOCK_BYTES, Arc::new(OnceLock::new()));
        let download = self.download(blocks, Recipient::Caller(slot.clone()))?;
        remote.fetcher.complete(vec![download])?;
        let content = slot.get().ok_or(Error::Absent)?;
        Ok(content[(bytes.start - start) as usize..(bytes.end - start) as usize].into())
    }

    fn download(&self, blocks: Range<u64>, recipient: Recipient) -> Result<Download> {
        let (listed, hashes) = (self.listed.clone(), self.listed_hashes(&blocks)?);
        Ok(Download::new(
            listed,
            self.path.clone(),
            blocks,
            hashes,
            recipient,
        ))
    }

    /// The blocks to fetch besides `run`: more each time that it goes on from the last download.
    fn blocks_ahead(&self, run: &Range<u64>, remote: &Remote) -> Range<u64> {
        let most = MOST_BLOCKS_AHEAD.min(remote.cache.chunks() as u64 * CHUNK_BLOCKS / 8);
        let goes_on = run.start.abs_diff(self.fetched_up_to.load(Relaxed)) <= 1;
        let ahead = if goes_on {
            2 * self.fetched_last.load(Relaxed)
        } else {
            0
        };
        let end = self.listed.blocks().min(run.end + ahead.min(most));
        self.fetched_up_to.store(end, Relaxed);
        self.fetched_last.store(end - run.start, Relaxed);
        run.end..end
    }
}

/// Neighbouring blocks of one remote file.
pub type BlockRun = (Arc<CheckedFile>, Range<u64>);

/// Puts the blocks into the cache, as far as it has room.
pub fn fetch(needs: &[Need]) -> Result<()> {
    fetch_unless(needs, is_cached)
}

pub fn is_cached(file: &CheckedFile, block: u64) -> bool {
    (file.remote.as_ref()).is_some_and(|remote| remote.cache.keeps(&file.listed, block))
}

fn fetch_unless(needs: &[Need], is_at_hand: fn(&CheckedFile, u64) -> bool) -> Result<()> {
    let (mut wanted, mut seen, mut chunks) = (Wanted::default(), BTreeSet::new(), BTreeSet::new());
    // The first and last absent block of each file.
    let mut reaches = BTreeMap::<u128, BlockRun>::new();
    'needs: for Need { file, blocks, .. } in needs {
        let Some(remote) = file.remote.as_ref().filter(|it| !it.cache.is_resting()) else {
            continue;
        };
        let key = file.listed.key();
        for block in blocks.clone().filter(|&block| seen.insert((key, block))) {
            // Any more would push the first ones out before they are read.
            if chunks.insert((key, block / CHUNK_BLOCKS))
                && chunks.len() > remote.cache.chunks().div_ceil(2)
            {
                break 'needs;
            }
            if !is_at_hand(file, block) {
                wanted.insert(file, block);
                let (_, reach) = reaches.entry(key).or_insert((file.clone(), block..block));
                *reach = reach.start.min(block)..reach.end.max(block + 1);
            }
        }
    }
    for (file, reach) in reaches.values() {
        let ahead = file
            .remote
            .iter()
            .flat_map(|it| file.blocks_ahead(reach, it));
        ahead.for_each(|block| wanted.insert(file, block));
    }
    let runs: Vec<_> = std::iter::from_fn(|| wanted.take_first()).collect();
    let mut downloads = downloads_of(&runs)?;
    // A mixture's bales each have their own way to their store.
    while let Some(remote) = downloads.first().map(|(it, _)| it.clone()) {
        let own = downloads.extract_if(.., |(other, _)| Arc::ptr_eq(other, &remote));
        remote.fetcher.complete(own.map(|(_, it)| it).collect())?;
    }
    Ok(())
}

/// It first fetches the hashes for all of them at once.
pub fn downloads_of(runs: &[BlockRun]) -> Result<Vec<(Arc<Remote>, Download)>> {
    let hashes_of = |(file, _): &BlockRun| {
        let file = file.hashes.as_ref()?.0.clone();
        Some(Need {
            item: 0,
            blocks: 0..file.listed.blocks(),
            file,
        })
    };
    let hashes: Vec<_> = runs.iter().filter_map(hashes_of).collect();
    if !hashes.is_empty() {
        fetch(&hashes)?;
    }
    let mut downloads = Vec::new();
    for (file, blocks) in runs {
        if let Some(remote) = &file.remote {
            let recipient = Recipient::Cache(remote.cache.clone());
            downloads.push((remote.clone(), file.download(blocks.clone(), recipient)?));
        }
    }
    Ok(downloads)
}
