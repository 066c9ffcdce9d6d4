//! Text to words, cut where the pre-tokenizers of `tokenizers` 0.23 cut it.
//!
//! The cuts are a bit for each byte, and each step adds some. A step is the first of these that
//! fits it: `runs` of one class of characters, a `known` pattern, an `automaton`, or a `piecewise`
//! search.

mod alphabet;
mod automaton;
mod backtracking;
mod bits;
mod classes;
mod cuts;
mod dialect;
mod known;
mod machine;
mod piecewise;
mod program;
mod runs;
mod splitter;
mod step;
#[cfg(test)]
mod step_tests;
mod syntax;

pub use dialect::refuse_other_replacing;
pub use splitter::{SplitScratch, Splitter};
