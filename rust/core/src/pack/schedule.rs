//! Which thread does what next. Within a unit, one thread reads and one writes at a time while any
//! number prepare; several units run at once. Only the oldest unit may take the ordered step.

use std::collections::{BTreeMap, VecDeque};

use super::prepared::Prepared;
use super::sink::UnitSink;
use super::{Job, Unit};
use crate::Error;
use crate::read::Reader;
use crate::select::Judge;

/// How much each thread may prepare of units whose turn has not come.
const READ_AHEAD_BYTES: usize = 8 << 20;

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

pub enum Task<'a> {
    Read {
        unit: usize,
        sequence: u64,
        cursor: Cursor<'a>,
        into: Prepared,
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
    blocks_selected: u64,
    blocks_written: u64,
    prepared: BTreeMap<u64, Prepared>,
    selected: VecDeque<Prepared>,
    /// Its last block has been selected, so any that were read beyond are void.
    is_sealed: bool,
}

pub struct Schedule<'a> {
    job: &'a Job,
    is_ordered: bool,
    judge: Option<Box<dyn Judge>>,
    active: BTreeMap<usize, Active<'a>>,
    next_unit: usize,
    /// Units from here on are not run, because an earlier one failed.
    end_unit: usize,
    bytes_written: u64,
    spare: Vec<Prepared>,
    held_bytes: usize,
    pub error: Option<Error>,
}

impl<'a> Schedule<'a> {
    pub fn new(job: &'a Job, judge: Option<Box<dyn Judge>>) -> Self {
        let mut schedule = Self {
            job,
            is_ordered: judge.is_some(),
            judge,
            active: BTreeMap::new(),
            next_unit: 0,
            end_unit: job.units.len(),
            bytes_written: 0,
            spare: Vec::new(),
            held_bytes: 0,
            error: None,
        };
        schedule.pass_closed_units();
        schedule
    }

    pub fn is_done(&self) -> bool {
        self.active.is_empty() && self.next_unit >= self.end_unit
    }

    /// Finishing blocks comes before starting new ones, and earlier units before later.
    pub fn next_task(&mut self) -> Option<Task<'a>> {
        for (&unit, active) in &mut self.active {
            if !active.selected.is_empty()
                && let Some(outlet) = active.outlet.take()
            {
                return Some(Task::Write {
                    unit,
                    outlet,
                    block: active.selected.pop_front()?,
                });
            }
        }
        let oldest = self
            .active
            .iter()
            .find(|(_, active)| !active.is_sealed)
            .map(|(&unit, _)| unit);
        if let Some(unit) = oldest
            && let Some(active) = self.active.get_mut(&unit)
            && active.prepared.contains_key(&active.blocks_selected)
            && let Some(judge) = self.judge.take()
        {
            return Some(Task::Select {
                unit,
                judge,
                block: active.prepared.pop_first()?.1,
            });
        }

        let threads = self.job.threads;
        let has_room = self.held_bytes < READ_AHEAD_BYTES * threads;
        let readable = self.active.iter().find(|&(&unit, active)| {
            let is_due = Some(unit) == oldest
                && active.blocks_read - active.blocks_written <= threads as u64;
            active.cursor.is_some() && (has_room || is_due)
        });
        let unit = match readable {
            Some((&unit, _)) => unit,
            None if (has_room || self.active.is_empty()) && self.may_open() => self.open(),
            None => return None,
        };
        let active = self.active.get_mut(&unit)?;
        active.blocks_read += 1;
        let (sequence, cursor) = (active.blocks_read - 1, active.cursor.take()?);
        Some(Task::Read {
            unit,
            sequence,
            cursor,
            into: self.spare.pop().unwrap_or_default(),
        })
    }

    fn may_open(&self) -> bool {
        // A limit may be near, so sources are opened ahead only as the run proves to be long.
        let earned = match self.job.recipe.selection.has_limits() {
            true => 1 + (self.bytes_written / self.job.part_bytes()) as usize,
            false => usize::MAX,
        };
        self.next_unit < self.end_unit && self.active.len() < earned.min(self.job.threads)
    }

    fn open(&mut self) -> usize {
        let active = Active {
            cursor: Some(Cursor::default()),
            outlet: Some(Outlet::default()),
            blocks_read: 0,
            blocks_selected: 0,
            blocks_written: 0,
            prepared: BTreeMap::new(),
            selected: VecDeque::new(),
            is_sealed: false,
        };
        self.active.insert(self.next_unit, active);
        self.next_unit += 1;
        self.next_unit - 1
    }

    pub fn return_cursor(&mut self, unit: usize, cursor: Cursor<'a>) {
        if let Some(active) = self
            .active
            .get_mut(&unit)
            .filter(|active| !active.is_sealed)
        {
            active.cursor = Some(cursor);
        }
    }

    pub fn prepared(&mut self, unit: usize, sequence: u64, block: Prepared) {
        let Some(active) = self
            .active
            .get_mut(&unit)
            .filter(|active| !active.is_sealed)
        else {
            return;
        };
        self.held_bytes += block.memory();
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
            self.held_bytes -= std::mem::take(&mut active.prepared)
                .values()
                .map(Prepared::memory)
                .sum::<usize>();
        }
        active.selected.push_back(block);
        if is_failure {
            self.end_at(unit + 1);
        }
    }

    pub fn written(&mut self, unit: usize, outlet: Outlet<'a>, mut block: Prepared) {
        self.held_bytes -= block.memory();
        self.bytes_written += block.data.len as u64;
        if block.is_last {
            self.active.remove(&unit);
        } else if let Some(active) = self.active.get_mut(&unit) {
            active.outlet = Some(outlet);
            active.blocks_written += 1;
        }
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
        for (_, active) in self
            .active
            .extract_if(.., |&index, active| is_void(index, active))
        {
            self.held_bytes -= active
                .prepared
                .values()
                .chain(&active.selected)
                .map(Prepared::memory)
                .sum::<usize>();
        }
    }
}

#[cfg(test)]
#[path = "schedule_tests.rs"]
mod tests;
