//! A pack in two steps, for keys that are not all in one memory. A *survey* reads and encodes a
//! part, and spools its blocks undecided. Once its repeats are known, a *replay* decides on them and
//! writes the very part that one pass would have.

use std::path::Path;

use super::parts::{Destination, PartFile, Parts, UnitParts};
use super::prepared::Prepared;
use super::shards::UnitShards;
use super::sink::{Rest, Sink, UnitSink};
use super::worker::run_units;
use super::{Pipeline, Unit};
use crate::base::control::Control;
use crate::select::{KeptCounts, Progress, Repeats, Selector, Verdict};
use crate::store::{FileSpan, FrameReader, framed};
use crate::{Error, Result};

/// The number of a unit, of its part, and of a source. It goes before each block, so that no two
/// spools are alike.
type SpoolMark = (u64, u64, u64);

struct Surveys<'a>(&'a Parts<'a>);

struct UnitSurvey<'a> {
    parts: UnitParts<'a>,
    unwritten: Unwritten,
}

/// Bytes that have their places in files.
#[derive(Default)]
struct Unwritten(Vec<(FileSpan, Vec<u8>)>);

impl Pipeline<'_> {
    /// Writes a survey of each part into `folder`. One that an error cuts short is written too,
    /// since a limit may come before that error.
    pub fn survey(self, folder: &Path) -> Result<()> {
        self.with_parts(folder, |parts| {
            match run_units(self, None, &Surveys(parts)) {
                Err(Error::Paused) => Ok(()),
                outcome => outcome,
            }
        })
    }
}

impl Sink for Surveys<'_> {
    fn open<'s>(&'s self, unit: &'s Unit) -> Result<Box<dyn UnitSink + 's>> {
        Ok(Box::new(UnitSurvey {
            parts: UnitParts::new(self.0, unit),
            unwritten: Unwritten::default(),
        }))
    }
}

impl UnitSink for UnitSurvey<'_> {
    fn write(&mut self, block: &Prepared) -> Result<()> {
        if let Err(error) = self.parts.enter(block) {
            return self.write_failed(block).and(Err(error));
        }
        let giant = self.parts.part.giant.clone();
        giant.blamed_for(|| self.spool(block))?;
        if self.parts.is_due() {
            self.parts.end_part()?;
            if self.parts.unit.pause_at == Some(self.parts.number) {
                self.fill_now();
                return Err(Error::Paused);
            }
        }
        Ok(())
    }

    fn write_failed(&mut self, block: &Prepared) -> Result<()> {
        self.spool(block)?;
        self.fill_now();
        (self.parts.part.receipt.survey.get_or_insert_default()).has_failed = true;
        self.parts.end_part()
    }

    fn take_rest(&mut self) -> Option<Box<dyn Rest>> {
        Some(Box::new(std::mem::take(&mut self.unwritten)))
    }
}

impl UnitSurvey<'_> {
    fn spool(&mut self, block: &Prepared) -> Result<()> {
        let UnitParts { unit, number, .. } = self.parts;
        let mark: SpoolMark = (unit.index, number, unit.segments[block.segment].source);
        self.place(PartFile::Spool, framed(&(mark, block), block.memory())?)?;

        let Destination { job, control, .. } = self.parts.destination;
        let selection = &job.recipe.selection;
        if selection.has_keys() && !block.totals.runs.is_empty() {
            let is_candidate = |verdict| matches!(verdict, Verdict::Keep(_));
            let start = self.parts.tally.block_start();
            let records = block.key_records(selection.key_layout(), start, is_candidate);
            self.place(PartFile::Keys, records)?;
        }

        let survey = self.parts.part.receipt.survey.get_or_insert_default();
        (survey.candidates).resize(selection.splits.len(), KeptCounts::default());
        for (candidates, run) in survey.candidates.iter_mut().zip(&block.totals.runs) {
            candidates.documents += run.documents;
            candidates.tokens += run.tokens;
            control.advance(0, run.tokens);
        }
        Ok(())
    }

    fn place(&mut self, kind: PartFile, bytes: Vec<u8>) -> Result<()> {
        let span = self.parts.extend(kind, bytes.len() as u64)?;
        self.unwritten.0.push((span, bytes));
        Ok(())
    }

    fn fill_now(&mut self) {
        std::mem::take(&mut self.unwritten).fill(self.parts.destination.control);
    }
}

impl Unwritten {
    fn fill(self, control: &Control) {
        for (span, bytes) in self.0 {
            span.fill([&bytes[..]], control);
        }
    }
}

impl Rest for Unwritten {
    fn finish(self: Box<Self>, _: &Prepared, control: &Control) {
        self.fill(control);
    }
}

impl Destination<'_> {
    /// Writes the first part of the job's only unit from its `spool`, going on from `progress`.
    /// It writes none if it comes to the error that cut the survey short.
    pub fn replay(self, spool: &str, repeats: &Repeats, progress: Progress) -> Result<()> {
        let ([unit], selection) = (&self.job.units[..], &self.job.recipe.selection) else {
            return Err(Error::internal("a replay is of one unit"));
        };
        let mut judge = Selector::new(selection.clone(), progress);
        let (mut spool, mut repeats) = (
            FrameReader::open(&self.folder.join(spool))?,
            repeats.in_order(),
        );
        self.with_parts(|parts| {
            let mut sink = UnitShards::new(parts, unit);
            while sink.parts.number == unit.first_part {
                self.control.check()?;
                let ((_, _, source), mut block): (SpoolMark, Prepared) = spool.read()?;
                // The survey may have begun at an earlier segment of the unit.
                block.segment = unit.segments.partition_point(|it| it.source < source);
                block.drop_repeats(&mut repeats, selection.settings.dedup);
                block.submit(&mut judge, unit.holdout, selection.settings.dedup);
                if block.is_fatal {
                    break;
                }
                sink.write(&block)?;
                if let Some(rest) = sink.take_rest() {
                    rest.finish(&block, self.control);
                }
            }
            Ok(())
        })
    }
}
