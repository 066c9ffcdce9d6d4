//! The ordered step across machines. Each unit is first surveyed into a file of small records;
//! one process decides on them in order; then each unit is packed with those verdicts.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::prepare::Prepared;
use super::worker::run_units;
use super::{Run, Sink, Unit, UnitSink};
use crate::select::{Candidate, Decision, Judge, Reason, Selector, Verdict};
use crate::store::Staged;
use crate::{Error, Result};

/// The two halves of the hash, and the token count.
type Entry = [u64; 3];

const ORDERED_REASONS: [Reason; 3] = [Reason::Duplicate, Reason::Holdout, Reason::Limit];
const IS_LAST: u16 = 1 << 15;

fn candidates(survey: &Path) -> Result<impl Iterator<Item = Candidate> + use<>> {
    let bytes = std::fs::read(survey).map_err(Error::io(survey))?;
    let entries = bytemuck::pod_collect_to_vec::<u8, Entry>(&bytes).into_iter();
    Ok(entries.map(|[high, low, tokens]| Candidate {
        hash: u128::from(high) << 64 | u128::from(low),
        tokens,
    }))
}

fn verdicts_path(survey: &Path) -> PathBuf {
    survey.with_extension("verdicts")
}

fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut file = Staged::beside(path)?;
    file.write(bytes)?;
    file.commit(path).map(drop)
}

struct Survey<'a>(Run<'a>, Mutex<Vec<Entry>>);

impl Sink for Survey<'_> {
    fn open<'s>(&'s self, _: &'s Unit) -> Result<Box<dyn UnitSink + 's>> {
        Ok(Box::new(self))
    }
}

impl UnitSink for &Survey<'_> {
    /// A bad record just ends the survey. Packing meets it again, unless a limit comes first.
    fn write(&mut self, block: &Prepared) -> Result<()> {
        let entry = |Candidate { hash, tokens }| [(hash >> 64) as u64, hash as u64, tokens];
        let mut entries = self.1.lock().unwrap_or_else(PoisonError::into_inner);
        entries.extend(block.candidates(self.0.job.dtype.bytes()).map(entry));
        Ok(())
    }
}

pub fn write_survey(run: Run, path: &Path) -> Result<()> {
    let survey = Survey(run, Default::default());
    run_units(run, None, &survey)?;
    let entries = survey
        .1
        .into_inner()
        .unwrap_or_else(PoisonError::into_inner);
    replace(path, bytemuck::cast_slice(&entries))
}

/// Takes the ordered step for one surveyed unit, and leaves the verdicts beside its survey.
pub fn decide_surveyed(
    selector: &mut Selector,
    holdout: Option<usize>,
    survey: &Path,
) -> Result<()> {
    let mut codes: Vec<u16> = Vec::new();
    for candidate in candidates(survey)? {
        let decision = selector.decide(holdout, candidate)?;
        let code = match decision.verdict {
            Verdict::Keep(split) => split + ORDERED_REASONS.len() as u16,
            Verdict::Drop(reason) => ORDERED_REASONS
                .iter()
                .take_while(|&&other| other != reason)
                .count() as u16,
        };
        codes.push(if decision.is_last {
            code | IS_LAST
        } else {
            code
        });
        if decision.is_last {
            break;
        }
    }
    replace(&verdicts_path(survey), bytemuck::cast_slice(&codes))
}

/// Gives out the verdicts of one unit, to the very documents that were surveyed.
pub struct Decided(std::vec::IntoIter<(Candidate, u16)>);

impl Decided {
    pub fn load(survey: &Path) -> Result<Self> {
        let path = verdicts_path(survey);
        let codes = std::fs::read(&path).map_err(Error::io(&path))?;
        let codes = codes
            .as_chunks()
            .0
            .iter()
            .map(|&code| u16::from_le_bytes(code));
        Ok(Self(
            candidates(survey)?
                .zip(codes)
                .collect::<Vec<_>>()
                .into_iter(),
        ))
    }
}

impl Judge for Decided {
    fn decide(&mut self, _: Option<usize>, candidate: Candidate) -> Result<Decision> {
        let (_, code) = self
            .0
            .next()
            .filter(|(surveyed, _)| *surveyed == candidate)
            .ok_or_else(|| {
                Error::Source(
                    "a source, or what `transform` makes of it, changed between two readings"
                        .into(),
                )
            })?;
        let verdict = match ORDERED_REASONS.get(usize::from(code & !IS_LAST)) {
            Some(&reason) => Verdict::Drop(reason),
            None => Verdict::Keep((code & !IS_LAST) - ORDERED_REASONS.len() as u16),
        };
        Ok(Decision {
            verdict,
            is_last: code & IS_LAST != 0,
        })
    }
}
