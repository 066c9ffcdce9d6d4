//! The schedule under imagined threads, which finish their tasks in a random order.

use std::sync::{Arc, Mutex};

use super::*;
use crate::base::control::Control;
use crate::base::settings::PackSettings;
use crate::select::{Candidate, Decision, Progress, Recall, Selector, TRAIN, Verdict};

/// A unit, and the number of a block in it.
type Place = (usize, u64);

/// Notes which blocks it sees, and closes the splits after `room` of them.
struct Witness {
    seen: Arc<Mutex<Vec<Place>>>,
    room: usize,
    sieve: Option<Sieve>,
}

impl Judge for Witness {
    fn decide(&mut self, holdout: Option<usize>, candidate: Candidate) -> Decision {
        let place = ((candidate.hash >> 64) as usize, candidate.tokens);
        self.seen.lock().unwrap().push(place);
        Decision {
            verdict: Verdict::Keep(TRAIN),
            is_last: self.is_closed(holdout),
        }
    }

    fn is_closed(&self, _: Option<usize>) -> bool {
        self.seen.lock().unwrap().len() >= self.room
    }

    fn take_sieve(&mut self) -> Option<Sieve> {
        self.sieve.take()
    }
}

struct Scenario {
    /// How many blocks each unit has.
    blocks: Vec<u64>,
    threads: usize,
    /// With it, there is an ordered step, which closes the splits after so many blocks.
    room: Option<usize>,
    /// Each block then repeats a document of the one before it.
    dedup: bool,
    /// The blocks whose writing fails.
    failing: Vec<Place>,
}

#[derive(Default)]
struct Outcome {
    selected: Vec<Place>,
    /// In the order of the units, and within each in the order of writing.
    written: Vec<Place>,
    error: Option<String>,
    most_held_bytes: usize,
}

const BLOCK_BYTES: usize = 1 << 20;

fn sieve_for(job: &Job) -> Sieve {
    let selector = Selector::new(job.recipe.selection.clone(), Progress::default());
    let selector = selector.with_keys(&Recall::default(), &Control::default());
    selector.unwrap().take_sieve().unwrap()
}

impl Scenario {
    fn random(random: &mut fastrand::Rng, room: Option<usize>) -> Self {
        Self {
            blocks: (0..random.usize(1..8)).map(|_| random.u64(1..40)).collect(),
            threads: random.usize(1..6),
            room,
            dedup: room.is_some() && random.bool(),
            failing: Vec::new(),
        }
    }

    fn places(&self) -> Vec<Place> {
        let of_unit = |(unit, &count)| (0..count).map(move |block| (unit, block));
        self.blocks.iter().enumerate().flat_map(of_unit).collect()
    }

    fn job(&self) -> Job {
        let mut settings = PackSettings {
            field: vec!["text".into()],
            dedup: self.dedup,
            ..PackSettings::default()
        };
        if let Some(room) = self.room.filter(|&room| room < usize::MAX) {
            settings.max_docs.insert("train".into(), room as u64);
        }
        Job {
            recipe: settings.try_into().unwrap(),
            units: self.blocks.iter().map(|_| Unit::default()).collect(),
            unit_bytes: 4 << 20,
            threads: self.threads,
            eos_text: None,
            logs_drops: false,
        }
    }

    /// Each block has one document of its own, whose hash and length spell its place.
    fn fill(&self, block: &mut Prepared, place: Place) {
        let places = self.places();
        let before = places.iter().take_while(|&&other| other < place).last();
        for &(unit, sequence) in [&place].into_iter().chain(before.filter(|_| self.dedup)) {
            let index = block.push(0);
            let document = &mut block.documents[index];
            document.verdict = Verdict::Keep(TRAIN);
            document.text_hash = (unit as u128) << 64 | u128::from(sequence);
            document.encoded.tokens = sequence;
        }
        block.data.len = BLOCK_BYTES;
        block.is_last = place.1 + 1 == self.blocks[place.0];
        block.conclude(self.dedup);
    }

    fn play(&self, random: &mut fastrand::Rng) -> Outcome {
        let (job, seen) = (self.job(), Arc::new(Mutex::new(Vec::new())));
        let judge = self.room.map(|room| {
            let seen = seen.clone();
            let sieve = self.dedup.then(|| sieve_for(&job));
            Box::new(Witness { seen, room, sieve }) as Box<dyn Judge>
        });
        let mut schedule = Schedule::new(&job, judge);
        let (mut running, mut outcome) = (Vec::new(), Outcome::default());
        while !schedule.is_done() {
            while running.len() < self.threads
                && let Some(task) = schedule.next_task()
            {
                running.push(task);
            }
            schedule.idle_threads = self.threads - running.len();
            assert!(!running.is_empty(), "every thread waits");
            let task = running.swap_remove(random.usize(..running.len()));
            running.extend(self.finish(task, &mut schedule, &mut outcome.written));
            outcome.most_held_bytes = outcome.most_held_bytes.max(schedule.held_bytes);
        }
        while let Some(task) = running.pop() {
            running.extend(self.finish(task, &mut schedule, &mut outcome.written));
        }
        assert_eq!(schedule.held_bytes, 0);
        outcome.written.sort_by_key(|&(unit, _)| unit);
        outcome.selected = seen.lock().unwrap().clone();
        outcome.error = schedule.error.map(|error| error.to_string());
        outcome
    }

