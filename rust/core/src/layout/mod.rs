//! Rows as views of documents. `docs/layouts.md` says what each layout means.

mod best_fit;
mod cutter;
mod padded;
mod pairs;
mod piece;
mod plan;
mod rows;
mod settings;
mod stats;
mod stream;

pub use best_fit::BEST_FIT_RUN;
pub use piece::{Piece, PieceExtent};
pub use rows::Rows;
pub use settings::{Layout, Overflow, RowSettings, Tail};
pub use stats::LayoutStats;
