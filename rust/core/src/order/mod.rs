//! Orders that are pure functions of a seed and a position. They are format: `docs/format.md`
//! specifies them, and the tests pin them.

mod mixture;
mod shuffle;

pub use mixture::MixtureOrder;
pub use shuffle::Shuffle;
