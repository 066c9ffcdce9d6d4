//! The way of a batch of words through the two tables. Each step is taken for all the words before
//! the next, so that their waits for memory overlap, and the model gets its words together.

use std::ops::Range;
use std::sync::Arc;

use tk_encode::pipeline::Span;

use super::key::{CHUNK, hash_of_word};
use super::recent::{BATCH, Gap, Hits, RecentWords};
use super::shared::{LONGEST_WORD, SharedWords, Sharer, WordSlot};
use crate::Result;
use crate::base::buffer::Buffer;
use crate::base::token::Dtype;
use crate::encode::Unencodable;

/// The ids of a word beyond this length go straight to the output, for they may be very many.
const GIANT_WORD: usize = 4096;
/// Most runs of ids take no more than one copy of this size.
const COPIED: usize = 2 * CHUNK;
const SIGHTINGS: usize = 256;

/// Appends the ids of each of the words.
type WordModel<'m> = dyn FnMut(&[Span], &mut WordIds) -> Result<(), Unencodable> + 'm;

/// Where a model puts the ids of its words.
pub struct WordIds<'a> {
    pub dtype: Dtype,
    pub bytes: &'a mut Buffer,
    /// Where in `bytes` each word's ids end.
    pub ends: &'a mut Vec<usize>,
}

impl WordIds<'_> {
    #[inline]
    pub fn store(&mut self, ids: &[u32]) {
        self.dtype.store(ids, self.bytes);
    }

    #[inline]
    pub fn end_word(&mut self) {
        self.ends.push(self.bytes.len);
    }
}

/// A word that is not among the recent ones.
#[derive(Clone)]
struct Miss {
    word: Span,
    hash: u64,
    slot: WordSlot,
    /// Where its ids are in `found`.
    ids: Range<usize>,
}

/// The words of a batch that neither table has.
struct Unknown {
    /// Each distinct word, once.
    words: Vec<Span>,
    hashes: Vec<u64>,
    /// For some bits of a hash, the index in `words` of the last that had them.
    sightings: [u16; SIGHTINGS],
    /// The index of a miss, and of its word in `words`.
    wanted: Vec<(usize, usize)>,
    bounds: Vec<usize>,
}

impl Unknown {
    fn add(&mut self, text: &[u8], index: usize, miss: &Miss) {
        let sighting = &mut self.sightings[miss.hash as usize % SIGHTINGS];
        let is_repeat = self.hashes.get(usize::from(*sighting)) == Some(&miss.hash)
            && text[self.words[usize::from(*sighting)].range()] == text[miss.word.range()];
        if !is_repeat {
            *sighting = self.words.len() as u16;
            self.words.push(miss.word);
            self.hashes.push(miss.hash);
        }
        self.wanted.push((index, usize::from(*sighting)));
    }
}

pub struct WordCache {
    dtype: Dtype,
    recent: RecentWords,
    shared: Sharer,
    hits: Box<Hits>,
    misses: Vec<Miss>,
    unknown: Unknown,
    /// The ids of the misses.
    found: Buffer,
}

impl WordCache {
    pub fn new(shared: Arc<SharedWords>, dtype: Dtype) -> Result<Self> {
        Ok(Self {
            dtype,
            recent: RecentWords::new(shared.recent_entries)?,
            shared: Sharer::new(shared),
            hits: Box::new(Hits {
                ids: [0; _],
                gaps: [Gap::default(); _],
            }),
            misses: Vec::new(),
            unknown: Unknown {
                words: Vec::new(),
                hashes: Vec::new(),
                sightings: [0; _],
                wanted: Vec::new(),
                bounds: Vec::new(),
            },
            found: Buffer::default(),
        })
    }

