//! Orders that are pure functions of a seed and a position. They are format: `docs/format.md`
//! specifies them, and the tests pin them.

mod draws;
mod mixture;
mod shuffle;
mod source;

pub use draws::DrawOrder;
pub use mixture::MixtureOrder;
pub use shuffle::Shuffle;
pub use source::{SourceCursor, SourceOrder};
