//! Writes each unit as one or more parts: a shard for each split, and then a receipt.

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Mutex, PoisonError};

use serde::Serialize;

use super::prepare::Prepared;
use super::tally::{Input, Tally};
use super::worker::run_units;
use super::{Run, Sink, Unit, UnitSink};
use crate::error::{BadRecord, without_panics};
use crate::select::{Judge, Reason, Verdict};
use crate::store::{FileRecord, ShardRecord, ShardWriter, Staged};
use crate::{Error, Result};

/// How many skipped records a receipt describes.
const EXAMPLES: usize = 5;

#[derive(Default, Serialize)]
struct Receipt {
    unit: u64,
    part: u64,
    is_last: bool,
    inputs: Vec<Input>,
    read: u64,
    dropped: BTreeMap<Reason, u64>,
    skipped: Vec<BadRecord>,
    text_bytes: u64,
    eos_texts: u64,
    documents_with_markers: u64,
    shards: BTreeMap<String, ShardRecord>,
    /// The hashes that the ordered step remembered, for a run that resumes.
    seen: Option<FileRecord>,
}

#[derive(Default)]
struct Part {
    receipt: Receipt,
    shards: BTreeMap<u16, ShardWriter>,
    seen: Option<Staged>,
    bytes_read: u64,
}

struct Parts<'a> {
    run: Run<'a>,
    folder: &'a Path,
    finished: SyncSender<Part>,
}

struct UnitParts<'a> {
    parts: &'a Parts<'a>,
    unit: &'a Unit,
    tally: Tally<'a>,
    number: u64,
    part: Part,
}

/// Syncing waits for the disk, so it has threads of its own while the others go on encoding.
pub fn write_parts(run: Run, folder: &Path, judge: Option<Box<dyn Judge>>) -> Result<()> {
    let (finished, queue) = sync_channel(2);
    let queue = Mutex::new(queue);
    std::thread::scope(|scope| {
        let committers: Vec<_> = (0..2 + run.job.threads / 8)
            .map(|_| scope.spawn(|| commit_all(run, folder, &queue)))
            .collect();
        let outcome = run_units(
            run,
            judge,
            &Parts {
                run,
                folder,
                finished,
            },
        );
        // A failed commit cancels the run, so it is the error to report.
        for committer in committers {
            committer
                .join()
                .map_err(|_| Error::Internal("a thread died".into()))??;
        }
        outcome.and(run.control.check())
    })
}

fn commit_all(run: Run, folder: &Path, queue: &Mutex<Receiver<Part>>) -> Result<()> {
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).recv();
    let mut outcome = Ok(());
    while let Ok(part) = next() {
        if run.control.check().is_ok() {
            outcome =
                without_panics(|| part.commit(run, folder)).inspect_err(|_| run.control.cancel());
        }
    }
    outcome
}

impl Part {
    fn commit(self, run: Run, folder: &Path) -> Result<()> {
        let mut receipt = self.receipt;
        let stem = format!("{:06}-{:06}", receipt.unit, receipt.part);
        for (split, shard) in self.shards {
            let name = run.job.selection.splits[usize::from(split)].name.clone();
            receipt
                .shards
                .insert(name, shard.commit(&format!("{stem}-{split}"))?);
        }
        receipt.seen = self
            .seen
            .map(|seen| seen.commit(format!("{stem}.seen")))
            .transpose()?;
        let mut file = Staged::create(folder)?;
        file.write(
            &serde_json::to_vec(&receipt).map_err(|error| Error::Internal(error.to_string()))?,
        )?;
        file.rename(format!("{stem}.receipt")).map(drop)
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
        }))
    }
}

impl UnitSink for UnitParts<'_> {
    fn write(&mut self, block: &Prepared) -> Result<()> {
        self.part.bytes_read += self.tally.enter(block)?;
        self.account(block);
        self.write_documents(block)?;
        self.write_seen(block)?;
        if block.is_last || self.part.bytes_read >= self.parts.run.job.part_bytes {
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
}

impl UnitParts<'_> {
    fn account(&mut self, block: &Prepared) {
        let (receipt, input) = (&mut self.part.receipt, self.tally.input());
        receipt.inputs.pop_if(|last| last.source == input.source);
        receipt.inputs.push(input);
        receipt.read += block.documents.len() as u64;
        let room = EXAMPLES - receipt.skipped.len();
        receipt.skipped.extend(
            block
                .problems
                .iter()
                .take(room)
                .map(|problem| self.tally.describe(block, problem)),
        );
        for document in &block.documents {
            if let Verdict::Drop(reason) = document.verdict {
                *receipt.dropped.entry(reason).or_default() += 1;
            } else {
                receipt.text_bytes += u64::from(document.text_bytes);
                receipt.eos_texts += u64::from(document.eos_texts);
                receipt.documents_with_markers += u64::from(document.has_marker);
            }
        }
    }

    fn write_documents(&mut self, block: &Prepared) -> Result<()> {
        let Run { job, control, .. } = self.parts.run;
        let source = self.tally.input().source;
        // Neighbours in one split lie side by side, and go out in one write.
        for run in block
            .documents
            .chunk_by(|one, next| one.verdict == next.verdict)
        {
            let Verdict::Keep(split) = run[0].verdict else {
                continue;
            };
            let shard = match self.part.shards.entry(split) {
                Entry::Occupied(shard) => shard.into_mut(),
                Entry::Vacant(slot) => {
                    slot.insert(ShardWriter::create(self.parts.folder, job.dtype)?)
                }
            };
            for document in run {
                shard.add(
                    document.data.len(),
                    document.tokens_hash,
                    source,
                    self.tally.number(document),
                );
            }
            let tokens = &block.data.filled()[run[0].data.start..run[run.len() - 1].data.end];
            shard.write(tokens)?;
            control.advance(0, (tokens.len() / job.dtype.bytes()) as u64);
        }
        Ok(())
    }

    fn write_seen(&mut self, block: &Prepared) -> Result<()> {
        let selection = &self.parts.run.job.selection;
        let remembered = block
            .documents
            .iter()
            .filter(|document| selection.remembers(self.unit.holdout, document.verdict));
        let hashes: Vec<u128> = remembered.map(|document| document.text_hash).collect();
        if hashes.is_empty() {
            return Ok(());
        }
        let seen = match &mut self.part.seen {
            Some(seen) => seen,
            empty => empty.insert(Staged::create(self.parts.folder)?),
        };
        seen.write(bytemuck::cast_slice(&hashes))
    }
}
