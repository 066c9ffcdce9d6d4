//! The ordered step across machines. Each unit is first surveyed into a file of small records;
//! one process decides on them in order; then each unit is packed with those verdicts.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use bytemuck::{Pod, Zeroable};

use super::prepared::Prepared;
use super::sink::{Sink, UnitSink};
use super::worker::run_units;
use super::{Pipeline, Unit};
use crate::base::locking::lock;
use crate::select::{Candidate, Decision, Judge, Verdict};
use crate::store::{Durability, sealed};
use crate::{Error, Result};

/// A `Candidate` as it lies in a survey.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct StoredCandidate {
    hash: [u8; 16],
    tokens: u64,
}

impl From<Candidate> for StoredCandidate {
    fn from(Candidate { hash, tokens }: Candidate) -> Self {
        let hash = hash.to_le_bytes();
        Self { hash, tokens }
    }
}

impl From<StoredCandidate> for Candidate {
    fn from(StoredCandidate { hash, tokens }: StoredCandidate) -> Self {
        let hash = u128::from_le_bytes(hash);
        Self { hash, tokens }
    }
}

/// A `Decision` as it lies in a file of verdicts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct StoredDecision {
    is_kept: u8,
    is_last: u8,
    split_or_reason: u16,
}

impl From<Decision> for StoredDecision {
    fn from(decision: Decision) -> Self {
        let (is_kept, split_or_reason) = match decision.verdict {
            Verdict::Keep(split) => (true, split),
            Verdict::Drop(reason) => (false, reason as u16),
        };
        Self {
            is_kept: is_kept.into(),
            is_last: decision.is_last.into(),
            split_or_reason,
        }
    }
}

impl StoredDecision {
    /// None if it names no known reason.
    fn decision(self) -> Option<Decision> {
        let verdict = if self.is_kept == 1 {
            Verdict::Keep(self.split_or_reason)
        } else {
            Verdict::Drop(bytemuck::checked::try_cast(self.split_or_reason).ok()?)
        };
        Some(Decision {
            verdict,
            is_last: self.is_last == 1,
        })
    }
}

fn verdicts_path(survey: &Path) -> PathBuf {
    survey.with_extension("verdicts")
}

fn lost(path: &Path) -> Error {
    let cause = "it is missing or damaged. Run the same pack again";
    Error::io(path)(std::io::Error::other(cause))
}

/// These files are synced because another machine reads them next.
fn write_records<T: Pod>(path: &Path, records: &[T]) -> Result<()> {
    sealed::write(path, bytemuck::cast_slice(records), Durability::Synced)
}

fn read_records<T: Pod>(path: &Path) -> Result<Vec<T>> {
    let bytes = sealed::read(path)?.ok_or_else(|| lost(path))?;
    Ok(bytemuck::pod_collect_to_vec(&bytes))
}

#[derive(Default)]
struct Survey(Mutex<Vec<StoredCandidate>>);

impl Sink for Survey {
    fn open<'s>(&'s self, _: &'s Unit) -> Result<Box<dyn UnitSink + 's>> {
        Ok(Box::new(self))
    }
}

impl UnitSink for &Survey {
    /// A bad record just ends the survey. Packing meets it again, unless a limit comes first.
    fn write(&mut self, block: &Prepared) -> Result<()> {
        let mut candidates = lock(&self.0);
        candidates.extend(block.candidates().map(StoredCandidate::from));
        Ok(())
    }
}

impl Pipeline<'_> {
    /// Writes what the ordered step must know of one unit's documents.
    pub fn survey(self, path: &Path) -> Result<()> {
        let survey = Survey::default();
        run_units(self, None, &survey)?;
        let candidates = lock(&survey.0);
        write_records(path, &candidates)
    }

    /// Like `pack` for one unit, with the verdicts that `decide_surveyed` left for it.
    pub fn pack_decided(self, folder: &Path, survey: &Path) -> Result<()> {
        self.write_parts(folder, Some(Box::new(Decided::load(survey)?)))
    }
}

/// Takes the ordered step for one surveyed unit, and leaves the verdicts beside its survey.
pub fn decide_surveyed(judge: &mut dyn Judge, holdout: Option<usize>, survey: &Path) -> Result<()> {
    let mut decisions = Vec::new();
    for candidate in read_records::<StoredCandidate>(survey)? {
        let decision = judge.decide(holdout, candidate.into())?;
        decisions.push(StoredDecision::from(decision));
        if decision.is_last {
            break;
        }
    }
    write_records(&verdicts_path(survey), &decisions)
}

