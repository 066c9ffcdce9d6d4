//! A set of 128-bit hashes in under 32 bytes each, also while it grows. A standard hash set
//! takes up to 39 bytes an entry, and half as much again while it doubles.

use crate::base::cpu::prefetch;

/// Many small tables, so that growing one holds little twice.
const TABLES: usize = 256;
const EMPTY: u128 = 0;

#[derive(Clone, Default)]
struct HashTable {
    slots: Vec<u128>,
    len: usize,
}

pub struct Seen(Vec<HashTable>);

impl Default for Seen {
    fn default() -> Self {
        Self(vec![HashTable::default(); TABLES])
    }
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

    fn insert(&mut self, hash: u128) {
        if self.len * 5 >= self.slots.len() * 4 {
            let larger = vec![EMPTY; self.slots.len() * 3 / 2 + 8];
            let old = std::mem::replace(
                self,
                Self {
                    slots: larger,
                    len: 0,
                },
            );
            old.slots
                .into_iter()
                .filter(|&held| held != EMPTY)
                .for_each(|held| self.insert(held));
        }
        if let Some(slot) = self.find(hash) {
            self.len += usize::from(self.slots[slot] == EMPTY);
            self.slots[slot] = hash;
        }
    }
}

impl Seen {
    /// The table of `hash`, and its stored form, which is never `EMPTY`.
    fn locate(hash: u128) -> (usize, u128) {
        (hash as usize % TABLES, hash | 1)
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

    pub fn insert(&mut self, hash: u128) {
        let (table, hash) = Self::locate(hash);
        self.0[table].insert(hash);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_what_was_inserted_in_under_32_bytes_each() {
        let mut random = fastrand::Rng::with_seed(4);
        let hashes: Vec<u128> = (0..400_000).map(|_| random.u128(..)).chain([0]).collect();
        let mut seen = Seen::default();
        for (count, &hash) in hashes.iter().enumerate() {
            assert!(!seen.contains(hash));
            seen.insert(hash);
            if count >= 100_000 && count % 1000 == 0 {
                let slots: usize = seen.0.iter().map(|table| table.slots.capacity()).sum();
                assert!(slots * size_of::<u128>() < 32 * count);
            }
        }
        assert!(hashes.iter().all(|&hash| seen.contains(hash)));
    }
}
