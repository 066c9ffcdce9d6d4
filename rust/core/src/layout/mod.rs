//! Rows as views of documents. `docs/layouts.md` says what each layout means.

mod best_fit;
mod padded;
mod plan;
mod stream;

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::plan::Plan;
use self::stream::Stream;
use crate::Result;
use crate::error::check_index;
use crate::store::Documents;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    Stream,
    Padded,
    BestFit,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Overflow {
    Split,
    Truncate,
    Drop,
    Error,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Tail {
    Drop,
    Pad,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Settings {
    pub seq_len: u64,
    pub layout: Layout,
    pub shift: bool,
    pub isolate: bool,
    pub overflow: Overflow,
    pub stride: u64,
    pub tail: Tail,
}

impl Settings {
    pub fn width(&self) -> u64 {
        self.seq_len + u64::from(self.shift)
    }
}

/// The documents hold `tokens - tokens_repeated + tokens_dropped` tokens.
#[derive(Clone, Copy, Debug, Default, Serialize, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Stats {
    pub rows: u64,
    pub tokens: u64,
    pub tokens_repeated: u64,
    pub tokens_dropped: u64,
    pub documents_cut: u64,
    pub documents_truncated: u64,
    pub documents_dropped: u64,
}

/// A document's part within one row.
pub struct Piece<'a> {
    pub document: u64,
    /// A marker that goes before the stored tokens.
    pub bos: Option<u32>,
    pub stored: &'a [u8],
    /// How many of the document's tokens come before the stored ones.
    pub offset: u64,
}

enum Arrangement {
    Stream(Stream),
    Padded(Plan),
    BestFit(Plan),
}

pub struct Rows {
    pub documents: Arc<Documents>,
    pub settings: Settings,
    arrangement: Arrangement,
}

impl Rows {
    /// A plan is kept at `cache` and shared through it, or without one held in memory.
    pub fn new(
        documents: Arc<Documents>,
        settings: Settings,
        cache: Option<&Path>,
    ) -> Result<Self> {
        let arrangement = match settings.layout {
            Layout::Stream => Arrangement::Stream(Stream::new(documents.tokens, &settings)),
            Layout::Padded => Arrangement::Padded(Plan::new(cache, |out| {
                padded::plan(&documents, &settings, out)
            })?),
            Layout::BestFit => Arrangement::BestFit(Plan::new(cache, |out| {
                best_fit::plan(&documents, &settings, out)
            })?),
        };
        Ok(Self {
            documents,
            settings,
            arrangement,
        })
    }

    /// The number of rows, and of real tokens in them, in constant time.
    pub fn size(&self) -> (u64, u64) {
        match &self.arrangement {
            Arrangement::Stream(stream) => (stream.rows, stream.tokens_in_rows()),
            Arrangement::Padded(plan) | Arrangement::BestFit(plan) => {
                (plan.stats.rows, plan.stats.tokens)
            }
        }
    }

    pub fn stats(&self) -> Result<Stats> {
        match &self.arrangement {
            Arrangement::Stream(stream) => stream.stats(&self.documents),
            Arrangement::Padded(plan) | Arrangement::BestFit(plan) => Ok(plan.stats),
        }
    }

    /// Visits the pieces of `row` from left to right. None is empty.
    #[inline(always)]
    pub fn for_each_piece(&self, row: u64, visit: &mut dyn FnMut(Piece)) -> Result<()> {
        check_index("row", row, self.size().0)?;
        match &self.arrangement {
            Arrangement::Stream(stream) => stream.pieces(&self.documents, row, visit),
            Arrangement::Padded(plan) => {
                padded::piece(&self.documents, &self.settings, plan.words(), row, visit)
            }
            Arrangement::BestFit(plan) => {
                best_fit::pieces(&self.documents, &self.settings, plan, row, visit)
            }
        }
    }
}
