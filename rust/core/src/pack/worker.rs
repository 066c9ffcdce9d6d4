//! The threads that carry out a schedule. They live for one run, so none is left to hang a fork.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::prepared::Prepared;
use super::preparer::Preparer;
use super::schedule::{Cursor, Outlet, Schedule, Task};
use super::sink::Sink;
use super::{Pipeline, Unit};
use crate::base::error::without_panics;
use crate::read::{Block, ParseScratch, Reader};
use crate::select::Judge;
use crate::{Error, Result};

struct Crew<'a> {
    pipeline: Pipeline<'a>,
    sink: &'a dyn Sink,
    schedule: Mutex<Schedule<'a>>,
    changed: Condvar,
}

pub fn run_units(pipeline: Pipeline, judge: Option<Box<dyn Judge>>, sink: &dyn Sink) -> Result<()> {
    let schedule = Mutex::new(Schedule::new(pipeline.job, judge));
    let crew = Crew {
        pipeline,
        sink,
        schedule,
        changed: Condvar::new(),
    };
    let work = || {
        if let Err(error) = without_panics(|| crew.work()) {
            crew.lock().abort(error);
        }
        pipeline.control.stop_reading();
        crew.changed.notify_all();
    };
    std::thread::scope(|scope| {
        for _ in 1..pipeline.job.threads {
            // The bytes are the same with fewer threads, if the system will give no more.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    let error = crew.lock().error.take();
    error.map_or(Ok(()), Err)
}

impl<'a> Crew<'a> {
    fn lock(&self) -> MutexGuard<'_, Schedule<'a>> {
        self.schedule.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for a task. Each thread that finds one wakes the next, in case there are more.
    fn next_task(&self) -> Result<Option<Task<'a>>> {
        let mut schedule = self.lock();
        while !schedule.is_done() {
            self.pipeline.control.check()?;
            if let Some(task) = schedule.next_task() {
                self.changed.notify_one();
                return Ok(Some(task));
            }
            schedule = self
                .changed
                .wait(schedule)
                .unwrap_or_else(PoisonError::into_inner);
        }
        Ok(None)
    }

    fn work(&self) -> Result<()> {
        let job = self.pipeline.job;
        let (mut raw, mut scratch) = (Block::default(), ParseScratch::default());
        let mut preparer = Preparer::new(self.pipeline)?;
        while let Some(task) = self.next_task()? {
            match task {
                Task::Read {
                    unit,
                    sequence,
                    mut cursor,
                    into: mut block,
                } => {
                    block.segment = cursor.segment;
                    let outcome = self.read(&job.units[unit], &mut cursor, &mut raw);
                    block.failure = raw.failure.take();
                    block.is_last = outcome.is_err()
                        || block.failure.is_some()
                        || cursor.segment == job.units[unit].segments.len();
                    if !block.is_last {
                        self.lock().return_cursor(unit, cursor);
                        self.changed.notify_one();
                    }
                    // A failure waits for its turn, since a limit may end the run before it.
                    if let Err(error) =
                        outcome.and_then(|()| preparer.prepare(&raw, &mut scratch, &mut block))
                    {
                        block.clear();
                        (block.failure, block.is_last) = (Some(error), true);
                    }
                    self.lock().prepared(unit, sequence, block);
                }
                Task::Select {
                    unit,
                    mut judge,
                    mut block,
                } => {
                    let held = block.memory();
                    block.submit(&mut *judge, job.units[unit].holdout)?;
                    self.lock().selected(unit, judge, block, held);
                }
                Task::Write {
                    unit,
                    mut outlet,
                    mut block,
                } => {
                    let outcome = self.write(&job.units[unit], &mut outlet, &mut block);
                    let mut schedule = self.lock();
                    schedule.written(unit, outlet, block);
                    if let Err(error) = outcome {
                        schedule.fail(unit, error);
                    }
                }
            }
        }
        Ok(())
    }

    fn read(&self, unit: &'a Unit, cursor: &mut Cursor<'a>, block: &mut Block) -> Result<()> {
        let Pipeline {
            job, host, control, ..
        } = self.pipeline;
        let segment = &unit.segments[cursor.segment];
        let mut reader = match cursor.reader.take() {
            Some(reader) => reader,
            None => {
                let mut reader = Reader::open(segment, &job.recipe.reading, host, control)?;
                if let Some(resume) = unit.resume.filter(|_| cursor.segment == 0)
                    && !reader.catch_up(&resume.extent, block, control)?
                {
                    let name = &segment.name;
                    return Err(Error::Source(format!(
                        "{name}: it has changed since the pack began. Start again with --overwrite"
                    )));
                }
                reader
            }
        };
        reader.next(block)?;
        match block.extent.complete {
            true => cursor.segment += 1,
            false => cursor.reader = Some(reader),
        }
        Ok(())
    }

    fn write(&self, unit: &'a Unit, outlet: &mut Outlet<'a>, block: &mut Prepared) -> Result<()> {
        if let Some(failure) = block.failure.take() {
            return Err(failure);
        }
        let sink = match &mut outlet.sink {
            Some(sink) => sink,
            unopened => unopened.insert(self.sink.open(unit)?),
        };
        sink.write(block)
    }
}