    /// Appends the ids of the words of `text`, and asks `model` for those that are not yet known.
    /// No word may be empty.
    pub fn encode(
        &mut self,
        text: &[u8],
        words: &[Span],
        out: &mut Buffer,
        model: &mut WordModel,
    ) -> Result<(), Unencodable> {
        for words in words.chunks(BATCH) {
            let (hit_bytes, gaps) = self.recent.look_up(text, words, &mut self.hits);
            let has_giant = self.look_further(text, words, gaps);
            self.ask(text, model)?;
            let (mut done, mut from) = (0, 0);
            for giant in (0..gaps).filter(|_| has_giant) {
                let word = self.misses[giant].word;
                if word.range().len() > GIANT_WORD {
                    let to = self.hits.gaps[giant].at.into();
                    self.splice(from..to, done..giant, out);
                    (done, from) = (giant + 1, to);
                    let mut ids = WordIds {
                        dtype: self.dtype,
                        bytes: out,
                        ends: &mut self.unknown.bounds,
                    };
                    model(&[word], &mut ids)?;
                }
            }
            self.splice(from..hit_bytes, done..gaps, out);
        }
        Ok(())
    }

    /// Looks for the gaps' words in the shared table, and tells whether any is a giant.
    #[inline(never)]
    fn look_further(&mut self, text: &[u8], words: &[Span], gaps: usize) -> bool {
        let Self {
            misses,
            unknown,
            found,
            ..
        } = self;
        let shared = self.shared.visit();
        misses.clear();
        misses.extend(self.hits.gaps[..gaps].iter().map(|gap| {
            let word = words[usize::from(gap.word)];
            let may_be_shared = word.range().len() <= LONGEST_WORD;
            let hash = if may_be_shared {
                hash_of_word(text, word)
            } else {
                0
            };
            shared.announce(hash);
            Miss {
                word,
                hash,
                slot: WordSlot::default(),
                ids: 0..0,
            }
        }));
        for miss in misses
            .iter_mut()
            .filter(|miss| miss.word.range().len() <= LONGEST_WORD)
        {
            miss.slot = shared.find(miss.word, miss.hash);
        }
        found.clear();
        unknown.words.clear();
        unknown.hashes.clear();
        unknown.wanted.clear();
        let mut has_giant = false;
        for (index, miss) in misses.iter_mut().enumerate() {
            let start = found.len;
            match shared.read(miss.slot, text, miss.word, found) {
                Some(first_ids) => {
                    miss.ids = start..found.len;
                    self.recent
                        .offer(text, miss.word, first_ids, miss.ids.len());
                }
                None if miss.word.range().len() > GIANT_WORD => has_giant = true,
                None => unknown.add(text, index, miss),
            }
        }
        has_giant
    }

    /// Gets the ids of the unknown words, and shares them. Many never come again, so they become
    /// recent words only when they do.
    #[inline(never)]
    fn ask(&mut self, text: &[u8], model: &mut WordModel) -> Result<(), Unencodable> {
        let Unknown {
            words,
            hashes,
            wanted,
            bounds,
            ..
        } = &mut self.unknown;
        bounds.clear();
        if words.is_empty() {
            return Ok(());
        }
        bounds.push(self.found.len);
        let mut ids = WordIds {
            dtype: self.dtype,
            bytes: &mut self.found,
            ends: bounds,
        };
        model(words, &mut ids)?;
        let ids_of = |word: usize| bounds[word]..bounds[word + 1];
        for &(miss, word) in wanted.iter() {
            self.misses[miss].ids = ids_of(word);
        }
        let found = self.found.filled();
        let kept = (0..words.len()).filter(|&word| words[word].range().len() <= LONGEST_WORD);
        let kept = kept.map(|word| (words[word], hashes[word], &found[ids_of(word)]));
        self.shared.insert(text, kept);
        Ok(())
    }

    /// Appends these bytes of the hits' ids, with those of these misses in their gaps.
    #[inline(never)]
    fn splice(&mut self, hits: Range<usize>, misses: Range<usize>, out: &mut Buffer) {
        let gaps = &self.hits.gaps[misses.clone()];
        let misses = &self.misses[misses];
        let missed: usize = misses.iter().map(|miss| miss.ids.len()).sum();
        let found = self.found.with_spare(COPIED);
        let room = out.spare(hits.len() + missed + COPIED);
        let (mut from, mut written) = (hits.start, 0);
        for (gap, miss) in gaps.iter().zip(misses) {
            written += copy(&self.hits.ids, from..gap.at.into(), room, written);
            written += copy(found, miss.ids.clone(), room, written);
            from = gap.at.into();
        }
        written += copy(&self.hits.ids, from..hits.end, room, written);
        out.len += written;
    }
}

