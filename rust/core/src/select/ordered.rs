//! The one step that sees every document in order: dedup, dealing and limits.

use serde::{Deserialize, Serialize};

use super::known_keys::KnownKeys;
use super::{Keys, Reason, Recall, Repeat, Selection, Sieve, TRAIN, Verdict};
use crate::Result;
use crate::base::control::Control;
use crate::base::hex_number;
use crate::store::Run;

/// What dealing and limits know of a document that repeats no other.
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

/// Takes the ordered step. `Selector` is the real one, and the schedule's tests have their own.
///
/// `holdout` names the sources that a document comes from; None stands for the main ones.
pub trait Judge: Send {
    /// What a document repeats, unless it is the caller's to find that out.
    fn look_up(&mut self, _holdout: Option<usize>, _keys: Keys) -> Option<Repeat> {
        None
    }

    fn decide(&mut self, holdout: Option<usize>, candidate: Candidate) -> Decision;

    fn is_closed(&self, _holdout: Option<usize>) -> bool {
        false
    }

    fn dealing(&self, _holdout: usize) -> Dealing {
        Dealing::default()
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

    /// Fails with `OverBudget` once the keys take more than they may.
    fn check_memory(&self) -> Result<()> {
        Ok(())
    }
}

/// What the finished parts add up to.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Progress {
    /// One for each split.
    kept: Vec<KeptCounts>,
    /// One for each holdout.
    dealing: Vec<Dealing>,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct KeptCounts {
    pub documents: u64,
    pub tokens: u64,
}

/// How far a holdout has come.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Dealing {
    records: u64,
    #[serde(with = "hex_number")]
    last_hash: u128,
}

impl Dealing {
    /// The number of this document's record. The documents of one conversation stay together:
    /// their hashes differ only in the low half.
    fn deal(&mut self, hash: u128) -> u64 {
        let last = std::mem::replace(&mut self.last_hash, hash);
        let is_same_record = self.records > 0 && last != hash && last >> 64 == hash >> 64;
        if !is_same_record {
            self.records += 1;
        }
        self.records - 1
    }
}

pub struct Selector {
    selection: Selection,
    progress: Progress,
    /// The splits of each holdout, and then those of the main sources.
    groups: Vec<Vec<u16>>,
    known: Option<KnownKeys>,
    /// Whether `look_up` is still to answer for the main sources.
    sifts: bool,
}

impl Selector {
    /// It holds no keys, so its caller must find the repeats, unless `with_keys` follows.
    pub fn new(selection: Selection, mut progress: Progress) -> Self {
        let holdouts = selection.settings.holdout.len();
        let mut groups = vec![Vec::new(); holdouts + 1];
        for (index, split) in (0..).zip(&selection.splits) {
            groups[split.holdout.unwrap_or(holdouts)].push(index);
        }
        (progress.kept).resize(selection.splits.len(), KeptCounts::default());
        progress.dealing.resize(holdouts, Dealing::default());
        Self {
            selection,
            progress,
            groups,
            known: None,
            sifts: false,
        }
    }

    pub fn with_keys(mut self, recall: &Recall, control: &Control) -> Result<Self> {
        if self.selection.has_keys() {
            self.known = Some(KnownKeys::new(&self.selection, recall, control)?);
            self.sifts = true;
        }
        Ok(self)
    }

    pub fn is_full(&self, index: u16) -> bool {
        let split = &self.selection.splits[usize::from(index)];
        if split.hash_below.is_some() && !split.has_limit() {
            return self.is_full(TRAIN);
        }
        let KeptCounts { documents, tokens } = self.progress.kept[usize::from(index)];
        split.is_filled_by(documents, tokens)
    }

    fn split_of(&mut self, holdout: Option<usize>, hash: u128) -> u16 {
        let Some(holdout) = holdout else {
            return self.selection.split_of(hash);
        };
        let (splits, record) = (
            &self.groups[holdout],
            self.progress.dealing[holdout].deal(hash),
        );
        splits[(record % splits.len() as u64) as usize]
    }
}

impl Judge for Selector {
    fn look_up(&mut self, holdout: Option<usize>, keys: Keys) -> Option<Repeat> {
        let known = self.known.as_ref()?;
        (holdout.is_some() || self.sifts).then(|| known.look_up(holdout, keys))
    }

