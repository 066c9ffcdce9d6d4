//! The fields that a bale keeps for each document. `docs/format.md` has the file's layout.

mod reader;
mod section;
mod spill;
mod types;
mod writer;

pub use reader::{Columns, Gathered};
pub use section::ColumnSection;
pub use types::{ColumnType, KeptValue, ListedColumn, TypeSet};
pub use writer::ColumnWriter;
