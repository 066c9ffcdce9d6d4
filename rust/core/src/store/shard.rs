//! The files that documents are served from, for one shard. They are opened when first used.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::content::{Access, ContentRef, FileContent, SharedBytes};
use super::{ListedShard, kind};
use crate::Result;
use crate::base::control::Control;
use crate::base::token::Dtype;

/// Linux allows a process 65,530 maps. Past this many, shards are mapped anew for each use.
const MOST_KEPT_MAPS: usize = 24_000;
static KEPT_MAPS: AtomicUsize = AtomicUsize::new(0);

pub struct ShardFiles {
    pub documents: u64,
    pub tokens: u64,
    pub access: Access,
    /// It lists no files for a caller's arrays.
    listed: ListedShard,
}

impl ShardFiles {
    pub fn listed(access: &Access, shard: &ListedShard) -> Result<Self> {
        shard.file(kind::TOKENS)?;
        shard.file(kind::OFFSETS)?;
        Ok(Self {
            documents: shard.documents,
            tokens: shard.tokens,
            access: access.clone(),
            listed: shard.clone(),
        })
    }

    /// The path of the file of that kind, or for a caller's arrays the kind itself.
    pub fn path(&self, kind: &str) -> PathBuf {
        let file = self.listed.files.get(kind);
        self.access.path(file.map_or(kind, |file| &file.name))
    }

    /// Checks any mapped file of that kind against its hash. Others are checked as they are read.
    pub fn check(&self, kind: &str) -> Result<()> {
        match (self.listed.files.get(kind), &self.access) {
            (Some(file), Access::Mapped(folder)) => file.check(folder, &Control::default()),
            _ => Ok(()),
        }
    }

    fn open(&self) -> Result<Box<Contents>> {
        let open = |kind: &str| self.access.open(&self.listed, kind);
        let if_listed = |kind: &str| {
            let is_listed = self.listed.files.contains_key(kind);
            is_listed.then(|| open(kind)).transpose()
        };
        Ok(Contents::new(
            open(kind::TOKENS)?,
            open(kind::OFFSETS)?,
            if_listed(kind::MASK)?,
            if_listed(kind::PAIRS)?,
        ))
    }
}

struct Contents {
    tokens: FileContent,
    offsets: FileContent,
    mask: Option<FileContent>,
    pairs: Option<FileContent>,
}

/// The content of each of a shard's files.
pub struct ShardBytes<'a> {
    pub tokens: ContentRef<'a>,
    pub offsets: ContentRef<'a>,
    pub mask: Option<ContentRef<'a>>,
    pub pairs: Option<ContentRef<'a>>,
    pub dtype: Dtype,
    pub files: &'a ShardFiles,
}

impl Contents {
    fn new(
        tokens: FileContent,
        offsets: FileContent,
        mask: Option<FileContent>,
        pairs: Option<FileContent>,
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
        match self.tokens {
            FileContent::Checked(_) => 0,
            FileContent::Mapped(_) => {
                2 + usize::from(self.mask.is_some()) + usize::from(self.pairs.is_some())
            }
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
    pub fn stored(files: ShardFiles) -> Self {
        Self {
            files,
            contents: OnceBox::new(),
        }
    }

    pub fn in_memory(tokens: SharedBytes, offsets: SharedBytes, dtype: Dtype) -> Self {
        let files = ShardFiles {
            documents: ((*offsets).as_ref().len() as u64 / 8).saturating_sub(1),
            tokens: ((*tokens).as_ref().len() / dtype.bytes()) as u64,
            access: Access::Mapped(PathBuf::new()),
            listed: ListedShard::default(),
        };
        let contents = Contents::new(
            FileContent::Mapped(tokens),
            FileContent::Mapped(offsets),
            None,
            None,
        );
        Self {
            files,
            contents: OnceBox::with_value(contents),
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
            None if KEPT_MAPS.load(Relaxed) >= MOST_KEPT_MAPS && self.files.access.is_mapped() => {
                passing = self.files.open()?;
                &*passing
            }
            _ => self.contents.get_or_try_init(|| self.files.open())?,
        };
        read(ShardBytes {
            tokens: contents.tokens.borrowed(),
            offsets: contents.offsets.borrowed(),
            mask: contents.mask.as_ref().map(FileContent::borrowed),
            pairs: contents.pairs.as_ref().map(FileContent::borrowed),
            dtype,
            files: &self.files,
        })
    }
}
