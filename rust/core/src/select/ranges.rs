//! Finds repeats among more keys than one process can hold.
//!
//! A document repeats a key unless it is the first to have it, which concerns no other key. So the
//! keys are *scattered* into ranges, each range is *joined* by itself in the documents' order, and
//! the answers of all ranges together are a survey's *repeats*. The caller moves the bytes between.

use std::path::Path;

use bytemuck::{Pod, Zeroable};
use serde::Deserialize;

use super::key_table::Key;
use super::seen::{Footprint, KeySet, Section};
use super::{KeyLayout, Repeat};
use crate::base::control::Control;
use crate::base::memory;
use crate::{Error, Result};

/// Some neighbouring records of a file of keys.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyRun {
    pub name: String,
    pub start: u64,
    pub end: u64,
    /// The number of the survey that the file is of. Without one, its documents are decided.
    pub survey: Option<u32>,
}

/// Who wants to know whether a key has come before: a survey, its record, and which of that one's
/// keys. They rise in the order read.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
struct Asker(u64);

const KEY_BITS: u32 = 4;
const RECORD_BITS: u32 = 34;
/// In place of a band's number.
const HASH_KEY: u8 = (1 << KEY_BITS) - 1;

impl Asker {
    const NOBODY: Self = Self(u64::MAX);

    fn new(survey: Option<u32>, record: u64, key: u8) -> Self {
        survey.map_or(Self::NOBODY, |survey| {
            Self((u64::from(survey) << RECORD_BITS | record) << KEY_BITS | u64::from(key))
        })
    }

    fn survey(self) -> u32 {
        (self.0 >> (RECORD_BITS + KEY_BITS)) as u32
    }

    fn record(self) -> usize {
        ((self.0 >> KEY_BITS) % (1 << RECORD_BITS)) as usize
    }

    fn key(self) -> u8 {
        (self.0 % (1 << KEY_BITS)) as u8
    }
}

/// Keys of one kind in the order read, each with its asker.
#[derive(Default)]
struct Questions<K> {
    keys: Vec<K>,
    askers: Vec<Asker>,
}

impl<K: Key + Pod> Questions<K> {
    const BYTES_EACH: usize = size_of::<K>() + size_of::<Asker>();

    /// With room for what chance adds to so many.
    fn expecting(count: u64) -> Self {
        let (mut questions, room) = (Self::default(), (count + 4 * count.isqrt()) as usize);
        memory::reserve(&mut questions.keys, room);
        memory::reserve(&mut questions.askers, room);
        questions
    }

    fn push(&mut self, key: K, asker: Asker) {
        self.keys.push(key);
        self.askers.push(asker);
    }

    /// Their count, the keys, and the askers.
    fn write(&self, out: &mut Vec<u8>) {
        out.extend((self.keys.len() as u64).to_le_bytes());
        out.extend(bytemuck::cast_slice(&self.keys));
        out.extend(bytemuck::cast_slice(&self.askers));
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let count = u64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?) as usize;
        Some(Self {
            keys: bytemuck::pod_collect_to_vec(bytes.split_off(..count * size_of::<K>())?),
            askers: bytemuck::pod_collect_to_vec(bytes.split_off(..count * size_of::<Asker>())?),
        })
    }

    /// Adds those whose keys `set` has met before to `repeating`.
    fn answer(&self, set: &mut KeySet<K>, remembers_all: bool, repeating: &mut Vec<Asker>) {
        // The decided documents all come first.
        let decided = self.askers.partition_point(|&it| it == Asker::NOBODY);
        set.meet_all(&self.keys[..decided], true, |_| {});
        set.meet_all(&self.keys[decided..], remembers_all, |index| {
            repeating.push(self.askers[decided + index]);
        });
    }
}

/// A table goes by a key's lowest and highest bits, so a range must not: it would crowd a few slots.
fn range_of(key: impl Key, ranges: usize) -> usize {
    let mixed = key.bits().wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((u128::from(mixed) * ranges as u128) >> 64) as usize
}

impl KeyLayout {
    /// What `scatter` holds and writes for each document.
    pub fn scattered_bytes(self) -> u64 {
        (Questions::<u128>::BYTES_EACH + self.bands() * Questions::<u64>::BYTES_EACH) as u64
    }
}

/// The questions of `runs` for each of so many ranges, as `RangeJoin` takes them.
pub fn scatter(
    layout: KeyLayout,
    folder: &Path,
    runs: &[KeyRun],
    ranges: usize,
    control: &Control,
) -> Result<Vec<Vec<u8>>> {
    let in_each_range = runs.iter().map(|run| run.end - run.start).sum::<u64>() / ranges as u64;
    let (mut hashes, mut bands) = (Vec::new(), Vec::new());
    hashes.resize_with(ranges, || Questions::expecting(in_each_range));
    bands.resize_with(ranges, || {
        Questions::expecting(in_each_range * layout.bands() as u64)
    });
    for run in runs {
        let mut record = run.start;
        layout.read(
            &folder.join(&run.name),
            run.start..run.end,
            control,
            |all_keys, _| {
                for keys in all_keys {
                    let asker = |key| Asker::new(run.survey, record, key);
                    hashes[range_of(keys.hash, ranges)].push(keys.hash, asker(HASH_KEY));
                    for (band, key) in keys.each_band() {
                        bands[range_of(key, ranges)].push(key, asker(band));
                    }
                    record += 1;
                }
            },
        )?;
    }
    let written = |(hashes, bands): (Questions<u128>, Questions<u64>)| {
        let mut out = Vec::new();
        hashes.write(&mut out);
        bands.write(&mut out);
        out.shrink_to_fit();
        out
    };
    Ok(hashes.into_iter().zip(bands).map(written).collect())
}

