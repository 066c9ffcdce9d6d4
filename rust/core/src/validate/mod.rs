//! Checks of rows and of whole shards.

mod document;
mod scan;
mod shard;

pub use scan::{Rules, validate_rows};
pub use shard::ShardCheck;
