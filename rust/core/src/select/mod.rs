//! Decides which documents are kept, and in which split.

mod comparison;
mod condition;
mod expression;
mod grammar;
mod ordered;
mod seen;
mod selection;
mod sieve;
pub mod text;
mod verdict;

pub use comparison::{Number, Test};
pub use condition::Condition;
pub use expression::{Comparison, Expression};
pub use ordered::{Candidate, Decision, Judge, Progress, Selector};
pub use selection::{Selection, TRAIN};
pub use sieve::{Lookups, Sieve, Ticket};
pub use verdict::{Reason, Verdict};