/// The keys of one range.
pub struct RangeJoin {
    seen: Box<Section>,
    /// Without dedup, documents are compared only with the decided ones.
    is_dedup: bool,
}

impl RangeJoin {
    /// With room for this range's share of the keys, which is as much as so many documents have.
    pub fn new(layout: KeyLayout, is_dedup: bool, documents: u64) -> Self {
        let mut seen = Box::new(Section::new(&Footprint::default()));
        seen.reserve(documents, layout.bands());
        Self { seen, is_dedup }
    }

    /// Takes the next questions in the order read. Gives the answers for each survey that has any.
    pub fn take(&mut self, mut questions: &[u8]) -> Result<Vec<(u32, Vec<u8>)>> {
        let cut_short = || Error::internal("the keys of a range are cut short");
        let hashes = Questions::read(&mut questions).ok_or_else(cut_short)?;
        let bands = Questions::read(&mut questions).ok_or_else(cut_short)?;
        let mut repeating = Vec::new();
        hashes.answer(&mut self.seen.hashes, self.is_dedup, &mut repeating);
        bands.answer(&mut self.seen.bands, self.is_dedup, &mut repeating);
        repeating.sort_by_key(|asker| asker.survey());
        let by_survey = repeating.chunk_by(|one, next| one.survey() == next.survey());
        let answers = |askers: &[Asker]| (askers[0].survey(), bytemuck::cast_slice(askers).into());
        Ok(by_survey.map(answers).collect())
    }
}

/// What each record of one survey repeats, up to the last that repeats anything.
#[derive(Default)]
pub struct Repeats(Vec<Repeat>);

impl Repeats {
    /// Takes some answers for this survey, in any order.
    pub fn take(&mut self, answers: &[u8]) {
        for &asker in answers.as_chunks().0 {
            let asker = Asker(u64::from_le_bytes(asker));
            if self.0.len() <= asker.record() {
                self.0.resize(asker.record() + 1, Repeat::default());
            }
            let repeat = &mut self.0[asker.record()];
            match asker.key() {
                HASH_KEY => repeat.is_copy = true,
                band => repeat.note_band(band),
            }
        }
    }

    /// It never ends.
    pub fn in_order(&self) -> impl Iterator<Item = Repeat> {
        let rest = std::iter::repeat(Repeat::default());
        self.0.iter().copied().chain(rest)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::likeness::Bands;
    use crate::select::Keys;
    use crate::store::Origin;

    #[test]
    fn any_ranges_and_batches_find_the_repeats_of_one_pass() {
        let (mut random, folder) = (fastrand::Rng::with_seed(7), tempfile::tempdir().unwrap());
        let (layout, control) = (KeyLayout { has_bands: true }, Control::default());
        let pool: Vec<u128> = (0..20_000).map(|_| random.u128(..)).collect();
        for round in 0..20 {
            let is_dedup = round % 4 > 0;
            let (mut hashes_met, mut bands_met) = (HashSet::new(), HashSet::new());
            let (mut runs, mut expected) = (Vec::new(), Vec::new());
            for (number, survey) in [None, None, Some(0), Some(1), Some(2)].iter().enumerate() {
                let (mut file, mut repeats) = (Vec::new(), Vec::new());
                for line in 0..300 {
                    let hash = pool[random.usize(..2000)];
                    let bands: Bands = [(); _].map(|()| pool[random.usize(..20_000)] as u64 | 1);
                    let bands = Some(&bands).filter(|_| random.bool());
                    let keys = Keys { hash, bands };
                    layout.push(keys, Origin { source: 0, line }, &mut file);
                    let mut repeat = Repeat {
                        is_copy: hashes_met.contains(&hash),
                        band: None,
                    };
                    let remembers = is_dedup || survey.is_none();
                    hashes_met.extend(remembers.then_some(hash));
                    for (band, key) in keys.each_band() {
                        repeat.band = repeat.band.or(bands_met.contains(&key).then_some(band));
                        bands_met.extend(remembers.then_some(key));
                    }
                    repeats.push(repeat);
                }
                std::fs::write(folder.path().join(number.to_string()), file).unwrap();
                let middle = random.u64(..300);
                runs.extend([(0, middle), (middle, 300)].map(|(start, end)| KeyRun {
                    name: number.to_string(),
                    start,
                    end,
                    survey: *survey,
                }));
                expected.extend(survey.map(|_| repeats));
            }

            let ranges = random.usize(1..9);
            let batches: Vec<_> = (runs.chunks(random.usize(1..6)))
                .map(|runs| scatter(layout, folder.path(), runs, ranges, &control).unwrap())
                .collect();
            let mut found = [(); 3].map(|()| Repeats::default());
            for range in 0..ranges {
                let mut join = RangeJoin::new(layout, is_dedup, random.u64(..500));
                for batch in &batches {
                    for (survey, answers) in join.take(&batch[range]).unwrap() {
                        found[survey as usize].take(&answers);
                    }
                }
            }
            for (found, expected) in found.iter().zip(expected) {
                assert!(expected.iter().any(|it| it.is_copy && it.band > Some(0)));
                assert_eq!(Vec::from_iter(found.in_order().take(300)), expected);
            }
        }
    }
}
