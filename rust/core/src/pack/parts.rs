//! Writes each unit as one or more parts: a shard for each split, and then a receipt.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::prepared::Prepared;
use super::receipt::{Receipt, WrittenShard};
use super::sink::{Rest, Sink, UnitSink};
use super::tally::Tally;
use super::worker::run_units;
use super::{Pipeline, Unit};
use crate::base::control::Control;
use crate::base::error::without_panics;
use crate::base::locking::lock;
use crate::select::{Judge, Progress, Verdict};
use crate::store::{Disk, HashedFile, RunPlace, ShardWriter, Span};
use crate::{Error, Result};

#[derive(Default)]
struct Part {
    receipt: Receipt,
    /// By the index of their split.
    shards: BTreeMap<u16, OpenShard>,
    seen: Option<HashedFile>,
    bytes_read: u64,
}

struct OpenShard {
    writer: ShardWriter,
    text_bytes: u64,
}

struct Parts<'a> {
    pipeline: Pipeline<'a>,
    folder: &'a Path,
    disk: Disk,
    finished: SyncSender<Part>,
}

struct UnitParts<'a> {
    parts: &'a Parts<'a>,
    unit: &'a Unit,
    tally: Tally<'a>,
    number: u64,
    part: Part,
    placed: Option<Placed>,
}

/// Where in its part's files the documents of a block go.
struct Placed {
    source: u64,
    first_line: u64,
    /// By the index of their split.
    shards: Vec<(u16, RunPlace)>,
    /// With the verdicts of the documents that are remembered.
    seen: Option<(Span, Vec<Verdict>)>,
}

impl Pipeline<'_> {
    /// Writes shards and receipts into `folder`, going on from `progress`.
    pub fn pack(self, folder: &Path, progress: Progress) -> Result<()> {
        self.write_parts(folder, self.judge(folder, progress)?)
    }

    /// Syncing waits for the disk, so it has threads of its own while the others go on encoding.
    pub(super) fn write_parts(self, folder: &Path, judge: Option<Box<dyn Judge>>) -> Result<()> {
        let (finished, queue) = sync_channel(2);
        let queue = Mutex::new(queue);
        std::thread::scope(|scope| {
            let committers: Vec<_> = (0..2 + self.job.threads / 8)
                .map(|_| scope.spawn(|| self.commit_all(folder, &queue)))
                .collect();
            let outcome = Disk::serving(self.job.threads, |disk| {
                // Dropping this closes the queue, so the committers end.
                let parts = Parts {
                    pipeline: self,
                    folder,
                    disk,
                    finished,
                };
                run_units(self, judge, &parts)
            });
            let died = |_| Err(Error::Internal("a thread died".into()));
            let commits = committers
                .into_iter()
                .map(|it| it.join().unwrap_or_else(died));
            let errors = commits.chain([outcome]).filter_map(Result::err);
            // A failure cancels the other threads, and must not pass for Ctrl-C.
            match errors.min_by_key(|error| matches!(error, Error::Cancelled)) {
                Some(error) => Err(error),
                None => self.control.check(),
            }
        })
    }

    fn commit_all(self, folder: &Path, queue: &Mutex<Receiver<Part>>) -> Result<()> {
        let next = || lock(queue).recv();
        let mut outcome = Ok(());
        while let Ok(part) = next() {
            if self.control.check().is_ok() {
                outcome = without_panics(|| self.commit(part, folder))
                    .inspect_err(|_| self.control.cancel());
            }
        }
        outcome
    }

    fn commit(self, part: Part, folder: &Path) -> Result<()> {
        let mut receipt = part.receipt;
        let stem = receipt.stem();
        for (split, shard) in part.shards {
            let name = &self.job.recipe.selection.splits[usize::from(split)].name;
            let written = WrittenShard {
                listed: shard
                    .writer
                    .finish(&format!("{stem}-{split}"), self.control)?,
                text_bytes: shard.text_bytes,
            };
            receipt.shards.insert(name.clone(), written);
        }
        if let Some(seen) = part.seen {
            receipt.seen = Some(seen.close()?.finish(format!("{stem}.seen"))?);
        }
        receipt.write(folder)?;
        self.host.take_part(&receipt.file_name())
    }
}

