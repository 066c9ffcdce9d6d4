//! Checks of rows and of whole shards.

mod document;
mod scan;
mod shard;

pub use scan::{RowRules, validate_rows};
pub use shard::ShardCheck;
