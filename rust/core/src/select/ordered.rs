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
pub struct Progress {
    /// Documents and tokens in each split.
    pub kept: Vec<(u64, u64)>,
    /// The names of the files of remembered hashes, each with the holdout it came from.
    pub seen: Vec<(Option<usize>, String)>,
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
    kept: Vec<(u64, u64)>,
    /// In reading order: the holdouts, then the main sources.
    groups: Vec<Group>,
}

impl Selector {
    pub fn new(selection: Selection, folder: &Path, progress: Progress) -> Result<Self> {
        let holdouts = selection
            .splits
            .iter()
            .filter_map(|split| split.holdout)
            .max();
        let mut groups = Vec::new();
        groups.resize_with(holdouts.map_or(1, |last| last + 2), Group::default);
        let mut kept = progress.kept;
        kept.resize(selection.splits.len(), (0, 0));
        let mut selector = Self {
            selection,
            kept,
            groups,
        };
        for index in 0..selector.selection.splits.len() {
            let group = selector.group(selector.selection.splits[index].holdout);
            selector.groups[group].splits.push(index as u16);
        }
        for (holdout, name) in progress.seen {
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
        let (documents, tokens) = self.kept[usize::from(index)];
        split.max_docs.is_some_and(|most| documents >= most)
            || split.max_tokens.is_some_and(|most| tokens >= most)
    }

    fn verdict(&self, holdout: Option<usize>, hash: u128) -> Verdict {
        let (own, dedup) = (self.group(holdout), self.selection.dedup);
        let compared = &self.groups[..own + usize::from(dedup)];
        if compared.iter().any(|group| group.seen.contains(hash)) {
            return Verdict::Drop(if dedup {
                Reason::Duplicate
            } else {
                Reason::Holdout
            });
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
            *kept = (kept.0 + 1, kept.1 + candidate.tokens);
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
