//! Remembers the stored ids of words. Each thread has a small table of `recent` short words, and
//! behind those stands one large table that is `shared`. Words are compared whole, so a hit is
//! never wrong.

mod batch;
mod key;
mod recent;
mod shared;

pub use batch::{WordCache, WordIds};
pub use shared::{CacheSize, SharedWords};
