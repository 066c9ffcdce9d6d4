//! Counts the records of a segment without packing them, to compare with what a bale recorded.

use std::ops::ControlFlow;

use serde::Serialize;

use super::Recipe;
use crate::Result;
use crate::base::control::Control;
use crate::read::{Block, Format, Opener, ParseScratch, Reader, Segment};
use crate::record::text_of;

#[derive(Default, Serialize)]
pub struct Recount {
    format: Option<Format>,
    read: u64,
    bad: u64,
    /// Those that fail a condition.
    unmet: u64,
}

impl Recipe {
    /// Of the first `places` lines, rows or items of `segment`, or of all.
    pub fn recount(
        &self,
        segment: &Segment,
        places: Option<u64>,
        opener: &dyn Opener,
        control: &Control,
    ) -> Result<Recount> {
        let mut reader = Reader::open(segment, &self.reading, opener, control)?;
        let (mut block, mut scratch) = (Block::default(), ParseScratch::default());
        let (mut count, mut left) = (Recount::default(), places.unwrap_or(u64::MAX));
        while left > 0 && !block.extent.complete {
            control.check()?;
            reader.next(&mut block)?;
            block.check_failure()?;
            let covered = block.for_each(&self.reading, &mut scratch, &mut |place, record| {
                if place >= left {
                    return ControlFlow::Break(());
                }
                count.read += 1;
                match record {
                    Ok(record) if !self.selection.admits(&record) => count.unmet += 1,
                    Ok(record) if text_of(&record, &self.reading).is_ok() => {}
                    _ => count.bad += 1,
                }
                ControlFlow::Continue(())
            });
            left = left.saturating_sub(covered);
            count.format = block.format;
        }
        if block.fault.is_some() && left > 0 {
            count.read += 1;
            count.bad += 1;
        }
        Ok(count)
    }
}
