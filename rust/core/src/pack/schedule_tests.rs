//! The schedule under imagined threads, which finish their tasks in a random order.

use std::sync::{Arc, Mutex};

use super::*;
use crate::Result;
use crate::base::settings::PackSettings;
use crate::select::{Candidate, Decision, TRAIN, Verdict};

/// A unit, and the number of a block in it.
type Place = (usize, u64);

/// Notes which blocks it sees, and closes the splits after `room` of them.
struct Witness {
    seen: Arc<Mutex<Vec<Place>>>,
    room: usize,
}

impl Judge for Witness {
    fn decide(&mut self, holdout: Option<usize>, candidate: Candidate) -> Result<Decision> {
        let place = (candidate.hash as usize, candidate.tokens);
        self.seen.lock().unwrap().push(place);
        Ok(Decision {
            verdict: Verdict::Keep(TRAIN),
            is_last: self.is_closed(holdout),
        })
    }

    fn is_closed(&self, _: Option<usize>) -> bool {
        self.seen.lock().unwrap().len() >= self.room
    }
}

struct Scenario {
    /// How many blocks each unit has.
    blocks: Vec<u64>,
    threads: usize,
    /// With it, there is an ordered step, which closes the splits after so many blocks.
    room: Option<usize>,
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

impl Scenario {
    fn random(random: &mut fastrand::Rng, room: Option<usize>) -> Self {
        Self {
            blocks: (0..random.usize(1..8)).map(|_| random.u64(1..40)).collect(),
            threads: random.usize(1..6),
            room,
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
        }
    }

    /// Each block has one document, whose hash and length spell its place.
    fn fill(&self, block: &mut Prepared, (unit, sequence): Place) {
        let index = block.push(0);
        let document = &mut block.documents[index];
        document.verdict = Verdict::Keep(TRAIN);
        (document.text_hash, document.encoded.tokens) = (unit as u128, sequence);
        block.data.len = BLOCK_BYTES;
        block.is_last = sequence + 1 == self.blocks[unit];
    }

    fn play(&self, random: &mut fastrand::Rng) -> Outcome {
        let (job, seen) = (self.job(), Arc::new(Mutex::new(Vec::new())));
        let judge = self.room.map(|room| {
            let seen = seen.clone();
            Box::new(Witness { seen, room }) as Box<dyn Judge>
        });
        let mut schedule = Schedule::new(&job, judge);
        let (mut running, mut outcome) = (Vec::new(), Outcome::default());
        while !schedule.is_done() {
            while running.len() < self.threads
                && let Some(mut task) = schedule.next_task()
            {
                // As a real thread does, it hands the cursor back before it prepares the block.
                if let Task::Read {
                    unit,
                    sequence,
                    cursor,
                    ..
                } = &mut task
                    && *sequence + 1 < self.blocks[*unit]
                {
                    schedule.return_cursor(*unit, std::mem::take(cursor));
                }
                running.push(task);
            }
            assert!(!running.is_empty(), "every thread waits");
            let task = running.swap_remove(random.usize(..running.len()));
            self.finish(task, &mut schedule, &mut outcome.written);
            outcome.most_held_bytes = outcome.most_held_bytes.max(schedule.held_bytes);
        }
        for task in running {
            self.finish(task, &mut schedule, &mut outcome.written);
        }
        assert_eq!(schedule.held_bytes, 0);
        outcome.written.sort_by_key(|&(unit, _)| unit);
        outcome.selected = seen.lock().unwrap().clone();
        outcome.error = schedule.error.map(|error| error.to_string());
        outcome
    }

    fn finish<'a>(&self, task: Task<'a>, schedule: &mut Schedule<'a>, written: &mut Vec<Place>) {
        match task {
            Task::Read {
                unit,
                sequence,
                mut into,
                ..
            } => {
                self.fill(&mut into, (unit, sequence));
                schedule.prepared(unit, sequence, into);
            }
            Task::Select {
                unit,
                mut judge,
                mut block,
            } => {
                let held = block.memory();
                block.submit(&mut *judge, None).unwrap();
                schedule.selected(unit, judge, block, held);
            }
            Task::Write {
                unit,
                outlet,
                block,
            } => {
                let place = (unit, block.documents[0].encoded.tokens);
                schedule.written(unit, outlet, block);
                if self.failing.contains(&place) {
                    schedule.fail(unit, Error::Source(format!("{place:?}")));
                } else {
                    written.push(place);
                }
            }
        }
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
