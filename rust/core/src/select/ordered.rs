//! The one step that sees every document in order: dedup, dealing and limits.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::seen::Seen;
use super::{Reason, Selection, Sieve, TRAIN, Verdict};
use crate::store::{self, Run};
use crate::{Error, Result};

/// All that the ordered step knows of a document.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    pub hash: u128,
    pub tokens: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Decision {
    pub verdict: Verdict,
    /// This document closed the last open split of its sources, so reading them stops here.
    pub is_last: bool,
}

/// `holdout` names the sources that a document comes from; None stands for the main ones.
pub trait Judge: Send {
    fn decide(&mut self, holdout: Option<usize>, candidate: Candidate) -> Result<Decision>;

    fn is_closed(&self, _holdout: Option<usize>) -> bool {
        false
    }

    /// Keeps a whole block at once, if `decide` would change nothing in it. It has a run for each
    /// split, up to the last that gets a document.
    fn keeps_all(&mut self, _holdout: Option<usize>, _runs: &[Run]) -> bool {
        false
    }

    /// Leaves it to the caller to drop the repeats of the main sources, before it offers the rest.
    fn take_sieve(&mut self) -> Option<Sieve> {
        None
    }
}

/// What the finished parts of an earlier run add up to.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Progress {
    /// One for each split.
    kept: Vec<Kept>,
    seen: Vec<SeenFile>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Kept {
    documents: u64,
    tokens: u64,
}

/// A file of remembered hashes, which the caller has checked against its receipt.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SeenFile {
    holdout: Option<usize>,
    name: String,
}

/// The sources of one holdout, or the main ones.
#[derive(Default)]
struct Group {
    splits: Vec<u16>,
    /// Without dedup a holdout may repeat itself, so it tells its own hashes from the others'.
    own: Seen,
    /// How many records have been dealt, and the hash of the last document.
    dealt: u64,
    last_hash: Option<u128>,
}

impl Group {
    /// The split whose turn it is. The documents of one conversation stay together: their hashes
    /// differ only in the low half.
    fn deal(&mut self, hash: u128) -> u16 {
        let is_same_record = |last: u128| last != hash && last >> 64 == hash >> 64;
        if !self.last_hash.replace(hash).is_some_and(is_same_record) {
            self.dealt += 1;
        }
        self.splits[((self.dealt - 1) % self.splits.len() as u64) as usize]
    }
}

pub struct Selector {
    selection: Selection,
    kept: Vec<Kept>,
    /// In reading order: the holdouts, then the main sources.
    groups: Vec<Group>,
    seen: Arc<Seen>,
    /// Whether `decide` is still to look for repeats in the main sources.
    sifts: bool,
}

impl Selector {
    pub fn new(selection: Selection, folder: &Path, progress: Progress) -> Result<Self> {
        let mut groups = Vec::new();
        groups.resize_with(selection.settings.holdout.len() + 1, Group::default);
        let mut kept = progress.kept;
        kept.resize(selection.splits.len(), Kept::default());
        let mut selector = Self {
            sifts: selection.settings.dedup || groups.len() > 1,
            selection,
            kept,
            groups,
            seen: Arc::default(),
        };
        for index in 0..selector.selection.splits.len() {
            let group = selector.group(selector.selection.splits[index].holdout);
            selector.groups[group].splits.push(index as u16);
        }
        selector.recall(folder, &progress.seen)?;
        Ok(selector)
    }

    fn recall(&mut self, folder: &Path, files: &[SeenFile]) -> Result<()> {
        let size_of = |file: &SeenFile| {
            let path = folder.join(&file.name);
            Ok(path.metadata().map_err(Error::io(&path))?.len())
        };
        let sizes: Vec<u64> = files.iter().map(size_of).collect::<Result<_>>()?;
        self.seen.reserve(sizes.iter().sum::<u64>() as usize / 16);
        for (SeenFile { holdout, name }, size) in files.iter().zip(sizes) {
            let file = store::map(&folder.join(name), size)?;
            let hashes = file.as_chunks().0;
            // The main sources have such files only under dedup.
            let Some(group) = *holdout else {
                self.seen.extend(hashes);
                continue;
            };
            for &hash in hashes {
                let hash = u128::from_le_bytes(hash);
                self.is_repeat(*holdout, hash);
                self.groups[group].deal(hash);
            }
        }
        Ok(())
    }

