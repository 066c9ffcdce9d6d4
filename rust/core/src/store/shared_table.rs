//! A table of words that one process works out, and that the others on its machine map.

use std::path::Path;

use twox_hash::XxHash3_128;

use super::{Durability, Lock, SharedBytes, Staged, map};
use crate::{Error, Result};

/// In a file, the words are followed by their XXH3-128.
const HASH_BYTES: usize = 16;
const HELD_WORDS: usize = 1 << 16;

pub struct SharedTable {
    memory: SharedBytes,
    bytes: usize,
}

/// Takes a table's words as they are made.
pub struct TableWriter {
    held: Vec<u64>,
    file: Option<(Staged, XxHash3_128)>,
}

impl TableWriter {
    #[inline]
    pub fn push(&mut self, word: u64) -> Result<()> {
        self.held.push(word);
        self.relieve()
    }

    pub fn extend(&mut self, words: &[u64]) -> Result<()> {
        self.held.extend_from_slice(words);
        self.relieve()
    }

    /// Moves the held words to any file, if they are too many.
    #[inline]
    fn relieve(&mut self) -> Result<()> {
        match self.held.len() >= HELD_WORDS && self.file.is_some() {
            true => self.flush(),
            false => Ok(()),
        }
    }

    fn flush(&mut self) -> Result<()> {
        if let Some((file, hasher)) = &mut self.file {
            let bytes = bytemuck::cast_slice(&self.held);
            hasher.write(bytes);
            file.write(bytes)?;
            self.held.clear();
        }
        Ok(())
    }
}

struct HeldWords(Vec<u64>);

impl AsRef<[u8]> for HeldWords {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl SharedTable {
    /// It is kept at `cache` and shared through it, or without one held in memory.
    pub fn new(
        cache: Option<&Path>,
        make: impl FnOnce(&mut TableWriter) -> Result<()>,
    ) -> Result<Self> {
        let Some(path) = cache else {
            return Self::in_memory(make);
        };
        if let Some(table) = Self::load(path) {
            return Ok(table);
        }
        // Ranks that start together wait for one. Without locks each makes the same file.
        let lock = Lock::wait(&path.with_extension("lock"))?;
        let table = match Self::load(path) {
            Some(table) => Ok(table),
            None => Self::on_disk(path, make),
        };
        lock.release();
        table
    }

    fn in_memory(make: impl FnOnce(&mut TableWriter) -> Result<()>) -> Result<Self> {
        let mut writer = TableWriter {
            held: Vec::new(),
            file: None,
        };
        make(&mut writer)?;
        Ok(Self {
            bytes: size_of_val(&writer.held[..]),
            memory: Box::new(HeldWords(writer.held)),
        })
    }

    fn on_disk(path: &Path, make: impl FnOnce(&mut TableWriter) -> Result<()>) -> Result<Self> {
        let mut writer = TableWriter {
            held: Vec::new(),
            file: Some((Staged::beside(path)?, XxHash3_128::new())),
        };
        make(&mut writer)?;
        writer.flush()?;
        if let Some((mut file, hasher)) = writer.file {
            file.write(&hasher.finish_128().to_le_bytes())?;
            file.finish(path, Durability::Expendable)?;
        }
        Self::load(path)
            .ok_or_else(|| Error::io(path)(std::io::Error::other("it does not read back")))
    }

    /// None if the file is absent or damaged.
    fn load(path: &Path) -> Option<Self> {
        let map = map(path, path.metadata().ok()?.len()).ok()?;
        let (hashed, hash) = map.split_last_chunk::<HASH_BYTES>()?;
        let bytes = hashed.len();
        (XxHash3_128::oneshot(hashed) == u128::from_le_bytes(*hash)).then(|| Self {
            memory: Box::new(map),
            bytes,
        })
    }

    #[inline]
    pub fn words(&self) -> &[[u8; 8]] {
        (*self.memory).as_ref()[..self.bytes].as_chunks().0
    }
}
