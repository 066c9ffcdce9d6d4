//! Some of a split's documents, in any order: the views that `docs/views.md` describes.

mod choice;
mod doubts;
mod matching;

pub use choice::Choice;
pub use doubts::doubts;
pub use matching::{Matcher, TestedField};
