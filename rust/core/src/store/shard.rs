//! The files that documents are served from, for one shard. They are mapped when first used.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::{ListedShard, kind};
use crate::Result;
use crate::base::control::Control;
use crate::base::token::Dtype;

/// Bytes that someone keeps alive: a memory map, or a numpy array.
pub type Memory = Box<dyn AsRef<[u8]> + Send + Sync>;

/// Linux allows a process 65,530 maps. Past this many, shards are mapped anew for each use.
const MOST_KEPT_MAPS: usize = 24_000;
static KEPT_MAPS: AtomicUsize = AtomicUsize::new(0);

pub struct ShardFiles {
    pub documents: u64,
    pub tokens: u64,
    folder: PathBuf,
    /// It lists no files for a caller's arrays.
    listed: ListedShard,
}

impl ShardFiles {
    pub fn listed(folder: &Path, shard: &ListedShard) -> Result<Self> {
        shard.file(kind::TOKENS)?;
        shard.file(kind::OFFSETS)?;
        Ok(Self {
            documents: shard.documents,
            tokens: shard.tokens,
            folder: folder.into(),
            listed: shard.clone(),
        })
    }

    /// The path of the file of that kind, or for a caller's arrays the kind itself.
    pub fn path(&self, kind: &str) -> PathBuf {
        let file = self.listed.files.get(kind);
        self.folder.join(file.map_or(kind, |file| &file.name))
    }

    /// Checks the file of that kind against its hash, if there is one.
    pub fn check(&self, kind: &str) -> Result<()> {
        match self.listed.files.get(kind) {
            Some(file) => file.check(&self.folder, &Control::default()),
            None => Ok(()),
        }
    }

    fn map(&self, dtype: Dtype) -> Result<Box<Contents>> {
        let mapped = |kind: &str, bytes: u64| -> Result<Memory> {
            Ok(Box::new(super::map(&self.path(kind), bytes)?))
        };
        let if_listed = |kind: &str, bytes: u64| {
            let is_listed = self.listed.files.contains_key(kind);
            is_listed.then(|| mapped(kind, bytes)).transpose()
        };
        Ok(Contents::new(
            mapped(kind::TOKENS, self.tokens * dtype.bytes() as u64)?,
            mapped(kind::OFFSETS, (self.documents + 1) * 8)?,
            if_listed(kind::MASK, self.tokens)?,
            if_listed(kind::PAIRS, self.documents * 8)?,
        ))
    }
}

struct Contents {
    tokens: Memory,
    offsets: Memory,
    mask: Option<Memory>,
    pairs: Option<Memory>,
}

/// The content of each of a shard's files.
pub struct ShardBytes<'a> {
    pub tokens: &'a [u8],
    pub offsets: &'a [u8],
    pub mask: Option<&'a [u8]>,
    pub pairs: Option<&'a [u8]>,
}

impl Contents {
    fn new(
        tokens: Memory,
        offsets: Memory,
        mask: Option<Memory>,
        pairs: Option<Memory>,
    ) -> Box<Self> {
        let contents = Self {
            tokens,
            offsets,
            mask,
            pairs,
        };
        KEPT_MAPS.fetch_add(contents.maps(), Relaxed);
        Box::new(contents)
    }

    fn maps(&self) -> usize {
        2 + usize::from(self.mask.is_some()) + usize::from(self.pairs.is_some())
    }

    #[inline]
    fn bytes(&self) -> ShardBytes<'_> {
        ShardBytes {
            tokens: (*self.tokens).as_ref(),
            offsets: (*self.offsets).as_ref(),
            mask: self.mask.as_deref().map(AsRef::as_ref),
            pairs: self.pairs.as_deref().map(AsRef::as_ref),
        }
    }
}

impl Drop for Contents {
    fn drop(&mut self) {
        KEPT_MAPS.fetch_sub(self.maps(), Relaxed);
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
            documents: ((*offsets).as_ref().len() as u64 / 8).saturating_sub(1),
            tokens: ((*tokens).as_ref().len() / dtype.bytes()) as u64,
            folder: PathBuf::new(),
            listed: ListedShard::default(),
        };
        Self {
            files,
            contents: OnceBox::with_value(Contents::new(tokens, offsets, None, None)),
        }
    }

    #[inline]
    pub fn with_contents<R>(
        &self,
        dtype: Dtype,
        read: impl FnOnce(ShardBytes) -> Result<R>,
    ) -> Result<R> {
        let passing;
        let contents = match self.contents.get() {
            None if KEPT_MAPS.load(Relaxed) >= MOST_KEPT_MAPS => {
                passing = self.files.map(dtype)?;
                &*passing
            }
            _ => self.contents.get_or_try_init(|| self.files.map(dtype))?,
        };
        read(contents.bytes())
    }
}
