//! Fills the caller's buffers with batches.

mod collate;
mod fields;
mod markers;
mod view;

pub use collate::Collation;
pub use fields::{Field, Summary, fill_fields};
pub use markers::{add_markers, check_offsets};
pub use view::{FILLER, View};
