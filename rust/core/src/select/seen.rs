//! Sets of keys in about 1.4 times their size, also while they grow. A standard hash set takes
//! up to 2.4 times, and half as much again while it doubles.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use super::Repeat;
use crate::base::cpu::prefetch;
use crate::base::locking::lock;
use crate::base::memory;

/// So many threads can use the sets at once.
pub const SECTIONS: usize = 32;
/// Many small tables, so that growing one holds little twice.
const TABLES_IN_SECTION: usize = 8;
/// How many keys ahead their slots are fetched.
const FETCHED_AHEAD: usize = 12;

/// A text's hash, or a band's key. The default is no key's stored form, and marks an empty slot.
pub trait Key: Copy + Default + PartialEq {
    /// Its low bits choose a section and a table, and its high bits a slot.
    fn bits(self) -> u64;

    fn stored(self) -> Self;

    fn section(self) -> usize {
        self.bits() as usize % SECTIONS
    }
}

impl Key for u128 {
    fn bits(self) -> u64 {
        self as u64
    }

    fn stored(self) -> Self {
        self | 1
    }
}

/// These are all odd, so another bit stands in for the lowest.
impl Key for u64 {
    fn bits(self) -> u64 {
        self ^ (self >> 16 & 1)
    }

    fn stored(self) -> Self {
        self
    }
}

/// Enough that a table is seldom built twice on the way to so many keys.
fn slots_for(keys: u64) -> u64 {
    keys + keys / 2
}

pub fn memory_for<K: Key>(keys: u64) -> u64 {
    slots_for(keys) * size_of::<K>() as u64
}

/// The bytes that some tables take together.
#[derive(Clone, Default)]
pub struct Footprint(Arc<AtomicUsize>);

impl Footprint {
    pub fn bytes(&self) -> u64 {
        self.0.load(Relaxed) as u64
    }
}

/// A quarter more. Tables fill at the same pace, so each starts at a size of its own: they then
/// grow in turn, and each can take the memory that another has left.
fn grown(size: usize, table: usize) -> usize {
    match size {
        0 => table + 1,
        _ => size + size / 4 + TABLES_IN_SECTION,
    }
}

#[derive(Default)]
struct HashTable<K> {
    slots: Vec<K>,
    len: usize,
}

impl<K: Key> HashTable<K> {
    fn home(&self, key: K) -> usize {
        ((u128::from(key.bits()) * self.slots.len() as u128) >> 64) as usize
    }

    /// The slot that holds `key`, or the empty one where it would go.
    fn find(&self, key: K) -> Option<usize> {
        let home = self.home(key);
        let mut probes = (home..self.slots.len()).chain(0..home);
        probes.find(|&slot| self.slots[slot] == key || self.slots[slot] == K::default())
    }

    fn insert(&mut self, key: K) -> bool {
        let empty = self.find(key).filter(|&slot| self.slots[slot] != key);
        if let Some(slot) = empty {
            self.slots[slot] = key;
            self.len += 1;
        }
        empty.is_some()
    }

    #[cold]
    fn grow(&mut self, size: usize, footprint: &Footprint) {
        let mut slots = Vec::new();
        memory::reserve(&mut slots, size);
        slots.resize(size, K::default());
        let more_bytes = (size - self.slots.len()) * size_of::<K>();
        footprint.0.fetch_add(more_bytes, Relaxed);
        let old = std::mem::replace(self, Self { slots, len: 0 });
        for held in old.slots.into_iter().filter(|&held| held != K::default()) {
            self.insert(held);
        }
    }
}

pub struct KeySet<K> {
    tables: [HashTable<K>; TABLES_IN_SECTION],
    footprint: Footprint,
}

impl<K: Key> KeySet<K> {
    fn new(footprint: &Footprint) -> Self {
        Self {
            tables: Default::default(),
            footprint: footprint.clone(),
        }
    }

    fn table_of(key: K) -> usize {
        key.bits() as usize / SECTIONS % TABLES_IN_SECTION
    }

    fn reserve(&mut self, keys: u64) {
        let even_size = slots_for(keys) as usize / TABLES_IN_SECTION;
        for (index, table) in self.tables.iter_mut().enumerate() {
            // From an eighth less to a tenth more, for the same reason as in `grown`.
            let size = even_size * (28 + index) / 32;
            if table.slots.len() < size {
                table.grow(size, &self.footprint);
            }
        }
    }