    fn group(&self, holdout: Option<usize>) -> usize {
        holdout.unwrap_or(self.groups.len() - 1)
    }

    /// Also remembers the hash, if later documents are to be compared with it.
    fn is_repeat(&self, holdout: Option<usize>, hash: u128) -> bool {
        match holdout {
            None if !self.sifts => false,
            _ if self.selection.settings.dedup => !self.seen.insert(hash),
            None => self.seen.contains(hash),
            Some(group) => {
                let own = &self.groups[group].own;
                if self.seen.insert(hash) {
                    own.insert(hash);
                }
                !own.contains(hash)
            }
        }
    }

    fn is_full(&self, index: u16) -> bool {
        let split = &self.selection.splits[usize::from(index)];
        if split.hash_below.is_some() && !split.has_limit() {
            return self.is_full(TRAIN);
        }
        let Kept { documents, tokens } = self.kept[usize::from(index)];
        split.is_filled_by(documents, tokens)
    }

    fn verdict(&mut self, holdout: Option<usize>, hash: u128) -> Verdict {
        if self.is_repeat(holdout, hash) {
            return Verdict::Drop(Reason::for_repeats(self.selection.settings.dedup));
        }
        let split = match holdout {
            Some(group) => self.groups[group].deal(hash),
            None => self.selection.split_of(hash),
        };
        if self.is_full(split) {
            Verdict::Drop(Reason::Limit)
        } else {
            Verdict::Keep(split)
        }
    }
}

impl Judge for Selector {
    fn decide(&mut self, holdout: Option<usize>, candidate: Candidate) -> Result<Decision> {
        let verdict = self.verdict(holdout, candidate.hash);
        if let Verdict::Keep(split) = verdict {
            let kept = &mut self.kept[usize::from(split)];
            kept.documents += 1;
            kept.tokens += candidate.tokens;
        }
        Ok(Decision {
            verdict,
            is_last: self.is_closed(holdout),
        })
    }

    fn is_closed(&self, holdout: Option<usize>) -> bool {
        self.groups[self.group(holdout)]
            .splits
            .iter()
            .all(|&split| self.is_full(split))
    }

    fn keeps_all(&mut self, holdout: Option<usize>, runs: &[Run]) -> bool {
        let stays_open = |(index, run): (usize, &Run)| {
            let Kept { documents, tokens } = self.kept[index];
            let split = &self.selection.splits[index];
            !self.is_full(index as u16)
                && !split.is_filled_by(documents + run.documents, tokens + run.tokens)
        };
        let mut growing = runs.iter().enumerate().filter(|(_, run)| run.documents > 0);
        if holdout.is_some() || self.sifts || !growing.all(stays_open) {
            return false;
        }
        for (kept, run) in self.kept.iter_mut().zip(runs) {
            kept.documents += run.documents;
            kept.tokens += run.tokens;
        }
        true
    }

