//! The tokens and offsets of one shard, mapped when they are first used.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::{ListedFile, ListedShard, kind};
use crate::Result;
use crate::base::control::Control;
use crate::base::token::Dtype;

/// Bytes that someone keeps alive: a memory map, or a numpy array.
pub type Memory = Box<dyn AsRef<[u8]> + Send + Sync>;

/// Linux allows a process 65,530 maps. Shards past this many are mapped anew for each use.
const MOST_KEPT_SHARDS: usize = 12_000;
static KEPT_SHARDS: AtomicUsize = AtomicUsize::new(0);

pub struct ShardFiles {
    pub tokens_path: PathBuf,
    pub offsets_path: PathBuf,
    pub documents: u64,
    pub tokens: u64,
    /// The folder of the offsets file, and its listing. None for a caller's arrays.
    listed_offsets: Option<(PathBuf, ListedFile)>,
}

impl ShardFiles {
    pub fn listed(folder: &Path, shard: &ListedShard) -> Result<Self> {
        let offsets = shard.file(kind::OFFSETS)?;
        Ok(Self {
            tokens_path: folder.join(&shard.file(kind::TOKENS)?.name),
            offsets_path: folder.join(&offsets.name),
            documents: shard.documents,
            tokens: shard.tokens,
            listed_offsets: Some((folder.into(), offsets.clone())),
        })
    }

    /// Checks the offsets file against its hash.
    pub fn check_offsets(&self) -> Result<()> {
        match &self.listed_offsets {
            Some((folder, file)) => file.check(folder, &Control::default()),
            None => Ok(()),
        }
    }

    /// The tokens and the offsets.
    fn map(&self, dtype: Dtype) -> Result<(memmap2::Mmap, memmap2::Mmap)> {
        let tokens = super::map(&self.tokens_path, self.tokens * dtype.bytes() as u64)?;
        Ok((
            tokens,
            super::map(&self.offsets_path, (self.documents + 1) * 8)?,
        ))
    }
}

struct Contents {
    tokens: Memory,
    offsets: Memory,
}

impl Contents {
    fn new(tokens: Memory, offsets: Memory) -> Box<Self> {
        KEPT_SHARDS.fetch_add(1, Relaxed);
        Box::new(Self { tokens, offsets })
    }
}

impl Drop for Contents {
    fn drop(&mut self) {
        KEPT_SHARDS.fetch_sub(1, Relaxed);
    }
}

pub struct Shard {
    pub files: ShardFiles,
    /// Takes no lock, so a fork in the middle of a read cannot leave one held.
    contents: OnceBox<Contents>,
}

impl Shard {
    pub fn on_disk(files: ShardFiles) -> Self {
        Self {
            files,
            contents: OnceBox::new(),
        }
    }

    pub fn in_memory(tokens: Memory, offsets: Memory, dtype: Dtype) -> Self {
        let files = ShardFiles {
            tokens_path: "tokens".into(),
            offsets_path: "offsets".into(),
            documents: ((*offsets).as_ref().len() as u64 / 8).saturating_sub(1),
            tokens: ((*tokens).as_ref().len() / dtype.bytes()) as u64,
            listed_offsets: None,
        };
        Self {
            files,
            contents: OnceBox::with_value(Contents::new(tokens, offsets)),
        }
    }

    /// Calls `read` with the tokens and the offsets.
    #[inline]
    pub fn with_contents<R>(
        &self,
        dtype: Dtype,
        read: impl FnOnce(&[u8], &[u8]) -> Result<R>,
    ) -> Result<R> {
        let open = || {
            self.files
                .map(dtype)
                .map(|(tokens, offsets)| Contents::new(Box::new(tokens), Box::new(offsets)))
        };
        let passing;
        let contents = match self.contents.get() {
            None if KEPT_SHARDS.load(Relaxed) >= MOST_KEPT_SHARDS => {
                passing = open()?;
                &*passing
            }
            _ => self.contents.get_or_try_init(open)?,
        };
        read((*contents.tokens).as_ref(), (*contents.offsets).as_ref())
    }
}