    /// Whether the key has come before. If it has not, it is added only where `remembers`.
    pub fn meet(&mut self, key: K, remembers: bool) -> bool {
        let index = Self::table_of(key);
        let (table, key) = (&mut self.tables[index], key.stored());
        if !remembers {
            return table.find(key).is_some_and(|it| table.slots[it] == key);
        }
        if table.len * 5 >= table.slots.len() * 4 {
            table.grow(grown(table.slots.len(), index), &self.footprint);
        }
        !table.insert(key)
    }

    /// As `meet` for each in turn, but far faster. `found` is told the index of each that has come.
    pub fn meet_all(&mut self, keys: &[K], remembers: bool, mut found: impl FnMut(usize)) {
        let fetch = |set: &Self, key: K| {
            let table = &set.tables[Self::table_of(key)];
            prefetch(table.slots.as_ptr().wrapping_add(table.home(key)));
        };
        let mut ahead = keys.iter();
        for &key in ahead.by_ref().take(FETCHED_AHEAD) {
            fetch(self, key);
        }
        for (index, &key) in keys.iter().enumerate() {
            if let Some(&coming) = ahead.next() {
                fetch(self, coming);
            }
            if self.meet(key, remembers) {
                found(index);
            }
        }
    }
}

/// The keys of both kinds that one thread at a time may use. Sections share no cache line.
#[repr(align(64))]
pub struct Section {
    pub hashes: KeySet<u128>,
    pub bands: KeySet<u64>,
}

impl Section {
    pub fn new(footprint: &Footprint) -> Self {
        Self {
            hashes: KeySet::new(footprint),
            bands: KeySet::new(footprint),
        }
    }

    /// Makes room for so many documents in all, with so many bands each.
    pub fn reserve(&mut self, documents: u64, bands: usize) {
        self.hashes.reserve(documents);
        self.bands.reserve(documents * bands as u64);
    }
}

pub struct Seen(Vec<Mutex<Section>>);

impl Seen {
    pub fn new(footprint: &Footprint) -> Self {
        let section = |_| Mutex::new(Section::new(footprint));
        Self((0..SECTIONS).map(section).collect())
    }

    pub fn section(&self, index: usize) -> MutexGuard<'_, Section> {
        lock(&self.0[index])
    }

    /// As `KeySet::meet`, for the keys of one document.
    pub fn meet(
        &self,
        hash: u128,
        bands: impl Iterator<Item = (u8, u64)>,
        remembers: bool,
    ) -> Repeat {
        let mut repeat = Repeat {
            is_copy: self.section(hash.section()).hashes.meet(hash, remembers),
            band: None,
        };
        for (band, key) in bands {
            if self.section(key.section()).bands.meet(key, remembers) {
                repeat.note_band(band);
            }
        }
        repeat
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn holds_what_it_has_met_in_under_165_bytes_for_a_hash_and_12_bands() {
        let mut random = fastrand::Rng::with_seed(4);
        let hashes: Vec<u128> = (0..200_000).map(|_| random.u128(..)).chain([0]).collect();
        let bands_of = |hash: u128| {
            let mut random = fastrand::Rng::with_seed(hash as u64);
            (0..12).map(move |band| (band, random.u64(..) | 1))
        };
        let footprint = Footprint::default();
        let seen = Seen::new(&footprint);
        for (count, &hash) in hashes.iter().enumerate() {
            assert_eq!(seen.meet(hash, bands_of(hash), false), Repeat::default());
            assert_eq!(seen.meet(hash, bands_of(hash), true), Repeat::default());
            assert!(count < 50_000 || footprint.bytes() < 165 * count as u64);
        }
        let bytes_in = |index| -> usize {
            let Section { hashes, bands } = &*seen.section(index);
            let hashes = hashes.tables.iter().map(|it| 16 * it.slots.capacity());
            let bands = bands.tables.iter().map(|it| 8 * it.slots.capacity());
            hashes.chain(bands).sum()
        };
        let bytes: usize = (0..SECTIONS).map(bytes_in).sum();
        assert_eq!(footprint.bytes(), bytes as u64);
        for (&hash, remembers) in hashes.iter().zip([true, false].into_iter().cycle()) {
            let repeat = seen.meet(hash, bands_of(hash).skip(3), remembers);
            assert_eq!((repeat.is_copy, repeat.band), (true, Some(3)));
        }
    }
}