/// Gives out the verdicts of one unit, to the very documents that were surveyed.
struct Decided(std::vec::IntoIter<(Candidate, Decision)>);

impl Decided {
    fn load(survey: &Path) -> Result<Self> {
        let path = verdicts_path(survey);
        let candidates = read_records::<StoredCandidate>(survey)?;
        let mut decided = Vec::new();
        for (candidate, stored) in candidates.into_iter().zip(read_records(&path)?) {
            let decision = StoredDecision::decision(stored).ok_or_else(|| lost(&path))?;
            decided.push((candidate.into(), decision));
        }
        Ok(Self(decided.into_iter()))
    }
}

impl Judge for Decided {
    fn decide(&mut self, _: Option<usize>, candidate: Candidate) -> Result<Decision> {
        match self.0.next() {
            Some((surveyed, decision)) if surveyed == candidate => Ok(decision),
            _ => Err(Error::Source(
                "a source, or what `transform` makes of it, changed between two readings".into(),
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::select::Reason;

    /// Gives the same decisions whatever it is asked.
    struct Scripted(std::vec::IntoIter<Decision>);

    impl Judge for Scripted {
        fn decide(&mut self, _: Option<usize>, _: Candidate) -> Result<Decision> {
            Ok(self.0.next().unwrap())
        }
    }

    fn candidate(number: usize) -> Candidate {
        Candidate {
            hash: u128::MAX / (number as u128 + 2),
            tokens: number as u64,
        }
    }

    /// A survey of 50 candidates and its verdicts, of which the last closes the splits.
    fn decided(folder: &Path, verdicts: &[Verdict]) -> PathBuf {
        let survey = folder.join("0.survey");
        let stored: Vec<StoredCandidate> = (0..50).map(|number| candidate(number).into()).collect();
        write_records(&survey, &stored).unwrap();
        let decisions = (1..).zip(verdicts).map(|(count, &verdict)| Decision {
            verdict,
            is_last: count == verdicts.len(),
        });
        let mut judge = Scripted(Vec::from_iter(decisions).into_iter());
        decide_surveyed(&mut judge, None, &survey).unwrap();
        survey
    }

    #[test]
    fn every_verdict_comes_back_as_it_was_given() {
        let reasons = (0..100_u16).flat_map(bytemuck::checked::try_cast::<_, Reason>);
        let mut verdicts: Vec<_> = reasons.map(Verdict::Drop).collect();
        assert!(verdicts.contains(&Verdict::Drop(Reason::Blank)));
        verdicts.extend([0, 1, 8, 99, u16::MAX].map(Verdict::Keep));
        let folder = tempfile::tempdir().unwrap();
        let mut judge = Decided::load(&decided(folder.path(), &verdicts)).unwrap();
        for (number, &verdict) in verdicts.iter().enumerate() {
            let decision = judge.decide(None, candidate(number)).unwrap();
            assert_eq!(decision.verdict, verdict);
            assert_eq!(decision.is_last, number + 1 == verdicts.len());
        }
        assert!(judge.decide(None, candidate(verdicts.len())).is_err());
    }

    #[test]
    fn a_document_that_was_not_surveyed_gets_no_verdict() {
        let folder = tempfile::tempdir().unwrap();
        let survey = decided(folder.path(), &[Verdict::Keep(0); 3]);
        let failure = Decided::load(&survey).unwrap().decide(None, candidate(1));
        assert!(failure.unwrap_err().to_string().contains("changed"));
    }

    #[test]
    fn a_damaged_file_or_an_unknown_reason_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let survey = decided(folder.path(), &[Verdict::Keep(0); 3]);
        for path in [survey.clone(), verdicts_path(&survey)] {
            let sound = std::fs::read(&path).unwrap();
            let mut flipped = sound.clone();
            flipped[sound.len() - 2] ^= 1;
            std::fs::write(&path, flipped).unwrap();
            assert!(Decided::load(&survey).is_err());
            std::fs::write(&path, sound).unwrap();
            assert!(Decided::load(&survey).is_ok());
        }
        let unknown = StoredDecision {
            split_or_reason: 999,
            ..Zeroable::zeroed()
        };
        write_records(&verdicts_path(&survey), &[unknown]).unwrap();
        assert!(Decided::load(&survey).is_err());
    }
}
