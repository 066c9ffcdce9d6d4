//! Fills the caller's buffers with batches.

mod collate;
mod fields;
mod markers;
mod row;
mod view;

pub use collate::Collation;
pub use fields::{BatchSummary, batch_length, fill_fields};
pub use markers::{add_markers, check_offsets};
pub use row::Field;
pub use view::{RowLabel, View};
