//! Where the blocks of each unit go, in order.

use super::Unit;
use super::prepared::Prepared;
use crate::Result;

pub trait Sink: Sync {
    fn open<'s>(&'s self, unit: &'s Unit) -> Result<Box<dyn UnitSink + 's>>;
}

pub trait UnitSink: Send {
    fn write(&mut self, block: &Prepared) -> Result<()>;
}
