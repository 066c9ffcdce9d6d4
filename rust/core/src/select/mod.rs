//! Decides which documents are kept, and in which split.

mod condition;
mod ordered;
mod seen;
pub mod text;

use serde::{Deserialize, Serialize};

pub use condition::Condition;
pub use ordered::{Candidate, Decision, Judge, Progress, Selector};

/// Why a document is not in the bale.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Error,
    Where,
    Transform,
    Blank,
    MinChars,
    NoTokens,
    Duplicate,
    Holdout,
    Limit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// Into the split with this index.
    Keep(u16),
    Drop(Reason),
}

#[derive(Clone, Debug, Deserialize)]
pub struct Split {
    pub name: String,
    /// For a split taken by hash, the end of its share of the 64-bit range.
    pub hash_below: Option<u64>,
    /// For a split that is dealt to, the holdout that deals.
    pub holdout: Option<usize>,
    pub max_docs: Option<u64>,
    pub max_tokens: Option<u64>,
}

/// The index of `train` among the splits.
pub const TRAIN: u16 = 0;

#[derive(Clone, Debug, Deserialize)]
pub struct Selection {
    pub conditions: Vec<Condition>,
    pub strip: bool,
    pub min_chars: usize,
    pub dedup: bool,
    /// `train` first. Shares of the hash range rise.
    pub splits: Vec<Split>,
}

impl Selection {
    pub fn has_limits(&self) -> bool {
        self.splits.iter().any(Split::has_limit)
    }

    /// Whether a verdict can depend on earlier documents.
    pub fn is_ordered(&self) -> bool {
        self.dedup || self.has_limits() || self.splits.iter().any(|split| split.holdout.is_some())
    }

    pub fn needs_hashes(&self) -> bool {
        self.dedup || self.splits.len() > 1
    }

    /// The split of a document that no holdout deals.
    pub fn split_of(&self, hash: u128) -> u16 {
        let point = (hash >> 64) as u64;
        let holds = |split: &Split| split.hash_below.is_some_and(|end| point < end);
        self.splits
            .iter()
            .position(holds)
            .map_or(TRAIN, |index| index as u16)
    }

    /// Whether later documents are compared with one that got `verdict`.
    pub fn remembers(&self, holdout: Option<usize>, verdict: Verdict) -> bool {
        (self.dedup || holdout.is_some())
            && matches!(verdict, Verdict::Keep(_) | Verdict::Drop(Reason::Limit))
    }
}

impl Split {
    fn has_limit(&self) -> bool {
        self.max_docs.is_some() || self.max_tokens.is_some()
    }
}
