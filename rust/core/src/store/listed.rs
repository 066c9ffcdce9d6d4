//! Files and shards as a receipt or a manifest lists them, and the check of a file against that.

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use serde::{Deserialize, Serialize};

use super::blocks::{
    BLOCK_BYTES, BlockHash, HASH_BLOCK_BYTES, block_hash, blocks_in, file_hash, first_unsound,
};
use super::mapped::open_sized;
use super::{DocumentsHash, ListedColumn};
use crate::base::control::Control;
use crate::base::error::Damage;
use crate::{Error, Result};

/// The keys of a shard's `files`.
pub mod kind {
    pub const TOKENS: &str = "tokens";
    pub const OFFSETS: &str = "offsets";
    pub const ORIGINS: &str = "origins";
    /// A byte for each token: 1 if it is supervised, else 0.
    pub const MASK: &str = "mask";
    /// A `u64` for each document: how many of its tokens are the chosen side, which comes first.
    pub const PAIRS: &str = "pairs";
    /// A section for each of the shard's `columns`.
    pub const COLUMNS: &str = "columns";
    /// The block hashes of all the others, in the order of their kinds.
    pub const HASHES: &str = "hashes";
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    Blake3,
    /// Of fingerprints, of format 1, and of `npy` exports.
    Sha256,
}

