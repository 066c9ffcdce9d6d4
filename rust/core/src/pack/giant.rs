//! Names the giant record of a part that cannot be written for want of memory.
//!
//! While a record is read or encoded, a failed allocation is its own fault. Writing comes later and
//! on any thread, so the part remembers which record is the likely cause.

use super::document::Document;
use super::prepared::Prepared;
use super::tally::Tally;
use crate::base::error::{BadRecord, without_panics};
use crate::base::memory::OutOfMemory;
use crate::read::Fault;
use crate::{Error, Result};

/// A record is a giant if this much is stored for it, which is more than for a usual block.
const GIANT_BYTES: usize = 2 << 20;

/// The latest giant record of a part, if it has had one.
#[derive(Clone, Default)]
pub struct Giant(Option<BadRecord>);

impl Giant {
    /// Looks through a block that `tally` has just entered, whose records have so many `columns`.
    pub fn follow(&mut self, block: &Prepared, columns: usize, tally: &Tally) {
        if block.memory() < GIANT_BYTES {
            return;
        }
        let is_giant = |document: &Document| {
            let values = block.values_of(document, columns).iter();
            let kept_bytes: usize = values.map(|value| value.text.len()).sum();
            document.data.len() + kept_bytes >= GIANT_BYTES
        };
        let mut documents = block.documents.iter();
        if let Some(index) = documents.position(|it| it.candidate().is_some() && is_giant(it)) {
            let cause = Fault::from(OutOfMemory).cause;
            self.0 = Some(tally.describe(block, &(index, cause)));
        }
    }

    /// Runs `write`, and names the giant if that runs out of memory.
    pub fn blamed_for(self, write: impl FnOnce() -> Result<()>) -> Result<()> {
        match (without_panics(write), self.0) {
            (Err(Error::OutOfMemory), Some(record)) => Err(Error::Record(record)),
            (outcome, _) => outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::memory::run_out;
    use crate::pack::job::Unit;
    use crate::read::Segment;
    use crate::select::{TRAIN, Verdict};

    fn giant_among(sizes: &[usize]) -> Giant {
        let unit = Unit {
            segments: vec![Segment::default()],
            ..Unit::default()
        };
        let mut block = Prepared::default();
        for (place, &size) in (0..).zip(sizes) {
            let index = block.push(place);
            block.documents[index].data = block.data.push(&vec![0; size]);
            block.documents[index].verdict = Verdict::Keep(TRAIN);
        }
        let mut giant = Giant::default();
        giant.follow(&block, 0, &Tally::new(&unit));
        giant
    }

    #[test]
    fn only_a_giant_is_named_and_only_for_want_of_memory() {
        let giant = giant_among(&[10, GIANT_BYTES, 10]);
        let writes: [fn() -> Result<()>; 2] = [|| Err(Error::OutOfMemory), || run_out()];
        for write in writes {
            let named = giant.clone().blamed_for(write);
            assert!(matches!(named, Err(Error::Record(record)) if record.number == 2));
            let unnamed = giant_among(&[GIANT_BYTES / 2; 3]).blamed_for(write);
            assert!(matches!(unnamed, Err(Error::OutOfMemory)));
        }
        let cancelled = giant.blamed_for(|| Err(Error::Cancelled));
        assert!(matches!(cancelled, Err(Error::Cancelled)));
    }
}
