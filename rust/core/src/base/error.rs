//! Everything that can go wrong, with its place.

use std::fmt::{Display, Formatter};
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::memory::OutOfMemory;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why one text cannot be encoded, or why a tokenizer cannot be loaded.
pub type Unencodable = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {source}", path.display())]
    Io {
        path: PathBuf,
        source: std::io::Error,
    },
    #[error("{} {}: {}", .0.counted_in, .0.number, .0.cause)]
    Record(BadRecord),
    #[error("{0}")]
    Source(String),
    #[error("{0}")]
    Tokenizer(String),
    #[error("{0}")]
    Argument(String),
    #[error("{what} {index} is out of range: there are {len}")]
    Index {
        what: &'static str,
        index: i128,
        len: u64,
    },
    #[error("{}: {damage}", path.display())]
    Damaged { path: PathBuf, damage: Damage },
    #[error("row {row}, column {column}: {cause}")]
    Row {
        row: usize,
        column: usize,
        cause: String,
    },
    /// A remote block is not in the cache. `checked::survey` catches it, and fetches the block.
    #[error("internal error, please report it: a block is not at hand")]
    Absent,
    /// Dedup's keys take more than `--memory`. `Pipeline::pack` catches it.
    #[error("internal error, please report it: the keys have outgrown their memory")]
    OverBudget,
    /// A survey has reached its unit's `pause_at`. `Pipeline::survey` catches it.
    #[error("internal error, please report it: a survey has paused")]
    Paused,
    #[error("out of memory")]
    OutOfMemory,
    #[error("cancelled")]
    Cancelled,
    /// Raised by the embedding program's own code, and handed back to it untouched.
    #[error(transparent)]
    Host(Box<dyn std::error::Error + Send + Sync>),
    #[error("internal error, please report it: {0}")]
    Internal(String),
}

/// A record that cannot be packed. `number` counts from 1 within the segment that starts at byte
/// `start` of the source, because the lines before it may be another machine's work.
#[derive(Clone, Debug, Serialize)]
pub struct BadRecord {
    pub source: u64,
    pub start: u64,
    pub counted_in: &'static str,
    pub number: u64,
    pub cause: String,
}

/// What is wrong with a file of a bale. Documents are numbered within their split.
#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error("the file is missing")]
    Missing,
    #[error("the file has {found} bytes where the manifest says {expected}")]
    Size { found: u64, expected: u64 },
    #[error("the file does not have the size that the manifest says")]
    Length,
    #[error("the {0} differs from the manifest's")]
    Checksum(&'static str),
    #[error("{0}")]
    Blocks(DamagedBlocks),
    /// A fault in one document, which is seldom the only one that a damaged block has spoilt.
    #[error("{0}. The damage may reach {1}")]
    InBlocks(Box<Damage>, DamagedBlocks),
    #[error("it does not hold the hashes of its shard's blocks")]
    BlockHashes,
    #[error("its documents are not those of the fingerprint")]
    Fingerprint,
    #[error("document {document}: its offsets fall or overrun the tokens")]
    Offsets { document: u64 },
    #[error("document {document}: token {position} has id {id}, outside a vocabulary of {limit}")]
    Id {
        document: u64,
        position: u64,
        id: u64,
        limit: u64,
    },
    #[error("document {document}: its {marker} marker is missing")]
    Marker { document: u64, marker: &'static str },
    #[error("document {document}: token {position} has the mask {byte}, which is neither 0 nor 1")]
    MaskByte {
        document: u64,
        position: u64,
        byte: u8,
    },
    #[error("document {document}: nothing after its first token is supervised")]
    NoTarget { document: u64 },
    #[error("document {document}: its mask is not the one that its rows were planned from")]
    ChangedMask { document: u64 },
    #[error("document {document}: the length of its chosen side does not divide it into a pair")]
    Boundary { document: u64 },
    #[error("document {document}: nothing of its {side} side is supervised")]
    UnsupervisedSide { document: u64, side: &'static str },
    #[error("document {document}: its origin names a source that the bale lacks")]
    Origin { document: u64 },
    #[error("a column overruns its section")]
    Column,
    #[error("document {document}: its two sides have different prompts")]
    Prompts { document: u64 },
}

impl Damage {
    pub fn block(number: u64) -> Self {
        Self::Blocks(DamagedBlocks {
            count: 1,
            blocks: number as usize..=number as usize,
            documents: None,
        })
    }
}

/// The blocks of one file that differ from their hashes.
#[derive(Debug)]
pub struct DamagedBlocks {
    pub count: usize,
    /// From the first to the last.
    pub blocks: RangeInclusive<usize>,
    /// Those that these blocks hold a part of. None in a file of a kind that is not known.
    pub documents: Option<RangeInclusive<u64>>,
}

impl Display for DamagedBlocks {
    fn fmt(&self, out: &mut Formatter) -> std::fmt::Result {
        match self.documents.clone().map(RangeInclusive::into_inner) {
            Some((first, last)) if first == last => write!(out, "document {first}: ")?,
            Some((first, last)) => write!(out, "documents {first} to {last}: ")?,
            None => {}
        }
        let (first, last) = (self.blocks.start(), self.blocks.end());
        match self.count {
            1 => write!(out, "block {first} differs from its BLAKE3 hash"),
            count => write!(
                out,
                "{count} of blocks {first} to {last} differ from their BLAKE3 hashes"
            ),
        }
    }
}

impl Error {
    pub fn io(path: impl AsRef<Path>) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io {
            path: path.as_ref().into(),
            source,
        }
    }

    pub fn internal(cause: impl ToString) -> Self {
        Self::Internal(cause.to_string())
    }

    pub fn damaged(path: &Path, damage: Damage) -> Self {
        Self::Damaged {
            path: path.into(),
            damage,
        }
    }
}

/// `index` as a position below `len`.
pub fn check_index(what: &'static str, index: impl Into<i128>, len: u64) -> Result<u64> {
    let index = index.into();
    match u64::try_from(index) {
        Ok(position) if position < len => Ok(position),
        _ => Err(Error::Index { what, index, len }),
    }
}

/// Runs `work`, turning a panic (ours or a dependency's) into an error.
pub fn without_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        if payload.is::<OutOfMemory>() {
            return Err(Error::OutOfMemory);
        }
        let message = match payload.downcast_ref::<String>() {
            Some(text) => text,
            None => *payload.downcast_ref::<&str>().unwrap_or(&"panic"),
        };
        Err(Error::Internal(message.into()))
    })
}
