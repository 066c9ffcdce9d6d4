//! Writes each unit as one or more parts: a shard for each split, and then a receipt.

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Mutex, PoisonError};

use super::prepared::Prepared;
use super::receipt::{Receipt, WrittenShard};
use super::sink::{Sink, UnitSink};
use super::tally::Tally;
use super::worker::run_units;
use super::{Pipeline, Unit};
use crate::base::error::without_panics;
use crate::select::{Judge, Progress, Verdict};
use crate::store::{HashedFile, ShardWriter};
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
    finished: SyncSender<Part>,
}

struct UnitParts<'a> {
    parts: &'a Parts<'a>,
    unit: &'a Unit,
    tally: Tally<'a>,
    number: u64,
    part: Part,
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
            let parts = Parts {
                pipeline: self,
                folder,
                finished,
            };
            let outcome = run_units(self, judge, &parts);
            // This closes the queue, so the committers end.
            drop(parts);
            // A failed commit cancels the run, so it is the error to report.
            for committer in committers {
                committer
                    .join()
                    .map_err(|_| Error::Internal("a thread died".into()))??;
            }
            outcome.and(self.control.check())
        })
    }

    fn commit_all(self, folder: &Path, queue: &Mutex<Receiver<Part>>) -> Result<()> {
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).recv();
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
                listed: shard.writer.finish(&format!("{stem}-{split}"))?,
                text_bytes: shard.text_bytes,
            };
            receipt.shards.insert(name.clone(), written);
        }
        if let Some(seen) = part.seen {
            let (listed, _) = seen.finish(format!("{stem}.seen"))?;
            receipt.seen = Some(listed);
        }
        receipt.write(folder)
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
        self.part.receipt.account(block, &self.tally);
        self.write_documents(block)?;
        self.write_seen(block)?;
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
}

impl UnitParts<'_> {
    fn write_documents(&mut self, block: &Prepared) -> Result<()> {
        let source = self.tally.so_far().source;
        // Neighbours in one split lie side by side, and go out in one write.
        for neighbours in block
            .documents
            .chunk_by(|one, next| one.verdict == next.verdict)
        {
            let (first, last) = (&neighbours[0], &neighbours[neighbours.len() - 1]);
            let Verdict::Keep(split) = first.verdict else {
                continue;
            };
            let shard = match self.part.shards.entry(split) {
                Entry::Occupied(shard) => shard.into_mut(),
                Entry::Vacant(slot) => slot.insert(OpenShard {
                    writer: ShardWriter::create(self.parts.folder)?,
                    text_bytes: 0,
                }),
            };
            let mut tokens = 0;
            for document in neighbours {
                let (encoded, line) = (document.encoded, self.tally.number(document));
                shard
                    .writer
                    .add(encoded.tokens, encoded.tokens_hash, source, line);
                shard.text_bytes += u64::from(document.text_bytes);
                tokens += encoded.tokens;
            }
            let stored = &block.data.filled()[first.data.start..last.data.end];
            shard.writer.write(stored)?;
            self.parts.pipeline.control.advance(0, tokens);
        }
        Ok(())
    }

    fn write_seen(&mut self, block: &Prepared) -> Result<()> {
        let selection = &self.parts.pipeline.job.recipe.selection;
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
            empty => empty.insert(HashedFile::create(self.parts.folder)?),
        };
        seen.write(bytemuck::cast_slice(&hashes))
    }
}
