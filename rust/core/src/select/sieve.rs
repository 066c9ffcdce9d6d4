//! Finds the repeats among the main sources' documents, on any number of threads.
//!
//! Equal keys fall into one section of the set. So the first of them wins as long as each section
//! takes the blocks in source order, and no section needs to wait for another. Blocks join a queue
//! in that order, and a thread that wants a block's answers brings every section up to it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::key_table::{Key, SECTIONS};
use super::seen::{KeySet, Seen};
use super::{Keys, Repeat};
use crate::base::locking::lock;
use crate::base::memory;
use crate::likeness::BANDS;

/// A block's keys of one kind, and whether each has come before.
struct Sectioned<K> {
    /// By section, and within each in the documents' order.
    keys: Vec<K>,
    has_come: Vec<AtomicBool>,
    /// Where each section's keys start, and where the last one's end.
    starts: [usize; SECTIONS + 1],
    /// Where each key is, in the documents' order.
    places: Vec<u32>,
}

impl<K: Key> Sectioned<K> {
    fn of(in_order: impl Iterator<Item = K> + Clone) -> Self {
        let mut starts = [0; SECTIONS + 1];
        for key in in_order.clone() {
            starts[key.section() + 1] += 1;
        }
        for section in 0..SECTIONS {
            starts[section + 1] += starts[section];
        }
        let (mut keys, mut free) = (vec![K::default(); starts[SECTIONS]], starts);
        let mut places = Vec::with_capacity(keys.len());
        for key in in_order {
            let place = &mut free[key.section()];
            keys[*place] = key;
            places.push(*place as u32);
            *place += 1;
        }
        Self {
            has_come: keys.iter().map(|_| AtomicBool::new(false)).collect(),
            keys,
            starts,
            places,
        }
    }

    fn answer(&self, section: usize, set: &mut KeySet<K>, remembers: bool) {
        let (start, end) = (self.starts[section], self.starts[section + 1]);
        set.meet_all(&self.keys[start..end], remembers, |index| {
            self.has_come[start + index].store(true, Relaxed);
        });
    }

    /// In the documents' order.
    fn answers(&self) -> impl Iterator<Item = bool> {
        let answer = |&place: &u32| self.has_come[place as usize].load(Relaxed);
        self.places.iter().map(answer)
    }
}

/// The keys of one block's documents.
pub struct Lookups {
    hashes: Sectioned<u128>,
    bands: Sectioned<u64>,
    /// The index of each document that has bands.
    banded: Vec<usize>,
    /// The block that follows in the queue.
    next: OnceLock<Arc<Lookups>>,
}

impl Lookups {
    pub fn of(documents: &[Keys]) -> Arc<Self> {
        let has_bands = |&index: &usize| documents[index].bands.is_some();
        Arc::new(Self {
            hashes: Sectioned::of(documents.iter().map(|it| it.hash)),
            bands: Sectioned::of(documents.iter().flat_map(|it| it.bands).flatten().copied()),
            banded: (0..documents.len()).filter(has_bands).collect(),
            next: OnceLock::new(),
        })
    }

    fn repeats(&self) -> Vec<Repeat> {
        let of_hash = |is_copy| Repeat {
            is_copy,
            band: None,
        };
        let mut repeats: Vec<Repeat> = self.hashes.answers().map(of_hash).collect();
        for (index, has_come) in self.bands.answers().enumerate() {
            if has_come {
                repeats[self.banded[index / BANDS]].note_band((index % BANDS) as u8);
            }
        }
        repeats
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

    /// Blocks must come here in source order, and after all those of the holdouts were decided on.
    pub fn enqueue(&self, lookups: Arc<Lookups>) -> Ticket {
        let mut newest = lock(&self.newest);
        newest.lookups.next.get_or_init(|| lookups.clone());
        newest.lookups = lookups;
        newest.number += 1;
        newest.clone()
    }

    /// For each of the block's documents, what it repeats.
    pub fn repeats(&self, ticket: &Ticket) -> Vec<Repeat> {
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
        ticket.lookups.repeats()
    }

    /// It is not inlined, so that a profile shows what is done under a section's lock.
    #[inline(never)]
    fn catch_up(&self, index: usize, answered: &mut Ticket, wanted: &Ticket) {
        let mut section = self.seen.section(index);
        while answered.number < wanted.number
            && let Some(lookups) = answered.lookups.next.get().cloned()
        {
            (lookups.hashes).answer(index, &mut section.hashes, self.is_dedup);
            (lookups.bands).answer(index, &mut section.bands, self.is_dedup);
            answered.lookups = lookups;
            answered.number += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::likeness::Bands;
    use crate::select::seen::Footprint;

    #[test]
    fn the_first_of_equal_keys_wins_whichever_thread_asks_first() {
        let mut random = fastrand::Rng::with_seed(19);
        for is_dedup in [true, false] {
            let pool: Vec<u128> = (0..200_000).map(|_| random.u128(..)).collect();
            let [seen, one_by_one] = [(); 2].map(|()| Seen::new(&Footprint::default()));
            for &held_out in &pool[..500] {
                seen.meet(held_out, [].into_iter(), true);
                one_by_one.meet(held_out, [].into_iter(), true);
            }
            let sieve = &Sieve::new(seen.into(), is_dedup);
            let mut work = [(); 4].map(|()| Vec::new());
            for _ in 0..300 {
                let bands: Vec<Bands> = (0..random.usize(..300))
                    .map(|_| [(); _].map(|()| pool[random.usize(..pool.len())] as u64 | 1))
                    .collect();
                let keys_with = |bands| Keys {
                    hash: pool[random.usize(..20_000)],
                    bands: Some(bands).filter(|_| random.bool()),
                };
                let block: Vec<Keys> = bands.iter().map(keys_with).collect();
                let meet = |keys: &Keys| one_by_one.meet(keys.hash, keys.each_band(), is_dedup);
                let expected: Vec<Repeat> = block.iter().map(meet).collect();
                work[random.usize(..4)].push((sieve.enqueue(Lookups::of(&block)), expected));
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
