//! Turns a source into blocks of records. Framing is serial for a source, and cheap; taking the
//! records of a block apart is left to whichever thread holds the block.

mod block;
mod csv;
mod csv_row;
mod frame;
mod json;
mod json_list;
mod json_string;
mod reader;
mod sniff;
mod stream;
mod text;
mod transcode;

use std::io::Read;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use block::{Block, Cell, Column, Fault, Kind, Record, Scratch, Shape};
pub use reader::{REPEATABLE, Reader};
pub use sniff::line_starts;

use crate::Result;

/// The most bytes one record may take.
pub const MAX_RECORD_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Jsonl,
    Json,
    Csv,
    Tsv,
    Text,
    /// Parquet, Arrow or a data set object, which the host reads.
    Table,
}

/// How plain text divides into documents.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Division {
    #[default]
    File,
    Lines,
    Separator(String),
    ChunkBytes(usize),
}

#[derive(Clone, Debug, Deserialize)]
pub struct Reading {
    /// The fields to take from each record: first those that may hold its text, then any others.
    pub fields: Vec<String>,
    pub text_fields: usize,
    pub division: Division,
    pub block_bytes: usize,
}

/// A source, or a run of whole lines of a JSONL file.
#[derive(Clone, Debug, Deserialize)]
pub struct Segment {
    pub source: u64,
    pub name: String,
    /// Without a path the host opens the source.
    pub path: Option<PathBuf>,
    /// Without a format, name and content decide.
    pub format: Option<Format>,
    pub start: u64,
    pub end: Option<u64>,
}

/// How far a segment has been read, and the XXH3-128 of the (decompressed) bytes so far.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Extent {
    pub blocks: u64,
    pub bytes: u64,
    #[serde(with = "hex")]
    pub xxh128: u128,
    pub complete: bool,
}

/// Opens the sources that only the embedding program can reach.
pub trait Opener: Sync {
    fn open_stream(&self, source: u64) -> Result<Box<dyn Read + Send>>;
    fn open_table(&self, source: u64) -> Result<Box<dyn Table>>;
}

pub trait Table: Send {
    /// Gives `block` the next rows, through `Block::set_table`. False once there are none.
    fn next(&mut self, block: &mut Block) -> Result<bool>;
}

/// 128-bit numbers as 32 hex digits, which JSON readers cannot round.
pub mod hex {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(value: &u128, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&format!("{value:032x}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<u128, D::Error> {
        u128::from_str_radix(&String::deserialize(input)?, 16).map_err(D::Error::custom)
    }
}
