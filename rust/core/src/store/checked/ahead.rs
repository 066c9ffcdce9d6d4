//! Chooses the downloads for the steps to come.
//!
//! Steps are surveyed further ahead than they are fetched. So when a block is due, it is known
//! which of its neighbours will be needed too, and they share its request.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use super::cache::{CHUNK_BLOCKS, chunks_in};
use super::download::Download;
use super::file::CheckedFile;
use super::needs::{BlockKey, MOST_JOINED_BLOCKS, Need, Wanted};
use super::reading::{downloads_of, is_cached};
use crate::Result;
use crate::store::blocks::BLOCK_BYTES;

/// How often the chunks in use are renewed while as many again are fetched.
const RENEWALS: usize = 8;
/// In a full shuffle each row wants a block of its own, and a survey need not go far.
const MOST_WANTED_BLOCKS: usize = 1 << 14;

/// A chunk of the cache that a step to come will read.
struct Upcoming {
    file: Arc<CheckedFile>,
    last_step: u64,
    /// A bit for each of its blocks that has been looked for.
    seen: u8,
    takes_room: bool,
}

pub struct Lookahead {
    /// How many chunks the steps to come may take in the cache.
    most_chunks: usize,
    chunks_taken: usize,
    taken_since_renewal: usize,
    upcoming: HashMap<(u128, u64), Upcoming>,
    wanted: Wanted,
    /// The wanted blocks, each with the first step that reads it, in that order.
    due: VecDeque<(u64, BlockKey)>,
}

impl Lookahead {
    pub fn new(cache_bytes: u64) -> Self {
        Self {
            most_chunks: chunks_in(cache_bytes),
            chunks_taken: 0,
            taken_since_renewal: 0,
            upcoming: HashMap::default(),
            wanted: Wanted::default(),
            due: VecDeque::new(),
        }
    }

    /// `steps` has the step of each item. They come after all that were added before.
    pub fn add(&mut self, needs: &[Need], steps: &[u64]) {
        for Need { item, file, blocks } in needs {
            let (step, content) = (steps[*item], file.listed.key());
            for block in blocks.clone() {
                let chunk = self.upcoming.entry((content, block / CHUNK_BLOCKS));
                let chunk = chunk.or_insert_with(|| Upcoming {
                    file: file.clone(),
                    last_step: step,
                    seen: 0,
                    takes_room: false,
                });
                let bit = 1 << (block % CHUNK_BLOCKS);
                let is_new = chunk.seen & bit == 0;
                (chunk.last_step, chunk.seen) = (step, chunk.seen | bit);
                if is_new && is_cached(file, block) {
                    self.take_room((content, block));
                } else if is_new {
                    self.wanted.insert(file, block);
                    self.due.push_back((step, (content, block)));
                }
            }
        }
    }

    fn take_room(&mut self, (content, block): BlockKey) {
        if let Some(chunk) = self.upcoming.get_mut(&(content, block / CHUNK_BLOCKS)) {
            let is_new = !std::mem::replace(&mut chunk.takes_room, true);
            self.chunks_taken += usize::from(is_new);
            self.taken_since_renewal += usize::from(is_new);
        }
    }

    /// The cache drops its oldest chunks, so those that are still to be read must not grow old.
    fn renew_if_due(&mut self) {
        if self.taken_since_renewal <= self.most_chunks / RENEWALS {
            return;
        }
        self.taken_since_renewal = 0;
        for (&(_, number), chunk) in self.upcoming.iter().filter(|(_, it)| it.takes_room) {
            if let Some(remote) = &chunk.file.remote {
                remote.cache.renew(&chunk.file.listed, number);
            }
        }
    }

    /// The steps before `step` have been served, and have fetched for themselves what they lacked.
    pub fn pass_to(&mut self, step: u64) {
        while let Some(&(first, key)) = self.due.front()
            && first < step
        {
            self.due.pop_front();
            if self.wanted.remove(key) {
                self.take_room(key);
            }
        }
        self.upcoming.retain(|_, chunk| chunk.last_step >= step);
        self.chunks_taken = self.upcoming.values().filter(|it| it.takes_room).count();
    }

    /// Whether it knows enough for now. A neighbour that is needed only after the cache has been
    /// filled anew would just be in the way.
    pub fn is_full(&self) -> bool {
        self.wanted.len() >= MOST_WANTED_BLOCKS || self.upcoming.len() >= self.most_chunks * 3 / 2
    }

    /// In a small cache, a request must be small too.
    fn most_joined(&self) -> u64 {
        (self.most_chunks as u64 * CHUNK_BLOCKS / 6).clamp(1, MOST_JOINED_BLOCKS)
    }

    /// For one more request.
    pub fn has_room(&self) -> bool {
        self.chunks_taken + (self.most_joined() / CHUNK_BLOCKS) as usize <= self.most_chunks
    }

    /// The first step that lacks a block.
    pub fn next_due(&mut self) -> Option<u64> {
        // Those that went with a neighbour.
        while let Some(&(_, key)) = self.due.front()
            && !self.wanted.contains(key)
        {
            self.due.pop_front();
        }
        self.due.front().map(|(step, _)| *step)
    }

    /// Downloads for the steps before `stop`, each with the first step that needs it. They end with
    /// number `count`, or with the one that reaches `bytes`.
    pub fn take(
        &mut self,
        stop: u64,
        count: usize,
        mut bytes: u64,
    ) -> Result<Vec<(u64, Download)>> {
        self.renew_if_due();
        let (mut steps, mut runs) = (Vec::new(), Vec::new());
        while runs.len() < count
            && bytes > 0
            && self.has_room()
            && self.next_due().is_some_and(|step| step < stop)
            && let Some((step, key)) = self.due.pop_front()
            && let Some((file, blocks)) = self.wanted.take_around(key, self.most_joined())
        {
            (blocks.clone()).for_each(|block| self.take_room((key.0, block)));
            bytes = bytes.saturating_sub((blocks.end - blocks.start) * BLOCK_BYTES);
            steps.push(step);
            runs.push((file, blocks));
        }
        let downloads = steps.into_iter().zip(downloads_of(&runs)?);
        Ok(downloads.map(|(step, (_, it))| (step, it)).collect())
    }
}
