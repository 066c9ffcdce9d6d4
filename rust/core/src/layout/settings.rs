//! What decides the rows that a set of documents gives.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    Stream,
    Padded,
    BestFit,
    /// Only for documents that are pairs.
    Pairs,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Overflow {
    Split,
    Truncate,
    /// Only for `Padded`. As `Truncate`, with EOS after what is kept.
    TruncateText,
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
#[serde(deny_unknown_fields)]
pub struct RowSettings {
    pub seq_len: u64,
    pub layout: Layout,
    pub shift: bool,
    pub isolate: bool,
    pub overflow: Overflow,
    pub stride: u64,
    pub tail: Tail,
    /// Whether a batch is only as wide as its longest row.
    pub trim: bool,
}

impl RowSettings {
    pub fn width(&self) -> u64 {
        self.seq_len + u64::from(self.shift)
    }
}
