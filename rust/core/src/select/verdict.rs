//! What becomes of a document.

use serde::{Deserialize, Serialize};

/// Why a document is not in the bale.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Error,
    Where,
    Transform,
    Blank,
    MinChars,
    NoTokens,
    Unsupervised,
    Contaminated,
    Duplicate,
    NearDuplicate,
    Holdout,
    Limit,
}

/// What a document has in common with earlier ones.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Repeat {
    /// One of them has its hash.
    pub is_copy: bool,
    /// The first of its bands that one of them has.
    pub band: Option<u8>,
}

impl Repeat {
    /// Bands may be noted in any order.
    pub fn note_band(&mut self, band: u8) {
        self.band = Some(self.band.map_or(band, |other| other.min(band)));
    }

    /// Why it is dropped, if it is.
    pub fn reason(self, is_dedup: bool) -> Option<Reason> {
        match self.is_copy {
            true if is_dedup => Some(Reason::Duplicate),
            true => Some(Reason::Holdout),
            false => self.band.map(|_| Reason::NearDuplicate),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Verdict {
    /// Into the split with this index.
    Keep(u16),
    Drop(Reason),
}
