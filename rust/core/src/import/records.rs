//! Records that each have a list of ids, in any format that a pack reads.

use std::ops::ControlFlow;

use super::builder::ShardBuilder;
use super::record_ids::RecordIds;
use super::token_files::{outside, store_ids};
use super::{Import, Imported};
use crate::base::buffer::Buffer;
use crate::base::error::BadRecord;
use crate::read::{Block, Opener, ParseScratch, Reader, Reading, Segment};
use crate::{Error, Result};

impl Import<'_> {
    /// The text fields of `reading` are those that may hold the ids. It must keep them and
    /// `SIDE_FIELDS`, since only then are lists read.
    pub fn records(
        self,
        segment: &Segment,
        reading: &Reading,
        opener: &dyn Opener,
    ) -> Result<Imported> {
        let mut reader = Reader::open(segment, reading, opener, self.control)?;
        let (mut block, mut scratch) = (Block::default(), ParseScratch::default());
        let (mut stored, mut is_masked) = (Buffer::default(), None);
        self.build(|builder| {
            while !block.extent.complete {
                self.control.check()?;
                reader.next(&mut block)?;
                let bad_record = |number, cause| {
                    Error::Record(BadRecord {
                        source: segment.source,
                        start: segment.start,
                        counted_in: block.counted_in(),
                        number,
                        cause,
                    })
                };
                let (first_line, mut outcome) = (builder.account.lines + 1, Ok(()));
                let places = block.for_each(reading, &mut scratch, &mut |place, record| {
                    let line = first_line + place;
                    outcome = (record.map_err(|fault| fault.cause))
                        .and_then(|record| RecordIds::of(&record, reading, self.target.ids))
                        .and_then(|record_ids| {
                            self.checked(record_ids, &mut is_masked, &mut stored)
                        })
                        .map_err(|cause| bad_record(line, cause))
                        .and_then(|record_ids| {
                            self.push_record(builder, &stored, record_ids, line)
                        });
                    match outcome {
                        Ok(()) => ControlFlow::Continue(()),
                        Err(_) => ControlFlow::Break(()),
                    }
                });
                outcome?;
                if let Some(fault) = &block.fault {
                    return Err(bad_record(first_line + places, fault.cause.clone()));
                }
                block.check_failure()?;
                builder.account.lines += places;
            }
            Ok(())
        })
    }

    /// Leaves the ids in `stored`.
    fn checked(
        self,
        record_ids: RecordIds,
        is_masked: &mut Option<bool>,
        stored: &mut Buffer,
    ) -> Result<RecordIds, String> {
        let has_mask = record_ids.mask.is_some();
        if *is_masked.get_or_insert(has_mask) != has_mask {
            let (own, earlier) = if has_mask {
                ("", "none")
            } else {
                ("no ", "them")
            };
            return Err(format!(
                "it has {own}labels, and earlier records have {earlier}. All need them, or none"
            ));
        }
        stored.clear();
        store_ids(&record_ids.ids, self.target, stored)
            .map_err(|(_, id)| outside(id, self.target))?;
        Ok(record_ids)
    }

    fn push_record(
        self,
        builder: &mut ShardBuilder,
        stored: &Buffer,
        record_ids: RecordIds,
        line: u64,
    ) -> Result<()> {
        let (markers, id_bytes) = (self.target.ids.markers(), self.target.ids.dtype.bytes());
        for document in record_ids.documents {
            let ids = &stored.filled()[document.start * id_bytes..document.end * id_bytes];
            let mask = record_ids.mask.as_ref().map(|mask| &mask[document]);
            builder.push(ids, mask, markers, line)?;
        }
        Ok(())
    }
}