    /// Returns the task that the same thread must do next, if there is one.
    fn finish<'a>(
        &self,
        task: Task<'a>,
        schedule: &mut Schedule<'a>,
        written: &mut Vec<Place>,
    ) -> Option<Task<'a>> {
        match task {
            Task::Read { cursor, block } => {
                let has_more = block.sequence + 1 < self.blocks[block.unit];
                return Some(schedule.after_reading(block, has_more.then_some(cursor)));
            }
            Task::Prepare(mut block) => {
                self.fill(&mut block.into, (block.unit, block.sequence));
                schedule.prepared(block.unit, block.sequence, block.into);
            }
            Task::Sift {
                unit,
                sequence,
                sieve,
                ticket,
                mut block,
            } => {
                block.drop_repeats(sieve.repeats(&ticket), true);
                schedule.prepared(unit, sequence, block);
            }
            Task::Select {
                unit,
                mut judge,
                mut block,
            } => {
                let held = block.memory();
                block.submit(&mut *judge, None, true);
                schedule.selected(unit, judge, block, held);
            }
            Task::Write {
                unit,
                outlet,
                block,
            } => {
                let place = (unit, block.documents[0].encoded.tokens);
                schedule.written(unit, outlet, &block);
                if self.failing.contains(&place) {
                    schedule.fail(unit, Error::Source(format!("{place:?}")));
                } else {
                    written.push(place);
                }
            }
        }
        None
    }
}

#[test]
fn every_block_is_written_once_and_in_order_within_bounded_memory() {
    let mut random = fastrand::Rng::with_seed(15);
    for round in 0..400 {
        let is_ordered = round % 2 == 0;
        let scenario = Scenario::random(&mut random, is_ordered.then_some(usize::MAX));
        let outcome = scenario.play(&mut random);
        assert_eq!(outcome.written, scenario.places());
        if is_ordered {
            assert_eq!(outcome.selected, scenario.places());
        }
        // Beyond the read-ahead, each thread may have a block in hand and one that is due.
        let for_each_thread = READ_AHEAD_BYTES + 3 * BLOCK_BYTES;
        assert!(outcome.most_held_bytes <= scenario.threads * for_each_thread);
    }
}

#[test]
fn nothing_past_a_limit_is_selected_or_written() {
    let mut random = fastrand::Rng::with_seed(16);
    for _ in 0..400 {
        let room = random.usize(1..100);
        let scenario = Scenario::random(&mut random, Some(room));
        let outcome = scenario.play(&mut random);
        let mut expected = scenario.places();
        expected.truncate(room);
        assert_eq!(outcome.selected, expected);
        assert_eq!(outcome.written, expected);
    }
}

#[test]
fn the_error_reported_is_the_first_in_source_order() {
    let mut random = fastrand::Rng::with_seed(17);
    for round in 0..400 {
        let mut scenario = Scenario::random(&mut random, (round % 2 == 0).then_some(usize::MAX));
        let places = scenario.places();
        let mut failing = [(); 3].map(|()| random.usize(..places.len()));
        failing.sort_unstable();
        scenario.failing = failing.map(|index| places[index]).into();
        let outcome = scenario.play(&mut random);
        assert_eq!(outcome.error, Some(format!("{:?}", places[failing[0]])));
        assert!(outcome.written.starts_with(&places[..failing[0]]));
    }
}

#[test]
fn a_reader_goes_on_only_while_other_threads_wait_for_its_blocks() {
    let mut scenario = Scenario::random(&mut fastrand::Rng::with_seed(20), None);
    (scenario.blocks, scenario.threads) = (vec![9], 4);
    let job = scenario.job();
    let mut schedule = Schedule::new(&job, None);
    let mut task = schedule.next_task().unwrap();
    schedule.idle_threads = 3;
    while let Task::Read { cursor, block } = task {
        task = schedule.after_reading(block, Some(cursor));
    }
    assert!(matches!(task, Task::Prepare(block) if block.sequence == 3));
    for sequence in 0..3 {
        let task = schedule.next_task();
        assert!(matches!(task, Some(Task::Prepare(block)) if block.sequence == sequence));
    }
}

#[test]
fn fewer_units_are_open_where_each_takes_more_memory() {
    for (name, held_out, expected) in [
        ("a.jsonl", 0, 64),
        ("a.jsonl", 1, 32),
        ("a.jsonl", 99, 1),
        ("a.parquet", 0, 8),
        ("a.parquet", 9, 7),
    ] {
        let segment = Segment {
            name: name.into(),
            path: Some(name.into()),
            ..Segment::default()
        };
        let unit = |_| Unit {
            segments: vec![segment.clone()],
            ..Unit::default()
        };
        let mut settings = PackSettings {
            field: vec!["text".into()],
            ..PackSettings::default()
        };
        for number in 0..held_out {
            settings.split.insert(format!("s{number}"), 0.001);
        }
        let job = Job {
            recipe: settings.try_into().unwrap(),
            units: (0..100).map(unit).collect(),
            unit_bytes: 4 << 20,
            threads: 64,
            eos_text: None,
            logs_drops: false,
        };
        let mut schedule = Schedule::new(&job, None);
        assert_eq!(
            std::iter::from_fn(|| schedule.next_task()).count(),
            expected
        );
    }
}
