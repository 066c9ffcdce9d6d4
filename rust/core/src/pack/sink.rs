//! Where the blocks of each unit go, in order.

use super::Unit;
use super::prepared::Prepared;
use crate::Result;
use crate::base::control::Control;

pub trait Sink: Sync {
    fn open<'s>(&'s self, unit: &'s Unit) -> Result<Box<dyn UnitSink + 's>>;
}

pub trait UnitSink: Send {
    fn write(&mut self, block: &Prepared) -> Result<()>;

    /// Takes, in place of `write`, the block at which an error ends the unit.
    fn write_failed(&mut self, _block: &Prepared) -> Result<()> {
        Ok(())
    }

    /// What `write` has left to be done with its block, while other threads bring the next ones.
    fn take_rest(&mut self) -> Option<Box<dyn Rest>> {
        None
    }
}

/// The rest of writing a block, which needs no order. It tells its sink of a failure by itself.
pub trait Rest: Send {
    fn finish(self: Box<Self>, block: &Prepared, control: &Control);
}
