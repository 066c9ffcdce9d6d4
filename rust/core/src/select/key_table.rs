//! One table of keys. It holds nothing else, and is at most five sixths full.

use crate::base::cpu::prefetch;
use crate::base::memory;

/// So many threads can use a set of tables at once.
pub const SECTIONS: usize = 32;
const SLOTS: usize = 8;

/// A text's hash, or a band's key. The default is no key's stored form, and marks an empty slot.
pub trait Key: Copy + Default + PartialEq {
    /// Its low bits choose a section and a table, and its high bits a bucket.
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

/// The keys of bands are all odd, so another bit stands in for the lowest.
impl Key for u64 {
    fn bits(self) -> u64 {
        self ^ (self >> 16 & 1)
    }

    fn stored(self) -> Self {
        self
    }
}

/// It fills from its start. All its slots are compared at once, because guessing where a search
/// ends costs the processor more. A key whose bucket is full goes to the next one.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Bucket<K>([K; SLOTS]);

impl<K: Key> Bucket<K> {
    #[inline(always)]
    fn count(&self, key: K) -> usize {
        self.0.iter().map(|&held| usize::from(held == key)).sum()
    }

    #[inline(always)]
    fn filled(&self) -> usize {
        SLOTS - self.count(K::default())
    }
}

#[derive(Default)]
pub struct KeyTable<K> {
    buckets: Vec<Bucket<K>>,
    len: usize,
    room: usize,
}

fn buckets_for(room: usize) -> usize {
    (room * 6).div_ceil(5 * SLOTS)
}

impl<K: Key> KeyTable<K> {
    pub fn bytes_for(room: usize) -> usize {
        buckets_for(room) * size_of::<Bucket<K>>()
    }

    /// How many keys it can take in all.
    pub fn room(&self) -> usize {
        self.room
    }

    pub fn is_full(&self) -> bool {
        self.len == self.room
    }

    #[inline(always)]
    fn home(&self, key: K) -> usize {
        ((u128::from(key.bits()) * self.buckets.len() as u128) >> 64) as usize
    }

    #[inline(always)]
    fn after(&self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets.len() {
            0
        } else {
            bucket + 1
        }
    }

    /// Starts loading what `meet` is likely to read.
    #[inline(always)]
    pub fn fetch(&self, key: K) {
        let home = self.buckets.as_ptr().wrapping_add(self.home(key));
        prefetch(home);
        prefetch(home.wrapping_byte_add(64));
    }

    /// Whether it holds the key. If not, that is added where `remembers`, for which it needs room.
    #[inline(always)]
    pub fn meet(&mut self, key: K, remembers: bool) -> bool {
        let key = key.stored();
        let mut index = self.home(key);
        while let Some(bucket) = self.buckets.get_mut(index) {
            if bucket.count(key) > 0 {
                return true;
            }
            let filled = bucket.filled();
            if let Some(empty) = bucket.0.get_mut(filled) {
                if remembers {
                    *empty = key;
                    self.len += 1;
                }
                break;
            }
            index = self.after(index);
        }
        false
    }

    #[cold]
    pub fn grow(&mut self, room: usize) {
        let mut buckets = Vec::new();
        memory::reserve(&mut buckets, buckets_for(room));
        buckets.resize(buckets_for(room), Bucket::default());
        let old = std::mem::replace(&mut self.buckets, buckets);
        self.room = room;
        // The keys are known to differ, so these counts spare a look at any slot.
        let mut filled = vec![0_u8; self.buckets.len()];
        for bucket in old {
            for &key in &bucket.0[..bucket.filled()] {
                let mut index = self.home(key);
                while usize::from(filled[index]) == SLOTS {
                    index = self.after(index);
                }
                self.buckets[index].0[usize::from(filled[index])] = key;
                filled[index] += 1;
            }
        }
    }
}
