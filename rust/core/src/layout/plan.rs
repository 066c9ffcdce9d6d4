//! The table behind a layout that has to look at every document first.

use std::path::Path;

use twox_hash::XxHash3_128;

use super::{Overflow, RowSettings, Stats};
use crate::store::{self, Documents, Durability, Lock, Memory, Staged};
use crate::{Error, Result};

/// Takes a plan's words as they are made.
pub type Emit<'a> = &'a mut dyn FnMut(&[u64]) -> Result<()>;

/// Hands on single words many at a time.
pub struct PlanWords<'a> {
    held: Vec<u64>,
    emit: Emit<'a>,
}

impl<'a> PlanWords<'a> {
    pub fn new(emit: Emit<'a>) -> Self {
        Self {
            held: Vec::new(),
            emit,
        }
    }

    #[inline]
    pub fn push(&mut self, word: u64) -> Result<()> {
        self.held.push(word);
        if self.held.len() == 1 << 16 {
            self.flush()?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<()> {
        (self.emit)(&self.held)?;
        self.held.clear();
        Ok(())
    }
}

/// The layout's words, then its stats, then the XXH3-128 of both.
pub struct LayoutPlan {
    memory: Memory,
    pub stats: Stats,
}

const TRAILER_BYTES: usize = size_of::<Stats>() + 16;

impl LayoutPlan {
    /// A plan is kept at `cache` and shared through it, or without one held in memory.
    pub fn new(
        documents: &Documents,
        settings: &RowSettings,
        cache: Option<&Path>,
        make: impl FnOnce(Emit) -> Result<Stats>,
    ) -> Result<Self> {
        // Every copy of a bale shares the cached plan, so a damaged copy must not make it.
        let make_checked = |emit: Emit| {
            documents.check_offsets()?;
            // The mask decides only which pieces of a cut document are kept.
            if matches!(settings.overflow, Overflow::Split | Overflow::Truncate) {
                documents.check_masks()?;
            }
            make(emit)
        };
        let Some(path) = cache else {
            return Self::in_memory(make_checked);
        };
        if let Some(plan) = Self::load(path) {
            return Ok(plan);
        }
        // Ranks that start together wait for one. Without locks each makes the same file.
        let lock = Lock::wait(&path.with_extension("lock"))?;
        let plan = match Self::load(path) {
            Some(plan) => Ok(plan),
            None => Self::on_disk(path, make_checked),
        };
        lock.release();
        plan
    }

    fn in_memory(make: impl FnOnce(Emit) -> Result<Stats>) -> Result<Self> {
        let mut bytes = Vec::new();
        let stats = make(&mut |words| {
            bytes.extend_from_slice(bytemuck::cast_slice(words));
            Ok(())
        })?;
        bytes.extend([0; TRAILER_BYTES]);
        Ok(Self {
            memory: Box::new(bytes),
            stats,
        })
    }

    fn on_disk(path: &Path, make: impl FnOnce(Emit) -> Result<Stats>) -> Result<Self> {
        let (mut file, mut hasher) = (Staged::beside(path)?, XxHash3_128::new());
        let mut emit = |words: &[u64]| {
            hasher.write(bytemuck::cast_slice(words));
            file.write(bytemuck::cast_slice(words))
        };
        let stats = make(&mut emit)?;
        emit(bytemuck::cast_slice(&[stats]))?;
        file.write(&hasher.finish_128().to_le_bytes())?;
        file.finish(path, Durability::Expendable)?;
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
