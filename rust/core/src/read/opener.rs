//! The sources that only the embedding program can reach.

use std::io::Read;

use super::{Block, Segment};
use crate::Result;

pub trait Opener: Sync {
    fn open_stream(&self, source: u64) -> Result<Box<dyn Read + Send>>;
    /// For Parquet and Arrow.
    fn open_table(&self, segment: &Segment) -> Result<Box<dyn TableReader>>;
}

pub trait TableReader: Send {
    /// Gives `block` the next rows, through `Block::set_table`. False once there are none.
    fn next(&mut self, block: &mut Block) -> Result<bool>;
}
