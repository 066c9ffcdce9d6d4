//! Writes decided documents into their parts: a shard for each split, the keys, and any drops.

use std::collections::btree_map::Entry;
use std::ops::Range;
use std::path::Path;

use super::drops::drops_of;
use super::parts::{Destination, OpenShard, PartFile, Parts, UnitParts};
use super::prepared::Prepared;
use super::sink::{Rest, Sink, UnitSink};
use super::worker::run_units;
use super::{Pipeline, Unit};
use crate::base::control::Control;
use crate::select::{KeyLayout, Progress, Recall, Verdict};
use crate::store::{FileSpan, Origin, RunPlace, ShardWriter, framed};
use crate::{Error, Result};

struct Shards<'a>(&'a Parts<'a>);

pub struct UnitShards<'a> {
    pub parts: UnitParts<'a>,
    placed: Option<Placed>,
}

/// Where in its part's files the documents of a block go.
struct Placed {
    start: Origin,
    /// By the index of their split.
    shards: Vec<(u16, RunPlace)>,
    keys: Option<PlacedKeys>,
}

struct PlacedKeys {
    span: FileSpan,
    layout: KeyLayout,
    /// The verdicts of the documents that are remembered.
    remembered: Vec<Verdict>,
}

impl Pipeline<'_> {
    /// Writes shards and receipts into `folder`, going on from `progress`, with all keys in memory.
    /// False if it has stopped because they outgrew that. The parts that it finished then stand.
    pub fn pack(self, folder: &Path, progress: Progress, recall: &Recall) -> Result<bool> {
        let judge = self.judge(progress, recall)?;
        match self.with_parts(folder, |parts| run_units(self, judge, &Shards(parts))) {
            Err(Error::OverBudget) => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    pub(super) fn with_parts(
        self,
        folder: &Path,
        work: impl FnOnce(&Parts) -> Result<()>,
    ) -> Result<()> {
        let destination = Destination {
            job: self.job,
            folder,
            control: self.control,
            take_part: &|receipt| self.host.take_part(receipt),
        };
        destination.with_parts(work)
    }
}

impl Sink for Shards<'_> {
    fn open<'s>(&'s self, unit: &'s Unit) -> Result<Box<dyn UnitSink + 's>> {
        Ok(Box::new(UnitShards::new(self.0, unit)))
    }
}

impl UnitSink for UnitShards<'_> {
    fn write(&mut self, block: &Prepared) -> Result<()> {
        self.parts.enter(block)?;
        let giant = self.parts.part.giant.clone();
        giant.blamed_for(|| self.place(block))?;
        if self.parts.is_due() {
            self.parts.end_part()?;
        }
        Ok(())
    }

    fn take_rest(&mut self) -> Option<Box<dyn Rest>> {
        Some(Box::new(self.placed.take()?))
    }
}

impl<'a> UnitShards<'a> {
    pub fn new(parts: &'a Parts<'a>, unit: &'a Unit) -> Self {
        Self {
            parts: UnitParts::new(parts, unit),
            placed: None,
        }
    }

    /// Gives all that is written for `block` its place in the current part.
    fn place(&mut self, block: &Prepared) -> Result<()> {
        let job = self.parts.destination.job;
        let columns = &job.recipe.settings().keep;
        if !columns.is_empty() {
            let UnitParts { part, tally, .. } = &mut self.parts;
            part.receipt.narrowings.follow(block, columns, tally)?;
        }
        if job.logs_drops && !block.totals.dropped.is_empty() {
            let frame = framed(&drops_of(block, self.parts.tally.block_start()), 0)?;
            let span = self.parts.extend(PartFile::Drops, frame.len() as u64)?;
            span.fill([&frame[..]], self.parts.destination.control);
        }
        self.placed = Some(Placed {
            start: self.parts.tally.block_start(),
            shards: self.place_documents(block)?,
            keys: self.place_keys(block)?,
        });
        Ok(())
    }

    fn place_documents(&mut self, block: &Prepared) -> Result<Vec<(u16, RunPlace)>> {
        let Destination {
            job,
            folder,
            control,
            ..
        } = self.parts.destination;
        let mut places = Vec::new();
        for (split, run) in (0..).zip(&block.totals.runs) {
            if run.documents == 0 {
                continue;
            }
            let shard = match self.parts.part.shards.entry(split) {
                Entry::Occupied(shard) => shard.into_mut(),
                Entry::Vacant(slot) => slot.insert(OpenShard {
                    writer: ShardWriter::create(folder, self.parts.disk, job.recipe.side_files())?,
                    text_bytes: 0,
                }),
            };
            shard.text_bytes += block.totals.text_bytes[usize::from(split)];
            places.push((split, shard.writer.place(run)?));
            if let columns @ 1.. = job.recipe.reading.kept.len() {
                let values = block.kept_in(split).map(|it| block.values_of(it, columns));
                (shard.writer.columns).extend(values, block.spellings.filled())?;
            }
            control.advance(0, run.tokens);
        }
        Ok(places)
    }

    fn place_keys(&mut self, block: &Prepared) -> Result<Option<PlacedKeys>> {
        let selection = &self.parts.destination.job.recipe.selection;
        let (mut remembered, mut count) = (Vec::new(), 0);
        for (verdict, documents) in block.totals.verdicts() {
            if selection.remembers(self.parts.unit.holdout, verdict) {
                remembered.push(verdict);
                count += documents;
            }
        }
        if count == 0 {
            return Ok(None);
        }
        let layout = selection.key_layout();
        Ok(Some(PlacedKeys {
            span: (self.parts).extend(PartFile::Keys, count * layout.record_bytes())?,
            layout,
            remembered,
        }))
    }
}

impl Rest for Placed {
    #[inline(never)]
    fn finish(self: Box<Self>, block: &Prepared, control: &Control) {
        for (split, mut place) in self.shards {
            let (mut entries, mut pieces) = (Vec::new(), Vec::<Range<usize>>::new());
            let kept = block.kept_in(split);
            let data = block.data.filled();
            place.fill_side_files(
                kept.clone().map(|document| &data[document.mask()]),
                kept.clone().map(|document| &data[document.pair_entry()]),
                control,
            );
            for document in kept {
                entries.push((document.encoded.tokens, document.origin(self.start)));
                // Neighbours lie side by side, and are copied at once.
                match pieces.last_mut() {
                    Some(piece) if piece.end == document.data.start => {
                        piece.end = document.data.end;
                    }
                    _ => pieces.push(document.data.clone()),
                }
            }
            let stored = pieces.into_iter().map(|piece| &data[piece]);
            place.fill(entries.into_iter(), stored, control);
        }
        if let Some(keys) = self.keys {
            let is_remembered = |verdict| keys.remembered.contains(&verdict);
            let records = block.key_records(keys.layout, self.start, is_remembered);
            keys.span.fill([&records[..]], control);
        }
    }
}
