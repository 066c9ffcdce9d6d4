//! Which thread does what next. A block is read, prepared, sifted for repeats, selected, and
//! written. Any number of threads prepare and sift. Within a unit one reads and one writes at a
//! time, and several units run at once. Only the oldest unit may sift and select.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::prepared::Prepared;
use super::sink::UnitSink;
use super::{Job, Unit};
use crate::Error;
use crate::read::{Block, Reader, Segment};
use crate::select::{Judge, Sieve, Ticket};

/// How much each thread may prepare of units whose turn has not come, and how much all may.
const READ_AHEAD_BYTES: usize = 8 << 20;
const MOST_READ_AHEAD_BYTES: usize = 128 << 20;

/// pyarrow takes about 25 MB for each. Reading is a third of their work, so they feed 24 threads.
const MOST_PARQUET_UNITS: usize = 8;

/// A unit's place in its segments.
#[derive(Default)]
pub struct Cursor<'a> {
    pub segment: usize,
    pub reader: Option<Reader<'a>>,
}

/// Where a unit's blocks go.
#[derive(Default)]
pub struct Outlet<'a> {
    /// None until the first thread to write has opened it.
    pub sink: Option<Box<dyn UnitSink + 'a>>,
}

/// A block that has been read, and what is known so far of its outcome.
pub struct Unprepared {
    pub unit: usize,
    pub sequence: u64,
    pub raw: Box<Block>,
    /// Otherwise reading has failed, and `raw` means nothing.
    pub is_readable: bool,
    pub into: Prepared,
}

pub enum Task<'a> {
    Read {
        cursor: Cursor<'a>,
        block: Unprepared,
    },
    Prepare(Unprepared),
    Sift {
        unit: usize,
        sequence: u64,
        sieve: Arc<Sieve>,
        ticket: Ticket,
        block: Prepared,
    },
    Select {
        unit: usize,
        judge: Box<dyn Judge>,
        block: Prepared,
    },
    Write {
        unit: usize,
        outlet: Outlet<'a>,
        block: Prepared,
    },
}

/// A unit that is being worked on.
struct Active<'a> {
    /// None while a thread reads with it, and once reading is over.
    cursor: Option<Cursor<'a>>,
    /// None while a thread writes to it.
    outlet: Option<Outlet<'a>>,
    blocks_read: u64,
    blocks_sifted: u64,
    blocks_selected: u64,
    blocks_written: u64,
    unsifted: BTreeMap<u64, Prepared>,
    prepared: BTreeMap<u64, Prepared>,
    selected: VecDeque<Prepared>,
    /// Its last block has been selected, so any that were read beyond are void.
    is_sealed: bool,
}

impl Active<'_> {
    /// Gives up the blocks that have not been selected, and returns the memory that they held.
    fn drop_unselected(&mut self) -> usize {
        let blocks = [&mut self.unsifted, &mut self.prepared].map(std::mem::take);
        let blocks = blocks.iter().flat_map(BTreeMap::values);
        blocks.map(Prepared::memory).sum()
    }
}

pub struct Schedule<'a> {
    job: &'a Job,
    is_ordered: bool,
    judge: Option<Box<dyn Judge>>,
    sieve: Option<Arc<Sieve>>,
    active: BTreeMap<usize, Active<'a>>,
    /// What readers have left for threads that had nothing to do.
    unprepared: VecDeque<Unprepared>,
    next_unit: usize,
    /// Units from here on are not run, because an earlier one failed.
    end_unit: usize,
    bytes_written: u64,
    spare: Vec<Prepared>,
    #[allow(clippy::vec_box)]
    spare_raw: Vec<Box<Block>>,
    held_bytes: usize,
    /// How many threads wait for a task.
    pub idle_threads: usize,
    pub error: Option<Error>,
}

impl<'a> Schedule<'a> {
    pub fn new(job: &'a Job, mut judge: Option<Box<dyn Judge>>) -> Self {
        let mut schedule = Self {
            job,
            is_ordered: judge.is_some(),
            sieve: judge.as_mut().and_then(|it| it.take_sieve()).map(Arc::new),
            judge,
            active: BTreeMap::new(),
            unprepared: VecDeque::new(),
            next_unit: 0,
            end_unit: job.units.len(),
            bytes_written: 0,
            spare: Vec::new(),
            spare_raw: Vec::new(),
            held_bytes: 0,
            idle_threads: 0,
            error: None,
        };
        schedule.pass_closed_units();
        schedule
    }

    pub fn is_done(&self) -> bool {
        self.active.is_empty() && self.next_unit >= self.end_unit
    }

