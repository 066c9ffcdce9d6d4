//! What becomes of a document.

use serde::Serialize;

/// Why a document is not in the bale.
#[derive(
    Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize, bytemuck::CheckedBitPattern,
)]
#[serde(rename_all = "snake_case")]
#[repr(u16)]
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
    Unsupervised,
}

impl Reason {
    /// Why a document is dropped whose text has come before.
    pub fn for_repeats(is_dedup: bool) -> Self {
        if is_dedup {
            Self::Duplicate
        } else {
            Self::Holdout
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// Into the split with this index.
    Keep(u16),
    Drop(Reason),
}
