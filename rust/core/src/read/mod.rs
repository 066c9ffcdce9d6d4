//! Turns a source into blocks of records. Framing is serial for a source, and cheap; taking the
//! records of a block apart is left to whichever thread holds the block.

mod block;
mod cell;
mod csv;
mod csv_row;
mod frame;
mod json;
mod json_list;
mod json_problem;
mod json_string;
mod opener;
mod reader;
mod reading;
mod segment;
mod sniff;
mod stream;
mod text;
mod transcode;

pub use block::{Block, Column, Fault, ParseScratch, Record, Shape};
pub use cell::{Cell, Kind};
pub use opener::{Opener, TableReader};
pub use reader::{REPEATABLE, Reader, is_unchanged};
pub use reading::{Division, MAX_RECORD_BYTES, Reading};
pub use segment::{Extent, Segment};
pub use sniff::line_starts;

pub use crate::base::settings::Format;