    /// Whether the main sources' blocks are to be sifted before they are selected.
    pub fn has_sieve(&self) -> bool {
        self.sieve.is_some()
    }

    /// Finishing blocks comes before starting new ones, and earlier units before later.
    pub fn next_task(&mut self) -> Option<Task<'a>> {
        self.next_write()
            .or_else(|| self.next_select())
            .or_else(|| self.next_sift())
            .or_else(|| self.unprepared.pop_front().map(Task::Prepare))
            .or_else(|| self.next_read())
    }

    /// The first unit with blocks that are yet to be selected.
    fn oldest(&self) -> Option<usize> {
        let mut unsealed = self.active.iter().filter(|(_, active)| !active.is_sealed);
        unsealed.next().map(|(&unit, _)| unit)
    }

    fn next_write(&mut self) -> Option<Task<'a>> {
        let mut units = self.active.iter_mut();
        let (&unit, active) =
            units.find(|(_, active)| active.outlet.is_some() && !active.selected.is_empty())?;
        Some(Task::Write {
            unit,
            outlet: active.outlet.take()?,
            block: active.selected.pop_front()?,
        })
    }

    fn next_select(&mut self) -> Option<Task<'a>> {
        let unit = self.oldest().filter(|_| self.judge.is_some())?;
        let active = self.active.get_mut(&unit)?;
        let block = active.prepared.remove(&active.blocks_selected)?;
        let judge = self.judge.take()?;
        Some(Task::Select { unit, judge, block })
    }

    fn next_sift(&mut self) -> Option<Task<'a>> {
        let unit = self.oldest()?;
        let active = self.active.get_mut(&unit)?;
        let sequence = active.blocks_sifted;
        let mut block = active.unsifted.remove(&sequence)?;
        active.blocks_sifted += 1;
        self.held_bytes -= block.memory();
        let sieve = self.sieve.clone()?;
        Some(Task::Sift {
            unit,
            sequence,
            ticket: sieve.enqueue(block.lookups.take()?),
            sieve,
            block,
        })
    }

    fn has_room(&self) -> bool {
        self.held_bytes < (READ_AHEAD_BYTES * self.job.threads).min(MOST_READ_AHEAD_BYTES)
    }

    fn next_read(&mut self) -> Option<Task<'a>> {
        let mut units = self.active.keys();
        let unit = match units.find(|&&unit| self.may_read(unit)) {
            Some(&unit) => unit,
            None if (self.has_room() || self.active.is_empty()) && self.may_open() => self.open(),
            None => return None,
        };
        self.read_on(unit)
    }

    fn may_read(&self, unit: usize) -> bool {
        self.active.get(&unit).is_some_and(|active| {
            let is_due = || {
                Some(unit) == self.oldest()
                    && active.blocks_read - active.blocks_written <= self.job.threads as u64
            };
            active.cursor.is_some() && (self.has_room() || is_due())
        })
    }

    /// The task of reading the next block of `unit`, if that may be done now.
    fn read_on(&mut self, unit: usize) -> Option<Task<'a>> {
        if !self.may_read(unit) {
            return None;
        }
        let active = self.active.get_mut(&unit)?;
        let block = Unprepared {
            unit,
            sequence: active.blocks_read,
            raw: self.spare_raw.pop().unwrap_or_default(),
            is_readable: false,
            into: self.spare.pop().unwrap_or_default(),
        };
        active.blocks_read += 1;
        let cursor = active.cursor.take()?;
        Some(Task::Read { cursor, block })
    }

    fn may_open(&self) -> bool {
        if self.next_unit >= self.end_unit {
            return false;
        }
        // A limit may be near, so sources are opened ahead only as the run proves to be long.
        let earned = match self.job.recipe.selection.has_limits() {
            true => 1 + (self.bytes_written / self.job.part_bytes()) as usize,
            false => usize::MAX,
        };
        let threads = self.job.threads;
        let mut fitting = self.job.recipe.most_open_units(threads);
        let first_segment = self.job.units[self.next_unit].segments.first();
        if first_segment.is_some_and(Segment::is_local_parquet) {
            fitting = fitting.min(MOST_PARQUET_UNITS);
        }
        self.active.len() < earned.min(fitting).min(threads)
    }

    fn open(&mut self) -> usize {
        let active = Active {
            cursor: Some(Cursor::default()),
            outlet: Some(Outlet::default()),
            blocks_read: 0,
            blocks_sifted: 0,
            blocks_selected: 0,
            blocks_written: 0,
            unsifted: BTreeMap::new(),
            prepared: BTreeMap::new(),
            selected: VecDeque::new(),
            is_sealed: false,
        };
        self.active.insert(self.next_unit, active);
        self.next_unit += 1;
        self.next_unit - 1
    }

    fn unsealed(&mut self, unit: usize) -> Option<&mut Active<'a>> {
        let active = self.active.get_mut(&unit);
        active.filter(|active| !active.is_sealed)
    }

    /// What the thread that has read `block` does next. While others wait for work it reads on, so
    /// an archive is decompressed ahead of them without a pause, and stays in one core's cache.
    pub fn after_reading(&mut self, block: Unprepared, cursor: Option<Cursor<'a>>) -> Task<'a> {
        if let Some(active) = self.unsealed(block.unit) {
            active.cursor = cursor;
        }
        if self.idle_threads > self.unprepared.len()
            && let Some(reading) = self.read_on(block.unit)
        {
            self.unprepared.push_back(block);
            return reading;
        }
        Task::Prepare(block)
    }

    /// Takes a block that has just been prepared, or sifted.
    pub fn prepared(&mut self, unit: usize, sequence: u64, block: Prepared) {
        let Some(active) = self
            .active
            .get_mut(&unit)
            .filter(|active| !active.is_sealed)
        else {
            return;
        };
        self.held_bytes += block.memory();
        if block.lookups.is_some() {
            active.unsifted.insert(sequence, block);
            return;
        }
        active.prepared.insert(sequence, block);
        while !self.is_ordered
            && let Some(active) = self.active.get_mut(&unit)
            && let Some(block) = active.prepared.remove(&active.blocks_selected)
        {
            self.held_bytes -= block.memory();
            self.queue(unit, block);
        }
    }

    /// `held` is the block's memory before the ordered step, which may have cut it.
    pub fn selected(&mut self, unit: usize, judge: Box<dyn Judge>, block: Prepared, held: usize) {
        self.judge = Some(judge);
        self.held_bytes -= held;
        self.queue(unit, block);
        self.pass_closed_units();
    }

    fn queue(&mut self, unit: usize, block: Prepared) {
        let Some(active) = self.active.get_mut(&unit) else {
            return;
        };
        self.held_bytes += block.memory();
        active.blocks_selected += 1;
        let is_failure = block.is_fatal || block.failure.is_some();
        if block.is_last {
            (active.is_sealed, active.cursor) = (true, None);
            self.held_bytes -= active.drop_unselected();
        }
        active.selected.push_back(block);
        if is_failure {
            self.end_at(unit + 1);
        }
    }

    pub fn written(&mut self, unit: usize, outlet: Outlet<'a>, block: &Prepared) {
        self.held_bytes -= block.memory();
        self.bytes_written += block.data.len as u64;
        if block.is_last {
            self.active.remove(&unit);
        } else if let Some(active) = self.active.get_mut(&unit) {
            active.outlet = Some(outlet);
            active.blocks_written += 1;
        }
    }

    pub fn reuse_raw(&mut self, raw: Box<Block>) {
        self.spare_raw.push(raw);
    }

    pub fn reuse(&mut self, mut block: Prepared) {
        if self.spare.len() < 2 * self.job.threads {
            block.clear();
            self.spare.push(block);
        }
    }

    /// Earlier units run on, so that the error reported is always the first in source order.
    pub fn fail(&mut self, unit: usize, error: Error) {
        if unit < self.end_unit {
            self.error = Some(error);
            self.end_at(unit);
        }
    }

    pub fn abort(&mut self, error: Error) {
        self.error = Some(error);
        self.end_at(0);
    }

    fn end_at(&mut self, unit: usize) {
        self.end_unit = self.end_unit.min(unit);
        self.discard(|index, _| index >= unit);
    }

    fn pass_closed_units(&mut self) {
        let Some(judge) = self.judge.take() else {
            return;
        };
        let units = &self.job.units;
        let is_closed = |unit: &Unit| judge.is_closed(unit.holdout);
        while units.get(self.next_unit).is_some_and(is_closed) {
            self.next_unit += 1;
        }
        self.discard(|index, active| !active.is_sealed && is_closed(&units[index]));
        self.judge = Some(judge);
    }

    fn discard(&mut self, is_void: impl Fn(usize, &Active) -> bool) {
        self.active.retain(|&index, active| {
            if !is_void(index, active) {
                return true;
            }
            self.held_bytes -= active.drop_unselected();
            self.held_bytes -= active.selected.iter().map(Prepared::memory).sum::<usize>();
            false
        });
    }
}

#[cfg(test)]
#[path = "schedule_tests.rs"]
mod tests;