impl Algorithm {
    fn name(self) -> &'static str {
        match self {
            Self::Blake3 => "BLAKE3",
            Self::Sha256 => "SHA-256",
        }
    }

    /// As hex digits.
    pub fn hash_of(self, content: &[u8]) -> String {
        match self {
            Self::Blake3 => blake3::hash(content).to_string(),
            Self::Sha256 => hex::encode(ring::digest::digest(&ring::digest::SHA256, content)),
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ListedFile {
    pub name: String,
    pub bytes: u64,
    pub algorithm: Algorithm,
    #[serde(with = "hex")]
    pub hash: [u8; 32],
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ListedShard {
    pub documents: u64,
    pub tokens: u64,
    pub documents_hash: DocumentsHash,
    pub files: BTreeMap<String, ListedFile>,
    pub columns: Vec<ListedColumn>,
    /// What is to be added to the sources' numbers in its origins.
    pub source_offset: u64,
}

/// A document's entry in its shard's origins: the source's number, and the line there.
pub const ORIGIN_BYTES: u64 = 16;

impl ListedShard {
    pub fn file(&self, kind: &str) -> Result<&ListedFile> {
        let lacking = || Error::Argument(format!("a shard lists no file of {kind}"));
        self.files.get(kind).ok_or_else(lacking)
    }

    /// Checks those `bytes` of the file of that kind, which has `content`. All of the shard's files
    /// must be listed. Without block hashes, as in format 1, the whole file is read.
    pub fn check_range(
        &self,
        folder: &Path,
        kind: &str,
        content: &[u8],
        bytes: Range<u64>,
    ) -> Result<()> {
        let (file, control) = (self.file(kind)?, Control::default());
        let Some(hashes_file) = self.files.get(kind::HASHES) else {
            return file.check(folder, &control);
        };
        let mut hashes = FileCheck::open(folder, hashes_file)?;
        hashes.hash_up_to(usize::MAX, &control)?;
        hashes.verdict()?;

        let wanted = blocks_in(bytes);
        let first_hash = self.first_hash_of(kind) + wanted.start;
        let expected = hashes.content.as_chunks().0.get(first_hash as usize..);
        let bytes = file.bytes_of(wanted.clone());
        let content = &content[bytes.start as usize..bytes.end as usize];
        match first_unsound(
            content,
            wanted.start,
            file.blocks(),
            expected.unwrap_or_default(),
        ) {
            Some(_) => Err(Error::damaged(
                &folder.join(&file.name),
                Damage::Checksum("BLAKE3"),
            )),
            None => Ok(()),
        }
    }

    /// How many of its block hashes come before those of the file of that kind.
    pub(super) fn first_hash_of(&self, kind: &str) -> u64 {
        let earlier = self.files.iter().take_while(|(other, _)| *other != kind);
        let hashed = earlier.filter(|(other, _)| *other != kind::HASHES);
        hashed.map(|(_, file)| file.blocks()).sum()
    }
}

impl ListedFile {
    /// Enough of its hash to tell it from any other.
    pub(super) fn key(&self) -> u128 {
        u128::from_be_bytes(self.hash.as_chunks().0[0])
    }

    pub(super) fn blocks(&self) -> u64 {
        self.bytes.div_ceil(BLOCK_BYTES)
    }

    pub(super) fn bytes_of(&self, blocks: Range<u64>) -> Range<u64> {
        blocks.start * BLOCK_BYTES..self.bytes.min(blocks.end * BLOCK_BYTES)
    }

    /// `content` is meant to be all of it.
    pub(super) fn damage_in(&self, content: &[u8]) -> Option<Damage> {
        let is_sound = self.algorithm.hash_of(content) == hex::encode(self.hash);
        (!is_sound).then_some(Damage::Checksum(self.algorithm.name()))
    }

    /// Reads all of the file.
    pub fn check(&self, folder: &Path, control: &Control) -> Result<()> {
        let mut check = FileCheck::open(folder, self)?;
        check.hash_up_to(usize::MAX, control)?;
        check.verdict()
    }

    /// Checks the file at `path` without mapping it, and in the same reading works out the hashes
    /// that format 2 lists for its blocks.
    pub fn block_hashes(&self, path: &Path, control: &Control) -> Result<Vec<BlockHash>> {
        let mut file = open_sized(path, self.bytes)?;
        let mut sha256 = ring::digest::Context::new(&ring::digest::SHA256);
        let (mut hashes, mut block) = (Vec::new(), Vec::new());
        for index in 0..self.blocks() {
            control.check()?;
            block.clear();
            let outcome = file.by_ref().take(BLOCK_BYTES).read_to_end(&mut block);
            control.advance(outcome.map_err(Error::io(path))? as u64, 0);
            hashes.push(block_hash(
                index as usize,
                &block,
                index + 1 == self.blocks(),
            ));
            if self.algorithm == Algorithm::Sha256 {
                sha256.update(&block);
            }
        }
        let is_sound = match self.algorithm {
            Algorithm::Blake3 => file_hash(&hashes) == self.hash,
            Algorithm::Sha256 => sha256.finish().as_ref() == self.hash,
        };
        self.verdict(is_sound, path).map(|()| hashes)
    }

    fn verdict(&self, is_sound: bool, path: &Path) -> Result<()> {
        match is_sound {
            true => Ok(()),
            false => Err(Error::damaged(
                path,
                Damage::Checksum(self.algorithm.name()),
            )),
        }
    }
}

/// Hashes a mapped file from its start, so that a scan can follow while the bytes are in the cache.
pub struct FileCheck<'a> {
    listed: &'a ListedFile,
    pub path: PathBuf,
    pub content: Mmap,
    hashed_bytes: usize,
    hashes: Hashes,
}

enum Hashes {
    Blocks(Vec<BlockHash>),
    Sha256(Box<ring::digest::Context>),
}

impl<'a> FileCheck<'a> {
    pub fn open(folder: &Path, listed: &'a ListedFile) -> Result<Self> {
        let path = folder.join(&listed.name);
        let hashes = match listed.algorithm {
            Algorithm::Blake3 => Hashes::Blocks(Vec::new()),
            Algorithm::Sha256 => {
                Hashes::Sha256(Box::new(ring::digest::Context::new(&ring::digest::SHA256)))
            }
        };
        Ok(Self {
            listed,
            content: super::map(&path, listed.bytes)?,
            path,
            hashed_bytes: 0,
            hashes,
        })
    }

    /// Goes on, a block at a time, until at least `end` bytes or the whole file are hashed.
    #[inline]
    pub fn hash_up_to(&mut self, end: usize, control: &Control) -> Result<()> {
        while self.hashed_bytes < end.min(self.content.len()) {
            control.check()?;
            let rest = &self.content[self.hashed_bytes..];
            let block = &rest[..rest.len().min(HASH_BLOCK_BYTES)];
            match &mut self.hashes {
                Hashes::Blocks(hashes) => {
                    hashes.push(block_hash(hashes.len(), block, block.len() == rest.len()));
                }
                Hashes::Sha256(context) => context.update(block),
            }
            self.hashed_bytes += block.len();
            control.advance(block.len() as u64, 0);
        }
        Ok(())
    }

    /// The hashes of the blocks so far. SHA-256 has none.
    pub fn block_hashes(&self) -> &[BlockHash] {
        match &self.hashes {
            Hashes::Blocks(hashes) => hashes,
            Hashes::Sha256(_) => &[],
        }
    }

    /// Whether the bytes hashed so far are the listed file.
    pub fn verdict(&self) -> Result<()> {
        let expected = &self.listed.hash;
        let is_sound = match &self.hashes {
            Hashes::Blocks(hashes) => file_hash(hashes) == *expected,
            Hashes::Sha256(context) => context.clone().finish().as_ref() == expected,
        };
        self.listed.verdict(is_sound, &self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(content: Option<&[u8]>, algorithm: Algorithm, hash: &str) -> Option<String> {
        let folder = tempfile::tempdir().unwrap();
        if let Some(content) = content {
            std::fs::write(folder.path().join("file"), content).unwrap();
        }
        let listed = ListedFile {
            name: "file".into(),
            bytes: 3,
            algorithm,
            hash: hex::FromHex::from_hex(hash).unwrap(),
        };
        match listed.check(folder.path(), &Control::default()) {
            Ok(()) => None,
            Err(Error::Damaged { damage, .. }) => Some(damage.to_string()),
            Err(other) => panic!("{other}"),
        }
    }

    #[test]
    fn a_file_passes_only_with_its_listed_size_and_hash() {
        let sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        let blake3 = "6437b3ac38465133ffb63b75273a8db548c558465d79db03fd359c6cd5bd9d85";
        for (algorithm, hash) in [(Algorithm::Sha256, sha256), (Algorithm::Blake3, blake3)] {
            let of = |content| complaint(content, algorithm, hash);
            assert_eq!(of(Some(b"abc")), None);
            assert!(of(Some(b"abd")).unwrap().contains("differs"));
            assert!(of(Some(b"ab")).unwrap().contains("has 2 bytes"));
            assert!(of(None).unwrap().contains("missing"));
        }
    }
}