    fn take_sieve(&mut self) -> Option<Sieve> {
        let is_dedup = self.selection.settings.dedup;
        std::mem::take(&mut self.sifts).then(|| Sieve::new(self.seen.clone(), is_dedup))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::settings::PackSettings;
    use crate::read::Reading;

    const TEST: u16 = 1;
    const HELD: [u16; 2] = [2, 3];

    /// Splits: train, a quarter by hash, and two that one holdout deals to.
    fn selection(random: &mut fastrand::Rng) -> Selection {
        let mut limits = |most: u64| {
            let mut limits = std::collections::BTreeMap::new();
            for name in ["train", "test", "a", "b"] {
                if random.u8(..3) == 0 {
                    limits.insert(name.into(), random.u64(1..most));
                }
            }
            limits
        };
        let settings = PackSettings {
            split: [("test".into(), 0.25)].into(),
            holdout: vec![vec!["a".into(), "b".into()]],
            max_docs: limits(20),
            max_tokens: limits(100),
            dedup: random.bool(),
            ..PackSettings::default()
        };
        Selection::new(settings.clone(), &mut Reading::new(&settings).unwrap()).unwrap()
    }

    type Offer = (Option<usize>, Candidate);

    /// Each verdict by the manual's rules, from all the verdicts before it.
    fn naive(selection: &Selection, offer: Offer, earlier: &[(Offer, Verdict)]) -> Verdict {
        let (holdout, candidate) = offer;
        let counted = || {
            let is_repeat =
                |verdict| matches!(verdict, Verdict::Drop(Reason::Duplicate | Reason::Holdout));
            earlier
                .iter()
                .filter(move |(_, verdict)| !is_repeat(*verdict))
        };
        let mut equals = counted().filter(|((_, other), _)| other.hash == candidate.hash);
        if selection.settings.dedup && equals.next().is_some() {
            return Verdict::Drop(Reason::Duplicate);
        }
        if holdout.is_none() && equals.any(|((from, _), _)| from.is_some()) {
            return Verdict::Drop(Reason::Holdout);
        }
        let split = match holdout {
            Some(_) => HELD[counted().count() % 2],
            None if candidate.hash < u128::MAX / 4 => TEST,
            None => TRAIN,
        };
        let follows_train = split == TEST && !selection.splits[1].has_limit();
        let limited = if follows_train { TRAIN } else { split };
        let kept = earlier
            .iter()
            .filter(|(_, verdict)| *verdict == Verdict::Keep(limited));
        let tokens: u64 = kept.clone().map(|((_, kept), _)| kept.tokens).sum();
        let limits = &selection.splits[usize::from(limited)];
        if kept.count() as u64 >= limits.max_docs.unwrap_or(u64::MAX)
            || tokens >= limits.max_tokens.unwrap_or(u64::MAX)
        {
            return Verdict::Drop(Reason::Limit);
        }
        Verdict::Keep(split)
    }

    /// What the receipts of these verdicts would add up to.
    fn progress(selection: &Selection, earlier: &[(Offer, Verdict)], folder: &Path) -> Progress {
        let (mut kept, mut hashes) = (vec![Kept::default(); 4], [Vec::new(), Vec::new()]);
        for &((holdout, candidate), verdict) in earlier {
            if let Verdict::Keep(split) = verdict {
                kept[usize::from(split)].documents += 1;
                kept[usize::from(split)].tokens += candidate.tokens;
            }
            if selection.remembers(holdout, verdict) {
                hashes[holdout.unwrap_or(1)].extend(candidate.hash.to_le_bytes());
            }
        }
        let mut seen = Vec::new();
        for (holdout, hashes) in [Some(0), None].into_iter().zip(hashes) {
            let name = format!("{holdout:?}");
            std::fs::write(folder.join(&name), hashes).unwrap();
            seen.push(SeenFile { holdout, name });
        }
        Progress { kept, seen }
    }

    #[test]
    fn decides_as_the_naive_rules_do_also_across_a_resume() {
        let (mut random, folder) = (fastrand::Rng::with_seed(14), tempfile::tempdir().unwrap());
        let mut verdicts_seen = Vec::new();
        for _ in 0..300 {
            let selection = selection(&mut random);
            let hashes: Vec<u128> = (0..50).map(|_| random.u128(..)).collect();
            let start = |progress| Selector::new(selection.clone(), folder.path(), progress);
            let (mut selector, resume_at) =
                (start(Progress::default()).unwrap(), random.usize(..90));
            let mut earlier = Vec::new();
            for number in 0..90 {
                if number == resume_at {
                    selector = start(progress(&selection, &earlier, folder.path())).unwrap();
                }
                let holdout = (number < 30).then_some(0);
                let candidate = Candidate {
                    hash: hashes[random.usize(..hashes.len())],
                    tokens: random.u64(1..10),
                };
                let was_closed = selector.is_closed(holdout);
                let verdict = selector.decide(holdout, candidate).unwrap().verdict;
                assert_eq!(verdict, naive(&selection, (holdout, candidate), &earlier));
                assert!(!was_closed || matches!(verdict, Verdict::Drop(_)));
                earlier.push(((holdout, candidate), verdict));
                if !verdicts_seen.contains(&verdict) {
                    verdicts_seen.push(verdict);
                }
            }
        }
        // Four splits and three reasons.
        assert_eq!(verdicts_seen.len(), 7);
    }
}
