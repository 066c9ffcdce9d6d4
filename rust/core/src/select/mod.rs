//! Decides which documents are kept, and in which split.

mod comparison;
mod condition;
mod expression;
mod grammar;
mod key_file;
mod key_table;
mod known_keys;
mod ordered;
mod ranges;
mod seen;
mod selection;
mod sieve;
pub mod text;
mod verdict;

pub use comparison::{Number, Test};
pub use condition::Condition;
pub use expression::{Comparison, Expression};
pub use key_file::{KeyLayout, Keys};
pub use known_keys::{KeyFile, Recall, default_memory};
pub use ordered::{Candidate, Dealing, Decision, Judge, KeptCounts, Progress, Selector};
pub use ranges::{KeyRun, RangeJoin, Repeats, scatter};
pub use selection::{Selection, TRAIN};
pub use sieve::{Lookups, Sieve, Ticket};
pub use verdict::{Reason, Repeat, Verdict};
