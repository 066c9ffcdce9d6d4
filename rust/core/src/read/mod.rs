//! Turns a source into blocks of records. Framing is serial for a source, and cheap; taking the
//! records of a block apart is left to whichever thread holds the block.

mod block;
mod cell;
mod csv;
mod csv_header;
mod csv_row;
mod cuts;
mod example_fields;
mod fault;
mod framer;
mod json;
mod json_advice;
mod json_list;
mod json_members;
mod json_problem;
mod json_string;
mod json_texts;
mod json_wrapper;
mod local_file;
mod name;
mod nested;
mod opener;
mod partition;
mod reader;
mod reading;
mod refusal;
mod segment;
mod sign;
mod sniff;
mod stream;
mod text;
mod transcode;
mod wet;

pub use block::{ArrowColumn, Block, ParseScratch, Record, Shape};
pub use cell::{Cell, Kind};
pub use cuts::line_starts;
pub use example_fields::{Ingredient, advice_on_examples};
pub use fault::Fault;
pub use json::is_number;
pub use json_string::unescape;
pub use json_texts::texts_within;
pub use name::{NameMatch, match_name};
pub use nested::Nested;
pub use opener::{Opener, TableReader};
pub use partition::partition_values;
pub use reader::{REPEATABLE, Reader, extent_of};
pub use reading::{Division, MAX_RECORD_BYTES, Reading};
pub use segment::{Extent, Segment};
pub use sign::Sign;

pub use crate::base::settings::Format;
