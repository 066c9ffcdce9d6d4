//! The pairs in the order in which they are due to be merged.
//!
//! Most are too rare ever to be merged. So they wait unsorted, in bands by count, and only the
//! highest band is a heap.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::tokens::SymbolPair;
use crate::base::memory;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct QueuedPair {
    /// The pair's count may have fallen since. It is not zero.
    pub count: u64,
    pub ids: Reverse<(u32, u32)>,
    pub pair: SymbolPair,
}

pub struct PairQueue {
    /// Band `n` has the counts from 2^n to below 2^(n + 1).
    bands: Vec<Vec<QueuedPair>>,
    /// All whose count is above the last band.
    heap: BinaryHeap<QueuedPair>,
}

impl Default for PairQueue {
    fn default() -> Self {
        Self {
            bands: vec![Vec::new(); u64::BITS as usize],
            heap: BinaryHeap::new(),
        }
    }
}

impl PairQueue {
    pub fn push(&mut self, pair: QueuedPair) {
        if let Some(band) = self.bands.get_mut(pair.count.ilog2() as usize) {
            memory::reserve(band, 1);
            band.push(pair);
        } else {
            memory::or_run_out(self.heap.try_reserve(1));
            self.heap.push(pair);
        }
    }

    pub fn pop(&mut self) -> Option<QueuedPair> {
        while self.heap.is_empty() {
            self.heap = self.bands.pop()?.into();
        }
        self.heap.pop()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_pops_like_one_heap() {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut queue, mut heap) = (PairQueue::default(), BinaryHeap::new());
        for step in 0..20_000 {
            if step < 2000 || random.u8(..3) == 0 {
                let count = (random.u64(..) >> random.u32(..64)).max(1);
                let (ids, pair) = (Reverse((random.u32(..9), step)), (0, 0));
                queue.push(QueuedPair { count, ids, pair });
                heap.push(QueuedPair { count, ids, pair });
            } else {
                assert_eq!(queue.pop(), heap.pop());
            }
        }
    }
}