/// Copies whole chunks, so both sides need room after the part. Returns its length.
#[inline(always)]
fn copy(source: &[u8], part: Range<usize>, target: &mut [u8], at: usize) -> usize {
    let (length, mut done) = (part.end - part.start, 0);
    loop {
        let (from, to) = (part.start + done, at + done);
        target[to..to + COPIED].copy_from_slice(&source[from..from + COPIED]);
        done += COPIED;
        if done >= length {
            return length;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encode::CacheSize;

    /// As many ids as the word has bytes, up to three times as many, or none.
    fn ids_of(word: &[u8]) -> Vec<u32> {
        let ids = word.iter().map(|&byte| u32::from(byte) + word.len() as u32);
        Vec::from_iter(ids).repeat(usize::from(word[0]))
    }

    /// Returns how many words the model was asked for.
    fn check_batch(cache: &mut WordCache, words: &[&[u8]]) -> usize {
        let (text, mut spans, mut start) = (words.concat(), Vec::new(), 0);
        let (mut expected, mut found, mut asked) = (Buffer::default(), Buffer::default(), 0);
        for word in words {
            let end = start + word.len() as u32;
            spans.push(Span { start, end });
            start = end;
            cache.dtype.store(&ids_of(word), &mut expected);
        }
        let mut model = |words: &[Span], out: &mut WordIds| {
            asked += words.len();
            for word in words {
                out.store(&ids_of(&text[word.range()]));
                out.end_word();
            }
            Ok(())
        };
        cache.encode(&text, &spans, &mut found, &mut model).unwrap();
        assert!(found.filled() == expected.filled());
        asked
    }

    /// Zeros among their bytes make them look like the filling of others.
    fn random_words(random: &mut fastrand::Rng, count: usize, lengths: &[usize]) -> Vec<Vec<u8>> {
        let mut word = |_| {
            let longest = *random.choice(lengths).unwrap();
            Vec::from_iter((0..random.usize(1..=longest)).map(|_| random.u8(..4)))
        };
        (0..count).map(&mut word).collect()
    }

    #[test]
    fn threads_get_the_right_ids_while_the_table_fills_and_forgets() {
        let lengths = [3, 3, 3, 8, 8, 17, 17, 40, 300, 5000];
        let known = &random_words(&mut fastrand::Rng::with_seed(1), 2000, &lengths);
        for dtype in [Dtype::Uint16, Dtype::Uint32] {
            let size = CacheSize {
                buckets: 1024,
                recent_entries: 1024,
            };
            let shared = Arc::new(SharedWords::new(size).unwrap());
            std::thread::scope(|scope| {
                for seed in 0..8 {
                    let mut cache = WordCache::new(Arc::clone(&shared), dtype).unwrap();
                    let mut random = fastrand::Rng::with_seed(seed);
                    scope.spawn(move || {
                        for most in [5, 50, 3000].repeat(20) {
                            let count = random.usize(..most);
                            let words = (0..count).map(|_| &random.choice(known).unwrap()[..]);
                            check_batch(&mut cache, &Vec::from_iter(words));
                        }
                    });
                }
            });
        }
    }

    #[test]
    fn what_one_thread_has_learnt_the_others_know() {
        let words = random_words(&mut fastrand::Rng::with_seed(2), 3000, &[10, 80]);
        let words = Vec::from_iter(words.iter().map(Vec::as_slice));
        let shared = Arc::new(SharedWords::new(CacheSize::SMALL).unwrap());
        let new = || WordCache::new(Arc::clone(&shared), Dtype::Uint32).unwrap();
        assert!(check_batch(&mut new(), &words) > 2000);
        // One of these words is lost to a full bucket. The hash has no seed, so that never varies.
        assert_eq!(check_batch(&mut new(), &words), 1);
    }
}
