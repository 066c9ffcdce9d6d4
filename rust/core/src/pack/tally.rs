//! Follows a unit's blocks in order, to give places within a block their line numbers.

use serde::Serialize;

use super::Unit;
use super::document::Document;
use super::prepared::Prepared;
use crate::base::error::BadRecord;
use crate::read::{Extent, Format};
use crate::record::advised_to_skip;
use crate::select::{Reason, Verdict};
use crate::store::Origin;
use crate::{Error, Result};

/// How much of one segment has been taken.
#[derive(Serialize)]
pub struct SegmentRead {
    pub source: u64,
    start: u64,
    lines: u64,
    format: Option<Format>,
    extent: Extent,
}

pub struct Tally<'a> {
    unit: &'a Unit,
    segment: usize,
    format: Option<Format>,
    extent: Extent,
    lines_before: u64,
    lines: u64,
    /// Whether a record of the current source has had the text field.
    has_had_field: bool,
}

impl<'a> Tally<'a> {
    pub fn new(unit: &'a Unit) -> Self {
        let resume = unit.resume.unwrap_or_default();
        Self {
            unit,
            segment: 0,
            format: None,
            extent: resume.extent,
            lines_before: resume.lines,
            lines: resume.lines,
            // A run that stops at bad records gets past the start of a file only if it is sound.
            has_had_field: resume.lines > 0 || unit.segments.first().is_some_and(|it| it.start > 0),
        }
    }

    /// Moves on to `block`, and returns the bytes it took. Fails at a record that stops the run.
    pub fn enter(&mut self, block: &Prepared) -> Result<u64> {
        if block.segment != self.segment {
            (self.segment, self.extent, self.lines) = (block.segment, Extent::default(), 0);
            self.has_had_field = false;
        }
        let bytes = block.extent.bytes - self.extent.bytes;
        (self.extent, self.lines_before) = (block.extent, self.lines);
        self.lines += block.places;
        self.format = block.format;
        let had_field = |document: &Document| {
            !matches!(
                document.verdict,
                Verdict::Drop(Reason::Error | Reason::Where)
            )
        };
        self.has_had_field = self.has_had_field || block.documents.iter().any(had_field);
        let Some(problem) = block.problems.last().filter(|_| block.is_fatal) else {
            return Ok(bytes);
        };
        let mut record = self.describe(block, problem);
        record.cause = advised_to_skip(record.cause, self.has_had_field);
        Err(Error::Record(record))
    }

    pub fn so_far(&self) -> SegmentRead {
        let segment = &self.unit.segments[self.segment];
        SegmentRead {
            source: segment.source,
            start: segment.start,
            lines: self.lines,
            format: self.format,
            extent: self.extent,
        }
    }

    /// The origin of the current block's first place. Lines count from 1 within its segment.
    pub fn block_start(&self) -> Origin {
        Origin {
            source: self.unit.segments[self.segment].source,
            line: self.lines_before + 1,
        }
    }

    /// A problem of the current block, with its source and line.
    pub fn describe(&self, block: &Prepared, (index, cause): &(usize, String)) -> BadRecord {
        let SegmentRead { source, start, .. } = self.so_far();
        let number = block.documents[*index].origin(self.block_start()).line;
        BadRecord {
            source,
            start,
            counted_in: block.counted_in,
            number,
            cause: cause.clone(),
        }
    }
}
