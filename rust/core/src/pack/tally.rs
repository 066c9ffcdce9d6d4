//! Follows a unit's blocks in order, to give places within a block their line numbers.

use serde::Serialize;

use super::Unit;
use super::prepare::{Document, Prepared};
use crate::error::BadRecord;
use crate::read::Extent;
use crate::{Error, Result};

/// How much of one segment has been taken.
#[derive(Serialize)]
pub struct Input {
    pub source: u64,
    start: u64,
    lines: u64,
    #[serde(flatten)]
    extent: Extent,
}

pub struct Tally<'a> {
    unit: &'a Unit,
    segment: usize,
    extent: Extent,
    lines_before: u64,
    lines: u64,
}

impl<'a> Tally<'a> {
    pub fn new(unit: &'a Unit) -> Self {
        let (extent, lines) = unit
            .resume
            .map_or_else(Default::default, |resume| (resume.extent, resume.lines));
        Self {
            unit,
            segment: 0,
            extent,
            lines_before: lines,
            lines,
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
        match block.problems.last().filter(|_| block.is_fatal) {
            Some(problem) => Err(Error::Record(self.describe(block, problem))),
            None => Ok(bytes),
        }
    }

    pub fn input(&self) -> Input {
        let segment = &self.unit.segments[self.segment];
        Input {
            source: segment.source,
            start: segment.start,
            lines: self.lines,
            extent: self.extent,
        }
    }

    /// The line or row of a document of the current block, from 1 within its segment.
    pub fn number(&self, document: &Document) -> u64 {
        self.lines_before + document.place + 1
    }

    pub fn describe(&self, block: &Prepared, (index, cause): &(usize, String)) -> BadRecord {
        let Input { source, start, .. } = self.input();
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
