//! A set of 128-bit hashes in under 32 bytes each, also while it grows. A standard hash set
//! takes up to 39 bytes an entry, and half as much again while it doubles.

use std::sync::{Mutex, MutexGuard};

use crate::base::cpu::prefetch;
use crate::base::locking::lock;
use crate::base::memory;

/// So many threads can use the set at once.
pub const SECTIONS: usize = 32;
/// Many small tables, so that growing one holds little twice.
const TABLES_IN_SECTION: usize = 8;
const EMPTY: u128 = 0;
/// How many hashes ahead their slots are fetched.
pub const FETCHED_AHEAD: usize = 12;

#[derive(Default)]
struct HashTable {
    slots: Vec<u128>,
    len: usize,
}

/// The hashes that have one `section_of`. Sections share no cache line.
#[derive(Default)]
#[repr(align(64))]
pub struct Section([HashTable; TABLES_IN_SECTION]);

pub struct Seen(Vec<Mutex<Section>>);

impl Default for Seen {
    fn default() -> Self {
        Self((0..SECTIONS).map(|_| Mutex::default()).collect())
    }
}

pub fn section_of(hash: u128) -> usize {
    hash as usize % SECTIONS
}

impl HashTable {
    fn home(&self, hash: u128) -> usize {
        ((u128::from(hash as u64) * self.slots.len() as u128) >> 64) as usize
    }

    /// The slot that holds `hash`, or the empty one where it would go.
    fn find(&self, hash: u128) -> Option<usize> {
        let home = self.home(hash);
        let mut probes = (home..self.slots.len()).chain(0..home);
        probes.find(|&slot| self.slots[slot] == hash || self.slots[slot] == EMPTY)
    }

    fn insert(&mut self, hash: u128) -> bool {
        if self.len * 5 >= self.slots.len() * 4 {
            self.grow(self.slots.len() * 3 / 2 + 8);
        }
        let empty = self.find(hash).filter(|&slot| self.slots[slot] == EMPTY);
        if let Some(slot) = empty {
            self.slots[slot] = hash;
            self.len += 1;
        }
        empty.is_some()
    }

    #[cold]
    fn grow(&mut self, size: usize) {
        let mut slots = Vec::new();
        memory::reserve(&mut slots, size);
        slots.resize(size, EMPTY);
        let old = std::mem::replace(self, Self { slots, len: 0 });
        for held in old.slots.into_iter().filter(|&held| held != EMPTY) {
            self.insert(held);
        }
    }
}

impl Section {
    /// The table of `hash`, and its stored form, which is never `EMPTY`.
    fn locate(hash: u128) -> (usize, u128) {
        (hash as usize / SECTIONS % TABLES_IN_SECTION, hash | 1)
    }

    pub fn prefetch(&self, hash: u128) {
        let (table, hash) = Self::locate(hash);
        let table = &self.0[table];
        prefetch(table.slots.as_ptr().wrapping_add(table.home(hash)));
    }

    pub fn contains(&self, hash: u128) -> bool {
        let (table, hash) = Self::locate(hash);
        self.0[table]
            .find(hash)
            .is_some_and(|slot| self.0[table].slots[slot] == hash)
    }

    /// Returns whether the hash is new.
    pub fn insert(&mut self, hash: u128) -> bool {
        let (table, hash) = Self::locate(hash);
        self.0[table].insert(hash)
    }
}

impl Seen {
    pub fn section(&self, index: usize) -> MutexGuard<'_, Section> {
        lock(&self.0[index])
    }

    pub fn contains(&self, hash: u128) -> bool {
        self.section(section_of(hash)).contains(hash)
    }

    /// Makes room for so many in all, so that no table is built twice on the way there.
    pub fn reserve(&self, hashes: usize) {
        let size = hashes / (SECTIONS * TABLES_IN_SECTION) * 3 / 2;
        for section in &self.0 {
            for table in lock(section)
                .0
                .iter_mut()
                .filter(|it| it.slots.len() < size)
            {
                table.grow(size);
            }
        }
    }

    /// Takes little-endian hashes, far faster than one by one.
    pub fn extend(&self, hashes: &[[u8; 16]]) {
        let mut sections: Vec<_> = self.0.iter().map(lock).collect();
        for (index, &hash) in hashes.iter().enumerate() {
            if let Some(&coming) = hashes.get(index + FETCHED_AHEAD) {
                let coming = u128::from_le_bytes(coming);
                sections[section_of(coming)].prefetch(coming);
            }
            let hash = u128::from_le_bytes(hash);
            sections[section_of(hash)].insert(hash);
        }
    }

    /// Returns whether the hash is new.
    pub fn insert(&self, hash: u128) -> bool {
        self.section(section_of(hash)).insert(hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_what_was_inserted_in_under_32_bytes_each() {
        let mut random = fastrand::Rng::with_seed(4);
        let hashes: Vec<u128> = (0..400_000).map(|_| random.u128(..)).chain([0]).collect();
        let seen = Seen::default();
        let slots_in = |index| -> usize {
            let section = seen.section(index);
            section.0.iter().map(|table| table.slots.capacity()).sum()
        };
        for (count, &hash) in hashes.iter().enumerate() {
            assert!(!seen.contains(hash));
            assert!(seen.insert(hash));
            if count >= 100_000 && count % 1000 == 0 {
                let slots: usize = (0..SECTIONS).map(slots_in).sum();
                assert!(slots * size_of::<u128>() < 32 * count);
            }
        }
        assert!(hashes.iter().all(|&hash| seen.contains(hash)));
        assert!(!hashes.iter().any(|&hash| seen.insert(hash)));
    }
}
