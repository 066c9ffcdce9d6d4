//! Cuts each unit into one or more parts, and finishes each: its files, and then a receipt.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::giant::Giant;
use super::prepared::Prepared;
use super::receipt::{Receipt, WrittenShard};
use super::tally::Tally;
use super::{Job, Unit};
use crate::base::control::Control;
use crate::base::locking::lock;
use crate::store::{Disk, FileSpan, HashedFile, ShardWriter};
use crate::{Error, Result};

/// The files of a part that are no shard's.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum PartFile {
    Keys,
    Drops,
    Spool,
}

#[derive(Default)]
pub struct Part {
    pub receipt: Receipt,
    /// By the index of their split.
    pub shards: BTreeMap<u16, OpenShard>,
    pub giant: Giant,
    files: BTreeMap<PartFile, HashedFile>,
    bytes_read: u64,
}

pub struct OpenShard {
    pub writer: ShardWriter,
    pub text_bytes: u64,
}

/// Where the parts of a job go.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    pub job: &'a Job,
    pub folder: &'a Path,
    pub control: &'a Control,
    /// Is told the name of each receipt once it is written. While this waits, so does the pack.
    pub take_part: &'a (dyn Fn(&str) -> Result<()> + Sync),
}

/// What the units of a job share, to write their parts with.
pub struct Parts<'a> {
    destination: Destination<'a>,
    disk: Disk,
    finished: SyncSender<Part>,
}

impl Destination<'_> {
    /// Syncing waits for the disk, so it has threads of its own while `work` goes on.
    pub fn with_parts(self, work: impl FnOnce(&Parts) -> Result<()>) -> Result<()> {
        let (finished, queue) = sync_channel(2);
        let queue = Mutex::new(queue);
        std::thread::scope(|scope| {
            let committers: Vec<_> = (0..2 + self.job.threads / 8)
                .map(|_| scope.spawn(|| self.commit_all(&queue)))
                .collect();
            let outcome = Disk::serving(self.job.threads, |disk| {
                // Dropping this closes the queue, so the committers end.
                let parts = Parts {
                    destination: self,
                    disk,
                    finished,
                };
                work(&parts)
            });
            let died = |_| Err(Error::internal("a thread died"));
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

    fn commit_all(self, queue: &Mutex<Receiver<Part>>) -> Result<()> {
        let next = || lock(queue).recv();
        let mut outcome = Ok(());
        while let Ok(part) = next() {
            if self.control.check().is_ok() {
                let committed = part.giant.clone().blamed_for(|| self.commit(part));
                outcome = committed.inspect_err(|_| self.control.cancel());
            }
        }
        outcome
    }

    fn commit(self, part: Part) -> Result<()> {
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
        for (kind, file) in part.files {
            let (entry, extension) = match kind {
                PartFile::Keys if receipt.survey.is_some() => (&mut receipt.keys, "candidates"),
                PartFile::Keys => (&mut receipt.keys, "keys"),
                PartFile::Drops => (&mut receipt.drops, "drops"),
                PartFile::Spool => (&mut receipt.spool, "spool"),
            };
            *entry = Some(file.close()?.finish(format!("{stem}.{extension}"))?);
        }
        receipt.write(self.folder)?;
        (self.take_part)(&receipt.file_name())
    }
}

/// One unit's place among its parts. Where they end follows from the input alone.
pub struct UnitParts<'a> {
    pub destination: Destination<'a>,
    pub disk: &'a Disk,
    finished: &'a SyncSender<Part>,
    pub unit: &'a Unit,
    pub tally: Tally<'a>,
    pub number: u64,
    pub part: Part,
}

impl<'a> UnitParts<'a> {
    pub fn new(parts: &'a Parts<'a>, unit: &'a Unit) -> Self {
        Self {
            destination: parts.destination,
            disk: &parts.disk,
            finished: &parts.finished,
            unit,
            tally: Tally::new(unit),
            number: unit.first_part,
            part: Part::default(),
        }
    }

    /// Counts a block towards the current part. Fails at a record that stops the run.
    pub fn enter(&mut self, block: &Prepared) -> Result<()> {
        self.part.bytes_read += self.tally.enter(block)?;
        self.part.receipt.account(block, &self.tally);
        self.part.receipt.is_last = block.is_last;
        let columns = self.destination.job.recipe.reading.kept.len();
        self.part.giant.follow(block, columns, &self.tally);
        Ok(())
    }

    /// Gives out the next so many bytes of one of the current part's files.
    pub fn extend(&mut self, kind: PartFile, bytes: u64) -> Result<FileSpan> {
        let mut file = match self.part.files.remove(&kind) {
            Some(file) => file,
            None => HashedFile::create(self.destination.folder, self.disk)?,
        };
        let span = file.extend(bytes);
        self.part.files.insert(kind, file);
        span
    }

    pub fn is_due(&self) -> bool {
        self.part.receipt.is_last || self.part.bytes_read >= self.destination.job.part_bytes()
    }

    /// Has the current part committed once its spans are filled, and begins the next.
    pub fn end_part(&mut self) -> Result<()> {
        let mut part = std::mem::take(&mut self.part);
        (part.receipt.unit, part.receipt.part) = (self.unit.index, self.number);
        self.number += 1;
        self.finished.send(part).map_err(|_| Error::Cancelled)
    }
}
