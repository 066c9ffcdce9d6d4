//! Shards on disk: writing them, and reading documents back. `docs/format.md` has the format.

mod blocks;
pub mod checked;
mod chunk_file;
mod columns;
mod content;
mod disk;
mod documents;
mod fingerprint;
mod frames;
mod hashed_file;
mod listed;
mod lock;
mod mapped;
mod queries;
pub mod sealed;
mod shard;
mod shard_writer;
mod shared_table;
mod staged;
mod stretch;

pub use blocks::{BlockHash, HASH_BLOCK_BYTES, file_hash};
pub use columns::{
    ColumnSection, ColumnType, ColumnWriter, Columns, Gathered, KeptValue, ListedColumn, TypeSet,
};
pub use content::{Access, Bytes, SharedBytes};
pub use disk::Disk;
pub use documents::Documents;
pub use fingerprint::DocumentsHash;
pub use frames::{FrameReader, framed};
pub use hashed_file::{FileSpan, HashedFile};
pub use listed::{Algorithm, FileCheck, ListedFile, ListedShard, ORIGIN_BYTES, kind};
pub use lock::Lock;
pub use mapped::map;
pub use shard_writer::{Origin, Run, RunPlace, ShardWriter, SideFiles};
pub use shared_table::{SharedTable, TableWriter};
pub use staged::{Durability, PARTIAL_SUFFIX, Staged, write_whole};
pub use stretch::{DocumentRef, StoredTokens};
