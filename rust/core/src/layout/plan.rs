//! The table behind a layout that has to look at every document first.

use std::path::Path;

use super::{LayoutStats, Overflow, RowSettings};
use crate::Result;
use crate::store::{Documents, SharedTable, TableWriter};

const STATS_WORDS: usize = size_of::<LayoutStats>() / size_of::<u64>();

/// The layout's words, then its stats.
pub struct LayoutPlan {
    table: SharedTable,
    pub stats: LayoutStats,
}

impl LayoutPlan {
    /// A plan is kept at `cache` and shared through it, or without one held in memory.
    pub fn new(
        documents: &Documents,
        settings: &RowSettings,
        cache: Option<&Path>,
        make: impl FnOnce(&mut TableWriter) -> Result<LayoutStats>,
    ) -> Result<Self> {
        let table = SharedTable::new(cache, |words| {
            // Every copy of a bale shares the cached plan, so a damaged copy must not make it.
            documents.check_offsets()?;
            // The mask decides only which pieces of a cut document are kept.
            if !matches!(settings.overflow, Overflow::Drop | Overflow::Error) {
                documents.check_masks()?;
            }
            let stats = make(words)?;
            words.extend(bytemuck::cast_slice(&[stats]))
        })?;
        let words = table.words();
        let stats = bytemuck::pod_read_unaligned(words[words.len() - STATS_WORDS..].as_flattened());
        Ok(Self { table, stats })
    }

    pub fn words(&self) -> &[[u8; 8]] {
        let words = self.table.words();
        &words[..words.len() - STATS_WORDS]
    }
}