impl Sink for Parts<'_> {
    fn open<'s>(&'s self, unit: &'s Unit) -> Result<Box<dyn UnitSink + 's>> {
        let (tally, number) = (Tally::new(unit), unit.first_part);
        Ok(Box::new(UnitParts {
            parts: self,
            unit,
            tally,
            number,
            part: Part::default(),
            placed: None,
        }))
    }
}

impl UnitSink for UnitParts<'_> {
    fn write(&mut self, block: &Prepared) -> Result<()> {
        self.part.bytes_read += self.tally.enter(block)?;
        self.part.receipt.account(block, &self.tally);
        let columns = &self.parts.pipeline.job.recipe.settings().keep;
        if !columns.is_empty() {
            (self.part.receipt.narrowings).follow(block, columns, &self.tally)?;
        }
        self.placed = Some(Placed {
            source: self.tally.so_far().source,
            first_line: self.tally.first_line(),
            shards: self.place_documents(block)?,
            seen: self.place_seen(block)?,
        });
        if block.is_last || self.part.bytes_read >= self.parts.pipeline.job.part_bytes() {
            let mut part = std::mem::take(&mut self.part);
            (part.receipt.unit, part.receipt.part) = (self.unit.index, self.number);
            part.receipt.is_last = block.is_last;
            self.number += 1;
            self.parts
                .finished
                .send(part)
                .map_err(|_| Error::Cancelled)?;
        }
        Ok(())
    }

    fn take_rest(&mut self) -> Option<Box<dyn Rest>> {
        Some(Box::new(self.placed.take()?))
    }
}

impl UnitParts<'_> {
    fn place_documents(&mut self, block: &Prepared) -> Result<Vec<(u16, RunPlace)>> {
        let Parts {
            pipeline,
            folder,
            disk,
            ..
        } = self.parts;
        let mut places = Vec::new();
        for (split, run) in (0..).zip(&block.totals.runs) {
            if run.documents == 0 {
                continue;
            }
            let shard = match self.part.shards.entry(split) {
                Entry::Occupied(shard) => shard.into_mut(),
                Entry::Vacant(slot) => slot.insert(OpenShard {
                    writer: ShardWriter::create(folder, disk, pipeline.job.recipe.side_files())?,
                    text_bytes: 0,
                }),
            };
            shard.text_bytes += block.totals.text_bytes[usize::from(split)];
            places.push((split, shard.writer.place(run)?));
            if let columns @ 1.. = pipeline.job.recipe.reading.kept.len() {
                let values = block.kept_in(split).map(|it| block.values_of(it, columns));
                (shard.writer.columns).extend(values, block.spellings.filled())?;
            }
            pipeline.control.advance(0, run.tokens);
        }
        Ok(places)
    }

    fn place_seen(&mut self, block: &Prepared) -> Result<Option<(Span, Vec<Verdict>)>> {
        let selection = &self.parts.pipeline.job.recipe.selection;
        let (mut remembered, mut count) = (Vec::new(), 0);
        for (verdict, documents) in block.totals.verdicts() {
            if selection.remembers(self.unit.holdout, verdict) {
                remembered.push(verdict);
                count += documents;
            }
        }
        if count == 0 {
            return Ok(None);
        }
        let seen = match &mut self.part.seen {
            Some(seen) => seen,
            empty => empty.insert(HashedFile::create(self.parts.folder, &self.parts.disk)?),
        };
        let span = seen.extend(count * size_of::<u128>() as u64)?;
        Ok(Some((span, remembered)))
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
                let origin = [self.source, self.first_line + document.place];
                entries.push((document.encoded.tokens, origin));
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
        if let Some((span, remembered)) = self.seen {
            let documents = block.documents.iter();
            let hashes: Vec<u128> = documents
                .filter(|document| remembered.contains(&document.verdict))
                .map(|document| document.text_hash)
                .collect();
            span.fill([bytemuck::cast_slice(&hashes)], control);
        }
    }
}
