//! The fields that a bale keeps for each document. `docs/format.md` has the file's layout.

mod reader;
mod spool;
mod types;
mod writer;

pub use reader::{ColumnSection, Columns, Gathered};
pub use types::{ColumnType, KeptValue, ListedColumn, Types};
pub use writer::ColumnWriter;
