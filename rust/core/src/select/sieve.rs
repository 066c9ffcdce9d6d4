//! Finds the repeats among the main sources' documents, on any number of threads.
//!
//! Equal hashes fall into one section of the set. So the first of them wins as long as each section
//! takes the blocks in source order, and no section needs to wait for another. Blocks join a queue
//! in that order, and a thread that wants a block's answers brings every section up to it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::Reason;
use super::seen::{FETCHED_AHEAD, SECTIONS, Seen, section_of};
use crate::base::locking::lock;
use crate::base::memory;

/// The hashes of one block's documents, and whether each is a repeat.
pub struct Lookups {
    /// By section, and within each in the documents' order.
    hashes: Vec<u128>,
    is_repeat: Vec<AtomicBool>,
    /// Where each section's hashes start, and where the last one's end.
    starts: [usize; SECTIONS + 1],
    /// Where each document's hash is.
    places: Vec<u32>,
    /// The block that follows in the queue.
    next: OnceLock<Arc<Lookups>>,
}

impl Lookups {
    pub fn of(in_order: &[u128]) -> Arc<Self> {
        let mut starts = [0; SECTIONS + 1];
        for &hash in in_order {
            starts[section_of(hash) + 1] += 1;
        }
        for section in 0..SECTIONS {
            starts[section + 1] += starts[section];
        }
        let (mut hashes, mut free) = (vec![0; in_order.len()], starts);
        let mut places = Vec::with_capacity(in_order.len());
        for &hash in in_order {
            let place = &mut free[section_of(hash)];
            hashes[*place] = hash;
            places.push(*place as u32);
            *place += 1;
        }
        Arc::new(Self {
            is_repeat: hashes.iter().map(|_| AtomicBool::new(false)).collect(),
            hashes,
            starts,
            places,
            next: OnceLock::new(),
        })
    }
}

/// A long queue would overflow the stack if each block dropped the next.
impl Drop for Lookups {
    fn drop(&mut self) {
        let mut next = self.next.take();
        while let Some(mut unshared) = next.and_then(Arc::into_inner) {
            next = unshared.next.take();
        }
    }
}

/// A block in the queue, and its number there.
#[derive(Clone)]
pub struct Ticket {
    lookups: Arc<Lookups>,
    number: u64,
}

pub struct Sieve {
    seen: Arc<Seen>,
    /// Without dedup, only what the holdouts have put into `seen` counts.
    is_dedup: bool,
    newest: Mutex<Ticket>,
    /// For each section, the last block that it has answered.
    answered: Vec<Mutex<Ticket>>,
}

impl Sieve {
    pub(super) fn new(seen: Arc<Seen>, is_dedup: bool) -> Self {
        let start = Ticket {
            lookups: Lookups::of(&[]),
            number: 0,
        };
        Self {
            seen,
            is_dedup,
            answered: (0..SECTIONS).map(|_| Mutex::new(start.clone())).collect(),
            newest: Mutex::new(start),
        }
    }

    /// Why a repeat is dropped.
    pub fn reason(&self) -> Reason {
        Reason::for_repeats(self.is_dedup)
    }

    /// Blocks must come here in source order, and after all those of the holdouts were decided on.
    pub fn enqueue(&self, lookups: Arc<Lookups>) -> Ticket {
        let mut newest = lock(&self.newest);
        newest.lookups.next.get_or_init(|| lookups.clone());
        newest.lookups = lookups;
        newest.number += 1;
        newest.clone()
    }

    /// For each of the block's documents, whether an earlier one has its hash.
    pub fn repeats(&self, ticket: &Ticket) -> Vec<bool> {
        // A section that another thread has is left until the end.
        let mut busy = Vec::new();
        for (section, answered) in self.answered.iter().enumerate() {
            match answered.try_lock() {
                Ok(mut answered) => self.catch_up(section, &mut answered, ticket),
                Err(_) => busy.push(section),
            }
        }
        for section in busy {
            // A thread that ran out of memory in a section has left its answers in doubt.
            let mut answered = self.answered[section]
                .lock()
                .unwrap_or_else(|_| memory::run_out());
            self.catch_up(section, &mut answered, ticket);
        }
        let Lookups {
            places, is_repeat, ..
        } = &*ticket.lookups;
        let answer = |&place: &u32| is_repeat[place as usize].load(Relaxed);
        places.iter().map(answer).collect()
    }

    /// It is not inlined, so that a profile shows what is done under a section's lock.
    #[inline(never)]
    fn catch_up(&self, index: usize, answered: &mut Ticket, wanted: &Ticket) {
        let mut section = self.seen.section(index);
        while answered.number < wanted.number
            && let Some(lookups) = answered.lookups.next.get().cloned()
        {
            let range = lookups.starts[index]..lookups.starts[index + 1];
            let (hashes, is_repeat) = (&lookups.hashes[range.clone()], &lookups.is_repeat[range]);
            let mut ahead = hashes.iter();
            for &hash in ahead.by_ref().take(FETCHED_AHEAD) {
                section.prefetch(hash);
            }
            for (&hash, is_repeat) in hashes.iter().zip(is_repeat) {
                if let Some(&coming) = ahead.next() {
                    section.prefetch(coming);
                }
                let was_seen = match self.is_dedup {
                    true => !section.insert(hash),
                    false => section.contains(hash),
                };
                if was_seen {
                    is_repeat.store(true, Relaxed);
                }
            }
            answered.lookups = lookups;
            answered.number += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn the_first_of_equal_hashes_wins_whichever_thread_asks_first() {
        let mut random = fastrand::Rng::with_seed(19);
        for is_dedup in [true, false] {
            let pool: Vec<u128> = (0..20_000).map(|_| random.u128(..)).collect();
            let (seen, mut naive) = (Arc::new(Seen::default()), HashSet::new());
            for &held_out in &pool[..500] {
                seen.insert(held_out);
                naive.insert(held_out);
            }
            let (sieve, mut work) = (&Sieve::new(seen, is_dedup), [(); 4].map(|()| Vec::new()));
            for _ in 0..300 {
                let hashes: Vec<u128> = (0..random.usize(..300))
                    .map(|_| pool[random.usize(..pool.len())])
                    .collect();
                let is_repeat = |&hash: &u128| match is_dedup {
                    true => !naive.insert(hash),
                    false => naive.contains(&hash),
                };
                let expected: Vec<bool> = hashes.iter().map(is_repeat).collect();
                work[random.usize(..4)].push((sieve.enqueue(Lookups::of(&hashes)), expected));
            }
            std::thread::scope(|scope| {
                for mut blocks in work {
                    blocks.chunks_mut(5).for_each(|near| random.shuffle(near));
                    scope.spawn(move || {
                        for (ticket, expected) in blocks {
                            assert_eq!(sieve.repeats(&ticket), expected);
                        }
                    });
                }
            });
        }
    }
}
