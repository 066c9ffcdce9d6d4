//! Shards on disk: writing them, and reading documents back. `docs/format.md` has the format.

mod documents;
mod fingerprint;
mod mapped;
mod shard;
mod shard_writer;
mod staged;

pub use documents::Documents;
pub use fingerprint::DocumentsHash;
pub use mapped::map;
pub use shard::{Memory, ShardFiles};
pub use shard_writer::{ShardRecord, ShardWriter};
pub use staged::{FileRecord, Staged, to_hex};
