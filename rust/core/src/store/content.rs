//! The bytes of a file of a bale, however they are reached.

use std::ops::{Deref, Range};
use std::path::PathBuf;
use std::sync::Arc;

use super::checked::{CheckedFile, Held, Remote};
use super::{ListedShard, map};
use crate::Result;

/// Bytes that someone keeps alive: a memory map, or a numpy array.
pub type SharedBytes = Box<dyn AsRef<[u8]> + Send + Sync>;

/// Where a bale's files are, and how they are read.
#[derive(Clone)]
pub enum Access {
    Mapped(PathBuf),
    Checked(PathBuf),
    /// With the URL that messages give.
    Remote(String, Arc<Remote>),
}

pub enum FileContent {
    Mapped(SharedBytes),
    Checked(Arc<CheckedFile>),
}

#[derive(Clone, Copy)]
pub enum ContentRef<'a> {
    Mapped(&'a [u8]),
    Checked(&'a Arc<CheckedFile>),
}

pub enum Bytes<'a> {
    Mapped(&'a [u8]),
    Held(Held),
}

impl Access {
    pub fn is_mapped(&self) -> bool {
        matches!(self, Self::Mapped(_))
    }

    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Remote(..))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        match self {
            Self::Mapped(folder) | Self::Checked(folder) => folder.join(name),
            Self::Remote(url, _) => format!("{url}/{name}").into(),
        }
    }

    /// Unless it is mapped, `shard` must list all its files, and none is touched yet.
    pub fn open(&self, shard: &ListedShard, kind: &str) -> Result<FileContent> {
        let remote = match self {
            Self::Mapped(_) => {
                let file = shard.file(kind)?;
                return Ok(FileContent::Mapped(Box::new(map(
                    &self.path(&file.name),
                    file.bytes,
                )?)));
            }
            Self::Checked(_) => None,
            Self::Remote(_, remote) => Some(remote),
        };
        CheckedFile::new(shard, kind, &|name| self.path(name), remote).map(FileContent::Checked)
    }
}

impl FileContent {
    #[inline]
    pub fn borrowed(&self) -> ContentRef<'_> {
        match self {
            Self::Mapped(memory) => ContentRef::Mapped((**memory).as_ref()),
            Self::Checked(file) => ContentRef::Checked(file),
        }
    }
}

impl<'a> ContentRef<'a> {
    /// `range` lies within the file.
    #[inline(always)]
    pub fn bytes(self, range: Range<u64>) -> Result<Bytes<'a>> {
        match self {
            Self::Mapped(all) => Ok(Bytes::Mapped(
                &all[range.start as usize..range.end as usize],
            )),
            Self::Checked(_) if range.is_empty() => Ok(Bytes::Mapped(&[])),
            Self::Checked(file) => file.read(range).map(Bytes::Held),
        }
    }

    /// Number `index` of the file's little-endian `u64`.
    #[inline(always)]
    pub fn word(self, index: u64) -> Result<u64> {
        match self {
            Self::Mapped(all) => Ok(u64::from_le_bytes(all.as_chunks().0[index as usize])),
            Self::Checked(file) => file.word(index),
        }
    }

    /// Tells a survey that `range` will be read.
    pub fn expect_bytes(self, range: Range<u64>) {
        if let Self::Checked(file) = self {
            file.expect_bytes(range);
        }
    }
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(bytes) => bytes,
            Self::Held(held) => held,
        }
    }
}
