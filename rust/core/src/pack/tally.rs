//! Follows a unit's blocks in order, to give places within a block their line numbers.

use serde::Serialize;

use super::Unit;
use super::prepared::{Document, Prepared};
use crate::base::error::BadRecord;
use crate::read::{Extent, Format};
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
        }
    }

    /// Moves on to `block`, and returns the bytes it took. Fails at a record that stops the run.
    pub fn enter(&mut self, block: &Prepared) -> Result<u64> {
        if block.segment != self.segment {
            (self.segment, self.extent, self.lines) = (block.segment, Extent::default(), 0);
        }
        let bytes = block.extent.bytes - self.extent.bytes;
        (self.extent, self.lines_before) = (block.extent, self.lines);
        self.lines += block.places;
        self.format = block.format;
        match block.problems.last().filter(|_| block.is_fatal) {
            Some(problem) => Err(Error::Record(self.describe(block, problem))),
            None => Ok(bytes),
        }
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

    /// The line or row of a document of the current block, from 1 within its segment.
    pub fn number(&self, document: &Document) -> u64 {
        self.lines_before + document.place + 1
    }

    pub fn describe(&self, block: &Prepared, (index, cause): &(usize, String)) -> BadRecord {
        let SegmentRead { source, start, .. } = self.so_far();
        let number = self.number(&block.documents[*index]);
        BadRecord {
            source,
            start,
            counted_in: block.counted_in,
            number,
            cause: cause.clone(),
        }
    }
}
