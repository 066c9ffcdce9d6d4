//! The one step that sees every document in order: dedup, dealing and limits.

use std::path::Path;

use serde::Deserialize;

use super::seen::Seen;
use super::{Reason, Selection, TRAIN, Verdict};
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

    /// A hint that a document with this hash is coming.
    fn expect(&self, _holdout: Option<usize>, _hash: u128) {}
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
    seen: Seen,
    remembered: u64,
}

pub struct Selector {
    selection: Selection,
    kept: Vec<Kept>,
    /// In reading order: the holdouts, then the main sources.
    groups: Vec<Group>,
}

impl Selector {
    pub fn new(selection: Selection, folder: &Path, progress: Progress) -> Result<Self> {
        let mut groups = Vec::new();
        groups.resize_with(selection.settings.holdout.len() + 1, Group::default);
        let mut kept = progress.kept;
        kept.resize(selection.splits.len(), Kept::default());
        let mut selector = Self {
            selection,
            kept,
            groups,
        };
        for index in 0..selector.selection.splits.len() {
            let group = selector.group(selector.selection.splits[index].holdout);
            selector.groups[group].splits.push(index as u16);
        }
        for SeenFile { holdout, name } in progress.seen {
            let path = folder.join(name);
            let hashes = std::fs::read(&path).map_err(Error::io(&path))?;
            for hash in hashes.as_chunks().0 {
                selector.remember(holdout, u128::from_le_bytes(*hash));
            }
        }
        Ok(selector)
    }

    fn group(&self, holdout: Option<usize>) -> usize {
        holdout.unwrap_or(self.groups.len() - 1)
    }

    fn remember(&mut self, holdout: Option<usize>, hash: u128) {
        let group = self.group(holdout);
        self.groups[group].seen.insert(hash);
        self.groups[group].remembered += 1;
    }

    fn is_full(&self, index: u16) -> bool {
        let split = &self.selection.splits[usize::from(index)];
        if split.hash_below.is_some() && !split.has_limit() {
            return self.is_full(TRAIN);
        }
        let Kept { documents, tokens } = self.kept[usize::from(index)];
        split.max_docs.is_some_and(|most| documents >= most)
            || split.max_tokens.is_some_and(|most| tokens >= most)
    }

    fn verdict(&self, holdout: Option<usize>, hash: u128) -> Verdict {
        let own = self.group(holdout);
        let (compared, reason) = if self.selection.settings.dedup {
            (&self.groups[..=own], Reason::Duplicate)
        } else {
            (&self.groups[..own], Reason::Holdout)
        };
        if compared.iter().any(|group| group.seen.contains(hash)) {
            return Verdict::Drop(reason);
        }
        let Group {
            splits, remembered, ..
        } = &self.groups[own];
        let split = match holdout {
            Some(_) => splits[(remembered % splits.len() as u64) as usize],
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
        if self.selection.remembers(holdout, verdict) {
            self.remember(holdout, candidate.hash);
        }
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

    fn expect(&self, holdout: Option<usize>, hash: u128) {
        self.groups[self.group(holdout)].seen.prefetch(hash);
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
