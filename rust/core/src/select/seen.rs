//! Sets of keys in about 1.4 times their size, also while they grow. A standard hash set takes
//! up to 2.4 times, and half as much again while it doubles.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use super::Repeat;
use super::key_table::{Key, KeyTable, SECTIONS};
use crate::base::locking::lock;

/// Many small tables, so that growing one holds little twice.
const TABLES_IN_SECTION: usize = 8;
/// How many keys ahead their slots are fetched.
const FETCHED_AHEAD: usize = 12;

/// With this much room, a table is seldom built twice on the way to so many keys.
fn room_for(keys: u64) -> u64 {
    keys + keys / 5
}

pub fn memory_for<K: Key>(keys: u64) -> u64 {
    KeyTable::<K>::bytes_for(room_for(keys) as usize) as u64
}

/// The bytes that some tables take together.
#[derive(Clone, Default)]
pub struct Footprint(Arc<AtomicUsize>);

impl Footprint {
    pub fn bytes(&self) -> u64 {
        self.0.load(Relaxed) as u64
    }
}

/// The next room of a table, a quarter more.
/// Tables fill at the same pace, so each starts at a size of its own: they then
/// grow in turn, and each can take the memory that another has left.
fn grown(room: usize, table: usize) -> usize {
    match room {
        0 => table + 1,
        _ => room + room / 4 + TABLES_IN_SECTION,
    }
}

pub struct KeySet<K> {
    tables: [KeyTable<K>; TABLES_IN_SECTION],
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

    fn grow(&mut self, index: usize, room: usize) {
        let table = &mut self.tables[index];
        let more_bytes = KeyTable::<K>::bytes_for(room) - KeyTable::<K>::bytes_for(table.room());
        self.footprint.0.fetch_add(more_bytes, Relaxed);
        table.grow(room);
    }

    fn reserve(&mut self, keys: u64) {
        let even_room = room_for(keys) as usize / TABLES_IN_SECTION;
        for index in 0..TABLES_IN_SECTION {
            // From an eighth less to a tenth more, for the same reason as in `grown`.
            let room = even_room * (28 + index) / 32;
            if self.tables[index].room() < room {
                self.grow(index, room);
            }
        }
    }

    /// Whether the key has come before. If it has not, it is added only where `remembers`.
    #[inline(always)]
    pub fn meet(&mut self, key: K, remembers: bool) -> bool {
        let index = Self::table_of(key);
        if remembers && self.tables[index].is_full() {
            self.grow(index, grown(self.tables[index].room(), index));
        }
        self.tables[index].meet(key, remembers)
    }

    /// As `meet` for each in turn, but far faster. `found` is told the index of each that has come.
    pub fn meet_all(&mut self, keys: &[K], remembers: bool, mut found: impl FnMut(usize)) {
        let fetch = |set: &Self, key: K| set.tables[Self::table_of(key)].fetch(key);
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
        for (&hash, remembers) in hashes.iter().zip([true, false].into_iter().cycle()) {
            let repeat = seen.meet(hash, bands_of(hash).skip(3), remembers);
            assert_eq!((repeat.is_copy, repeat.band), (true, Some(3)));
        }
    }
}
