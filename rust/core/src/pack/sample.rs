//! Gathers kept train documents as text: what a tokenizer is trained on.

use std::collections::BinaryHeap;
use std::sync::Mutex;

use super::prepared::Prepared;
use super::sink::{Sink, UnitSink};
use super::tally::Tally;
use super::worker::run_units;
use super::{Pipeline, Unit};
use crate::Result;
use crate::base::locking::{into_inner, lock};
use crate::base::memory;
use crate::select::{Progress, Recall, TRAIN, Verdict};

#[derive(Eq, Ord, PartialEq, PartialOrd)]
struct SampledText {
    hash: u64,
    /// Its unit, and its number there.
    position: (u64, u64),
    text: String,
}

/// The texts with the lowest hashes, as many as fit. That is an even sample of the whole corpus,
/// and the same one in whatever order the threads bring the texts.
#[derive(Default)]
struct Sample {
    texts: BinaryHeap<SampledText>,
    room: usize,
    bytes: usize,
    /// The lowest hash that had to go; all from it upwards are out.
    ceiling: Option<u64>,
}

impl Sample {
    fn offer(&mut self, hash: u64, position: (u64, u64), text: &[u8]) {
        if self.ceiling.is_some_and(|ceiling| hash >= ceiling) {
            return;
        }
        let text = String::from_utf8_lossy(text);
        let text = &text[..text.floor_char_boundary(self.room)];
        memory::require_for(text, 1);
        let text = text.to_owned();
        self.bytes += text.len();
        self.texts.push(SampledText {
            hash,
            position,
            text,
        });
        while let Some(highest) = self.texts.peek().map(|text| text.hash)
            && (self.bytes > self.room || Some(highest) == self.ceiling)
        {
            self.ceiling = Some(highest);
            self.bytes -= self.texts.pop().map_or(0, |gone| gone.text.len());
        }
    }
}

impl Pipeline<'_> {
    /// The kept train texts in order, or as even a sample of them as fits in `room` bytes.
    /// The encoding is to be `Verbatim`.
    pub fn sample(self, room: usize) -> Result<Vec<String>> {
        let sample = Mutex::new(Sample {
            room,
            ..Sample::default()
        });
        let judge = self.judge(Progress::default(), &Recall::default())?;
        run_units(self, judge, &sample)?;
        let mut texts = into_inner(sample).texts.into_vec();
        texts.sort_unstable_by_key(|text| text.position);
        Ok(texts.into_iter().map(|text| text.text).collect())
    }
}

struct UnitSample<'a> {
    sample: &'a Mutex<Sample>,
    tally: Tally<'a>,
    position: (u64, u64),
}

impl Sink for Mutex<Sample> {
    fn open<'s>(&'s self, unit: &'s Unit) -> Result<Box<dyn UnitSink + 's>> {
        Ok(Box::new(UnitSample {
            sample: self,
            tally: Tally::new(unit),
            position: (unit.index, 0),
        }))
    }
}

impl UnitSink for UnitSample<'_> {
    fn write(&mut self, block: &Prepared) -> Result<()> {
        self.tally.enter(block)?;
        let mut sample = lock(self.sample);
        for document in block
            .documents
            .iter()
            .filter(|document| document.verdict == Verdict::Keep(TRAIN))
        {
            self.position.1 += 1;
            // Splits use the high half of the hash.
            let text = &block.data.filled()[document.data.clone()];
            sample.offer(document.text_hash as u64, self.position, text);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_lowest_hashes_that_fit_in_any_order() {
        let mut random = fastrand::Rng::with_seed(11);
        let mut offers: Vec<(u64, usize)> = (0..300)
            .map(|_| (random.u64(..100), random.usize(1..20)))
            .collect();
        let bytes_to = |last: u64| {
            offers
                .iter()
                .filter(|offer| offer.0 <= last)
                .map(|offer| offer.1)
                .sum::<usize>()
        };
        let expected = (0..100)
            .map(bytes_to)
            .filter(|&bytes| bytes <= 1000)
            .max()
            .unwrap();
        for _ in 0..20 {
            random.shuffle(&mut offers);
            let mut sample = Sample {
                room: 1000,
                ..Sample::default()
            };
            offers
                .iter()
                .for_each(|&(hash, size)| sample.offer(hash, (0, 0), &vec![b'x'; size]));
            assert_eq!(
                sample
                    .texts
                    .iter()
                    .map(|text| text.text.len())
                    .sum::<usize>(),
                expected
            );
        }
    }
}
