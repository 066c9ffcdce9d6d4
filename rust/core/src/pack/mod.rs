//! Runs the units of a plan: reads, prepares, selects and hands the blocks on in order.

mod comparer;
mod counting;
mod document;
mod drop_log;
mod drops;
mod examples;
mod giant;
mod job;
mod narrowings;
mod parts;
mod pipeline;
mod prepared;
mod preparer;
mod receipt;
mod recount;
mod sample;
mod schedule;
mod shards;
mod sink;
mod survey;
mod tally;
mod texts;
mod worker;

pub use counting::CountedUnit;
pub use drop_log::DropLog;
pub use job::{Job, Recipe, Unit};
pub use narrowings::clash;
pub use parts::Destination;
pub use pipeline::{Host, Pipeline, Transformed};
pub use receipt::{RECEIPT_SUFFIX, SKIPPED_EXAMPLES, SURVEY_SUFFIX};
