//! The threads that carry out a schedule. They live for one run, so none is left to hang a fork.
//!
//! The steps here and in `prepared` that are never inlined are those that a profile must tell apart.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::prepared::Prepared;
use super::preparer::Preparer;
use super::schedule::{Cursor, Outlet, Schedule, Task, Unprepared};
use super::sink::Sink;
use super::{Pipeline, Unit};
use crate::base::error::without_panics;
use crate::base::locking::lock;
use crate::read::{Block, ParseScratch, Reader};
use crate::select::Judge;
use crate::{Error, Result};

struct Crew<'a> {
    pipeline: Pipeline<'a>,
    sink: &'a dyn Sink,
    has_sieve: bool,
    schedule: Mutex<Schedule<'a>>,
    changed: Condvar,
}

pub fn run_units(pipeline: Pipeline, judge: Option<Box<dyn Judge>>, sink: &dyn Sink) -> Result<()> {
    let schedule = Schedule::new(pipeline.job, judge);
    let crew = Crew {
        pipeline,
        sink,
        has_sieve: schedule.has_sieve(),
        schedule: Mutex::new(schedule),
        changed: Condvar::new(),
    };
    // This thread takes its caches first, before a giant record can have used up the memory.
    let preparer = Preparer::new(pipeline)?;
    // The bytes are the same with fewer threads, if the system has no more, or no memory for them.
    let help = || match without_panics(|| Preparer::new(pipeline)) {
        Err(Error::OutOfMemory) => {}
        preparer => crew.work_to_the_end(preparer),
    };
    std::thread::scope(|scope| {
        for _ in 1..pipeline.job.threads {
            let _ = std::thread::Builder::new().spawn_scoped(scope, help);
        }
        crew.work_to_the_end(Ok(preparer));
    });
    let error = crew.lock().error.take();
    error.map_or(Ok(()), Err)
}

impl<'a> Crew<'a> {
    fn lock(&self) -> MutexGuard<'_, Schedule<'a>> {
        lock(&self.schedule)
    }

    /// Wakes a thread if one waits. That takes a system call, so it is not done under the lock.
    fn release(&self, schedule: MutexGuard<Schedule>) {
        let has_idle = schedule.idle_threads > 0;
        drop(schedule);
        if has_idle {
            self.changed.notify_one();
        }
    }

    /// Waits for a task. Each thread that finds one wakes the next, in case there are more.
    fn next_task(&self) -> Result<Option<Task<'a>>> {
        let mut schedule = self.lock();
        while !schedule.is_done() {
            self.pipeline.control.check()?;
            if let Some(task) = schedule.next_task() {
                self.release(schedule);
                return Ok(Some(task));
            }
            schedule.idle_threads += 1;
            schedule = self
                .changed
                .wait(schedule)
                .unwrap_or_else(PoisonError::into_inner);
            schedule.idle_threads -= 1;
        }
        Ok(None)
    }

    /// Returns once the run is over, or has failed.
    fn work_to_the_end(&self, preparer: Result<Preparer>) {
        if let Err(error) = without_panics(|| self.work(preparer?)) {
            self.lock().abort(error);
        }
        self.pipeline.control.stop_reading();
        self.changed.notify_all();
    }

    fn work(&self, mut preparer: Preparer) -> Result<()> {
        let mut scratch = ParseScratch::default();
        let mut next = self.next_task()?;
        while let Some(task) = next {
            match task {
                Task::Read { cursor, block } => {
                    next = Some(self.read(cursor, block));
                    continue;
                }
                Task::Prepare(block) => self.prepare(block, &mut preparer, &mut scratch),
                Task::Sift {
                    unit,
                    sequence,
                    sieve,
                    ticket,
                    mut block,
                } => {
                    block.drop_repeats(sieve.repeats(&ticket), self.is_dedup());
                    self.lock().prepared(unit, sequence, block);
                }
                Task::Select {
                    unit,
                    mut judge,
                    mut block,
                } => {
                    let held = block.memory();
                    block.submit(&mut *judge, self.unit(unit).holdout, self.is_dedup());
                    judge.check_memory()?;
                    self.lock().selected(unit, judge, block, held);
                }
                Task::Write {
                    unit,
                    outlet,
                    block,
                } => self.write(unit, outlet, block),
            }
            next = self.next_task()?;
        }
        Ok(())
    }

    fn is_dedup(&self) -> bool {
        self.pipeline.job.recipe.settings().dedup
    }

    fn unit(&self, index: usize) -> &'a Unit {
        &self.pipeline.job.units[index]
    }

    /// Returns this thread's next task. A failure waits for its turn in the block, since a limit
    /// may end the run before it.
    fn read(&self, mut cursor: Cursor<'a>, mut block: Unprepared) -> Task<'a> {
        let (unit, into) = (self.unit(block.unit), &mut block.into);
        into.segment = cursor.segment;
        let outcome = self.read_block(unit, &mut cursor, &mut block.raw);
        block.is_readable = outcome.is_ok();
        into.failure = outcome.err().or(block.raw.failure.take());
        into.is_last = into.failure.is_some() || cursor.segment == unit.segments.len();
        let cursor = (!into.is_last).then_some(cursor);
        let mut schedule = self.lock();
        let task = schedule.after_reading(block, cursor);
        self.release(schedule);
        task
    }

    #[inline(never)]
    fn prepare(&self, mut block: Unprepared, preparer: &mut Preparer, scratch: &mut ParseScratch) {
        let (mut out, holdout) = (block.into, self.unit(block.unit).holdout);
        if block.is_readable
            && let Err(error) = preparer.prepare(&block.raw, holdout, scratch, &mut out)
        {
            out.clear();
            (out.failure, out.is_last) = (Some(error), true);
        }
        out.conclude(self.has_sieve && holdout.is_none());
        block.raw.fetch_ahead(&self.pipeline.job.recipe.reading);
        let mut schedule = self.lock();
        schedule.reuse_raw(block.raw);
        schedule.prepared(block.unit, block.sequence, out);
    }

    fn write(&self, unit: usize, mut outlet: Outlet<'a>, mut block: Prepared) {
        let outcome = self.write_in_order(self.unit(unit), &mut outlet, &mut block);
        let rest = outlet.sink.as_mut().and_then(|sink| sink.take_rest());
        let mut schedule = self.lock();
        schedule.written(unit, outlet, &block);
        if let Err(error) = outcome {
            schedule.fail(unit, error);
        } else if let Some(rest) = rest {
            self.release(schedule);
            rest.finish(&block, self.pipeline.control);
            schedule = self.lock();
        }
        schedule.reuse(block);
    }

    #[inline(never)]
    fn read_block(&self, unit: &'a Unit, cursor: &mut Cursor<'a>, block: &mut Block) -> Result<()> {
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

    #[inline(never)]
    fn write_in_order(
        &self,
        unit: &'a Unit,
        outlet: &mut Outlet<'a>,
        block: &mut Prepared,
    ) -> Result<()> {
        let sink = match &mut outlet.sink {
            Some(sink) => sink,
            unopened => unopened.insert(self.sink.open(unit)?),
        };
        match block.failure.take() {
            Some(failure) => {
                block.is_fatal = true;
                sink.write_failed(block).and(Err(failure))
            }
            None => sink.write(block),
        }
    }
}
