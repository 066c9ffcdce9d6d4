//! What one reader reads, and how far it has come.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Format;
use crate::base::hex_number;

/// A source, a run of whole lines of a JSONL file, or a run of row groups of a Parquet file.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Segment {
    pub source: u64,
    pub name: String,
    /// Without a path the host opens the source.
    pub path: Option<PathBuf>,
    /// Without a format, name and content decide.
    pub format: Option<Format>,
    /// The host has made it of text, so it is UTF-8 whatever `--encoding` says of files.
    pub is_decoded: bool,
    /// In bytes, or for Parquet in rows.
    pub start: u64,
    pub end: Option<u64>,
}

impl Segment {
    /// Judged by its name and any given format, since it is not open yet.
    pub fn is_local_parquet(&self) -> bool {
        let is_parquet = self.format == Some(Format::Parquet) || self.name.ends_with(".parquet");
        is_parquet && self.path.is_some()
    }
}

/// How far a segment has been read, and the XXH3-128 of the (decompressed) bytes so far.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Extent {
    pub blocks: u64,
    pub bytes: u64,
    #[serde(with = "hex_number")]
    pub xxh128: u128,
    pub complete: bool,
}
