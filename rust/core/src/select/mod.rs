//! Decides which documents are kept, and in which split.

mod condition;
mod ordered;
mod seen;
mod selection;
pub mod text;
mod verdict;

pub use ordered::{Candidate, Decision, Judge, Progress, Selector};
pub use selection::{Selection, TRAIN};
pub use verdict::{Reason, Verdict};
