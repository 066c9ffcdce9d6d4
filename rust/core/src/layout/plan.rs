//! The table behind a layout that has to look at every document first.

use std::fs::File;
use std::path::Path;

use twox_hash::XxHash3_128;

use super::{Overflow, Stats};
use crate::store::{self, Memory, Staged};
use crate::{Error, Result};

/// Takes a plan's words as they are made.
pub type Emit<'a> = &'a mut dyn FnMut(&[u64]) -> Result<()>;

/// The layout's words, then its stats, then the XXH3-128 of both.
pub struct Plan {
    memory: Memory,
    pub stats: Stats,
}

const TRAILER_BYTES: usize = size_of::<Stats>() + 16;

impl Plan {
    pub fn new(cache: Option<&Path>, make: impl FnOnce(Emit) -> Result<Stats>) -> Result<Self> {
        let Some(path) = cache else {
            let mut bytes = Vec::new();
            let stats = make(&mut |words| {
                bytes.extend_from_slice(bytemuck::cast_slice(words));
                Ok(())
            })?;
            bytes.extend([0; TRAILER_BYTES]);
            return Ok(Self {
                memory: Box::new(bytes),
                stats,
            });
        };
        if let Some(plan) = Self::load(path) {
            return Ok(plan);
        }
        // Ranks that start together wait for one. Without locks each makes the same file.
        let lock = File::create(path.with_extension("lock")).map_err(Error::io(path))?;
        let _ = lock.lock();
        if let Some(plan) = Self::load(path) {
            return Ok(plan);
        }
        let (mut file, mut hasher) = (Staged::beside(path)?, XxHash3_128::new());
        let mut emit = |words: &[u64]| {
            hasher.write(bytemuck::cast_slice(words));
            file.write(bytemuck::cast_slice(words))
        };
        let stats = make(&mut emit)?;
        emit(bytemuck::cast_slice(&[stats]))?;
        file.write(&hasher.finish_128().to_le_bytes())?;
        file.rename(path)?;
        Self::load(path)
            .ok_or_else(|| Error::io(path)(std::io::Error::other("it does not read back")))
    }

    /// None if the file is absent or damaged.
    fn load(path: &Path) -> Option<Self> {
        let map = store::map(path, path.metadata().ok()?.len()).ok()?;
        let (hashed, hash) = map.split_last_chunk()?;
        let stats = bytemuck::pod_read_unaligned(hashed.last_chunk::<{ size_of::<Stats>() }>()?);
        (XxHash3_128::oneshot(hashed) == u128::from_le_bytes(*hash)).then(|| Self {
            memory: Box::new(map),
            stats,
        })
    }

    pub fn words(&self) -> &[[u8; 8]] {
        let bytes = (*self.memory).as_ref();
        bytes[..bytes.len() - TRAILER_BYTES].as_chunks().0
    }
}

impl Stats {
    /// Counts a document of `length` tokens that takes `pieces` pieces, of which a first one has
    /// `first_length` tokens. Returns how many pieces are kept.
    #[inline]
    pub(super) fn admit(
        &mut self,
        overflow: Overflow,
        document: u64,
        length: u64,
        pieces: u64,
        first_length: u64,
    ) -> Result<u64> {
        let (kept_pieces, kept) = match overflow {
            _ if pieces == 1 => (1, length),
            Overflow::Error if pieces > 1 => {
                return Err(Error::Source(format!(
                    "document {document} has {length} tokens and does not fit a row. \
                     Raise seq_len, or choose overflow=\"split\", \"truncate\" or \"drop\""
                )));
            }
            Overflow::Split if pieces > 1 => {
                self.documents_cut += 1;
                (pieces, length)
            }
            Overflow::Truncate if pieces > 1 => {
                self.documents_truncated += 1;
                (1, first_length)
            }
            _ => {
                self.documents_dropped += 1;
                (0, 0)
            }
        };
        self.tokens += kept;
        self.tokens_dropped += length - kept;
        Ok(kept_pieces)
    }
}
