//! A file of a shard, with what vouches for each of its blocks.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::cache::BlockCache;
use super::download::Fetcher;
use crate::Result;
use crate::store::{BlockHash, ListedFile, ListedShard, kind};

static FILES_OPENED: AtomicU64 = AtomicU64::new(0);

/// A bale's folder in a store.
pub struct Remote {
    pub cache: Arc<BlockCache>,
    pub fetcher: Box<dyn Fetcher>,
}

pub struct CheckedFile {
    /// It is unique in this process, so a sound copy of a file never answers for a damaged one.
    pub(super) id: u64,
    pub(super) listed: ListedFile,
    /// On the disk, or for messages its URL.
    pub(super) path: PathBuf,
    pub(super) remote: Option<Arc<Remote>>,
    /// The file that has its blocks' hashes, and the number there of the first. Without one, it
    /// can only be checked whole.
    pub(super) hashes: Option<(Arc<CheckedFile>, u64)>,
    /// Those that a check of the whole file on a disk has given.
    pub(super) own_hashes: OnceBox<Vec<BlockHash>>,
    /// Whether it is looked into again and again, unlike tokens, which pass by once.
    pub(super) is_index: bool,
    /// The block at which the last download that someone waited for ended, and its length.
    pub(super) fetched_up_to: AtomicU64,
    pub(super) fetched_last: AtomicU64,
}

impl CheckedFile {
    /// `shard` lists all its files. `locate` gives the path of a name.
    pub fn new(
        shard: &ListedShard,
        kind: &str,
        locate: &impl Fn(&str) -> PathBuf,
        remote: Option<&Arc<Remote>>,
    ) -> Result<Arc<Self>> {
        let listed = shard.file(kind)?;
        let has_hashes = kind != kind::HASHES && shard.files.contains_key(kind::HASHES);
        // The hash of a file's only block is that of the file.
        let hashes = match has_hashes && listed.blocks() > 1 {
            true => {
                let file = Self::new(shard, kind::HASHES, locate, remote)?;
                Some((file, shard.first_hash_of(kind)))
            }
            false => None,
        };
        Ok(Arc::new(Self {
            id: FILES_OPENED.fetch_add(1, Relaxed),
            listed: listed.clone(),
            path: locate(&listed.name),
            remote: remote.cloned(),
            hashes,
            own_hashes: OnceBox::new(),
            is_index: kind != kind::TOKENS && kind != kind::MASK,
            fetched_up_to: u64::MAX.into(),
            fetched_last: 0.into(),
        }))
    }
}
