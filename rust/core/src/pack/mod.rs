//! Runs the units of a plan: reads, prepares, selects and hands the blocks on in order.

mod column_types;
mod counting;
mod document;
mod examples;
mod job;
mod parts;
mod pipeline;
mod prepared;
mod preparer;
mod receipt;
mod recount;
mod sample;
mod schedule;
mod sink;
mod survey;
mod tally;
mod texts;
mod worker;

pub use column_types::clash;
pub use counting::CountedUnit;
pub use job::{Job, Recipe, Unit};
pub use pipeline::{Host, Pipeline, Transformed};
pub use receipt::{RECEIPT_SUFFIX, SKIPPED_EXAMPLES};
pub use survey::decide_surveyed;
