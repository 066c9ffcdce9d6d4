//! Makes shards of ids that other tools have written. Each call takes one piece of one source, and
//! gives at most one shard.

mod builder;
mod documents;
mod flat;
mod indexed;
mod record_ids;
mod records;
mod token_files;

pub use builder::{Import, Imported, Target};
pub use record_ids::SIDE_FIELDS;
pub use token_files::{TokenFile, TokenFiles};
