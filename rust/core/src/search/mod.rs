//! Finding the documents of a finished bale that hold a string, or a passage of a benchmark.

mod filter;
mod overlap;
mod phrase;
mod scan;
mod text;

pub use overlap::Overlap;
pub use phrase::{Excerpt, Phrase};
pub use scan::{DocumentSearch, Sought, findings};