    fn decide(&mut self, holdout: Option<usize>, candidate: Candidate) -> Decision {
        let split = self.split_of(holdout, candidate.hash);
        let verdict = if self.is_full(split) {
            Verdict::Drop(Reason::Limit)
        } else {
            let kept = &mut self.progress.kept[usize::from(split)];
            kept.documents += 1;
            kept.tokens += candidate.tokens;
            Verdict::Keep(split)
        };
        Decision {
            verdict,
            is_last: self.is_closed(holdout),
        }
    }

    fn is_closed(&self, holdout: Option<usize>) -> bool {
        let splits = &self.groups[holdout.unwrap_or(self.groups.len() - 1)];
        splits.iter().all(|&split| self.is_full(split))
    }

    fn dealing(&self, holdout: usize) -> Dealing {
        self.progress.dealing[holdout]
    }

    fn keeps_all(&mut self, holdout: Option<usize>, runs: &[Run]) -> bool {
        let stays_open = |(index, run): (usize, &Run)| {
            let KeptCounts { documents, tokens } = self.progress.kept[index];
            let split = &self.selection.splits[index];
            !self.is_full(index as u16)
                && !split.is_filled_by(documents + run.documents, tokens + run.tokens)
        };
        let mut growing = runs.iter().enumerate().filter(|(_, run)| run.documents > 0);
        if holdout.is_some() || self.sifts || !growing.all(stays_open) {
            return false;
        }
        for (kept, run) in self.progress.kept.iter_mut().zip(runs) {
            kept.documents += run.documents;
            kept.tokens += run.tokens;
        }
        true
    }

    fn take_sieve(&mut self) -> Option<Sieve> {
        self.sifts = false;
        self.known.as_ref().map(KnownKeys::sieve)
    }

    fn check_memory(&self) -> Result<()> {
        self.known.as_ref().map_or(Ok(()), KnownKeys::check_memory)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::base::settings::PackSettings;
    use crate::read::Reading;
    use crate::select::KeyFile;
    use crate::store::Origin;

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

    /// The files of keys that these verdicts would leave.
    fn recall(selection: &Selection, earlier: &[(Offer, Verdict)], folder: &Path) -> Recall {
        let mut contents = [Vec::new(), Vec::new()];
        for &((holdout, Candidate { hash, .. }), verdict) in earlier {
            if selection.remembers(holdout, verdict) {
                let (keys, origin) = (Keys { hash, bands: None }, Origin { source: 0, line: 1 });
                (selection.key_layout()).push(keys, origin, &mut contents[holdout.unwrap_or(1)]);
            }
        }
        let mut recall = Recall {
            folder: folder.into(),
            ..Recall::default()
        };
        for (holdout, content) in [Some(0), None].into_iter().zip(contents) {
            let name = format!("{holdout:?}");
            std::fs::write(folder.join(&name), content).unwrap();
            recall.files.push(KeyFile { holdout, name });
        }
        recall
    }

    fn verdict_on((holdout, candidate): Offer, selector: &mut Selector) -> Verdict {
        let (hash, bands) = (candidate.hash, None);
        let repeat = selector.look_up(holdout, Keys { hash, bands }).unwrap();
        match repeat.reason(selector.selection.settings.dedup) {
            Some(reason) => Verdict::Drop(reason),
            None => selector.decide(holdout, candidate).verdict,
        }
    }

    #[test]
    fn decides_as_the_naive_rules_do_also_across_a_resume() {
        let (mut random, folder) = (fastrand::Rng::with_seed(14), tempfile::tempdir().unwrap());
        let mut verdicts_seen = Vec::new();
        for _ in 0..300 {
            let selection = selection(&mut random);
            let hashes: Vec<u128> = (0..50).map(|_| random.u128(..)).collect();
            let start = |progress, earlier: &[_]| {
                let recall = recall(&selection, earlier, folder.path());
                let selector = Selector::new(selection.clone(), progress);
                selector.with_keys(&recall, &Control::default()).unwrap()
            };
            let (mut selector, resume_at) = (start(Progress::default(), &[]), random.usize(..90));
            let mut earlier = Vec::new();
            for number in 0..90 {
                if number == resume_at {
                    selector = start(selector.progress, &earlier);
                }
                let holdout = (number < 30).then_some(0);
                let candidate = Candidate {
                    hash: hashes[random.usize(..hashes.len())],
                    tokens: random.u64(1..10),
                };
                let was_closed = selector.is_closed(holdout);
                let verdict = verdict_on((holdout, candidate), &mut selector);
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
