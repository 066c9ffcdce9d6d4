//! A file that is hashed as it is written, and can then be listed.

use std::path::{Path, PathBuf};

use super::blocks::{BlockHash, BlockHasher, file_hash};
use super::{Algorithm, Durability, ListedFile, Staged};
use crate::Result;

pub struct HashedFile {
    folder: PathBuf,
    file: Staged,
    hasher: BlockHasher,
}

impl HashedFile {
    pub fn create(folder: &Path) -> Result<Self> {
        Ok(Self {
            folder: folder.into(),
            file: Staged::create(folder)?,
            hasher: BlockHasher::default(),
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.file.write(bytes)
    }

    /// Starts the bytes on their way to the disk.
    pub fn flush(&mut self) -> Result<()> {
        self.file.flush()
    }

    /// Syncs the file and gives it `name`. Returns its listing and the hashes of its blocks.
    pub fn finish(self, name: String) -> Result<(ListedFile, Vec<BlockHash>)> {
        let (bytes, blocks) = (self.file.bytes(), self.hasher.finish());
        self.file
            .finish(&self.folder.join(&name), Durability::Synced)?;
        let listed = ListedFile {
            name,
            bytes,
            algorithm: Algorithm::Blake3,
            hash: file_hash(&blocks).into(),
        };
        Ok((listed, blocks))
    }
}
