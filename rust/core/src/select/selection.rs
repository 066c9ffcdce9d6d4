//! The rules of one pack's selection, and those tests that need no other document.

use super::condition::Condition;
use super::{KeyLayout, Reason, Verdict, text};
use crate::Result;
use crate::base::settings::PackSettings;
use crate::read::{Reading, Record};

/// The index of `train` among the splits.
pub const TRAIN: u16 = 0;

#[derive(Clone, Debug)]
pub struct Split {
    pub name: String,
    /// For a split taken by hash, the end of its share of the 64-bit range.
    pub hash_below: Option<u64>,
    /// For a split that is dealt to, the holdout that deals.
    pub holdout: Option<usize>,
    pub max_docs: Option<u64>,
    pub max_tokens: Option<u64>,
}

impl Split {
    pub fn has_limit(&self) -> bool {
        self.max_docs.is_some() || self.max_tokens.is_some()
    }

    /// Whether so many reach one of its own limits.
    pub fn is_filled_by(&self, documents: u64, tokens: u64) -> bool {
        self.max_docs.is_some_and(|most| documents >= most)
            || self.max_tokens.is_some_and(|most| tokens >= most)
    }
}

#[derive(Clone, Debug)]
pub struct Selection {
    pub settings: PackSettings,
    /// `train`, then those taken by hash, with their shares rising, then those of the holdouts.
    pub splits: Vec<Split>,
    pub conditions: Vec<Condition>,
}

impl Selection {
    /// Adds the fields that the conditions test to `reading`.
    pub fn new(settings: PackSettings, reading: &mut Reading) -> Result<Self> {
        let mut conditions = Vec::new();
        for written in &settings.conditions {
            conditions.push(Condition::parse(written, reading)?);
        }
        Ok(Self {
            splits: splits_of(&settings),
            conditions,
            settings,
        })
    }

    pub fn has_limits(&self) -> bool {
        self.splits.iter().any(Split::has_limit)
    }

    /// Whether a verdict can depend on earlier documents.
    pub fn is_ordered(&self) -> bool {
        self.has_keys() || self.has_limits()
    }

    /// Whether documents are compared with earlier ones.
    pub fn has_keys(&self) -> bool {
        self.settings.dedup || !self.settings.holdout.is_empty()
    }

    pub fn key_layout(&self) -> KeyLayout {
        KeyLayout {
            has_bands: self.settings.near_dedup,
        }
    }

    pub fn needs_hashes(&self) -> bool {
        self.settings.dedup || self.splits.len() > 1
    }

    /// Whether `record` meets every condition.
    pub fn admits(&self, record: &Record) -> bool {
        self.conditions
            .iter()
            .all(|condition| condition.matches(record))
    }

    /// The text as it is to be encoded, or why it is dropped.
    pub fn filtered<'t>(&self, mut content: &'t str) -> Result<&'t str, Reason> {
        if self.settings.strip {
            content = text::strip(content);
        }
        if content.chars().all(text::is_space) {
            return Err(Reason::Blank);
        }
        if !text::has_chars(content, self.settings.min_chars) {
            return Err(Reason::MinChars);
        }
        Ok(content)
    }

    /// The split of a document that no holdout deals.
    pub fn split_of(&self, hash: u128) -> u16 {
        let point = (hash >> 64) as u64;
        let holds = |split: &Split| split.hash_below.is_some_and(|end| point < end);
        self.splits
            .iter()
            .position(holds)
            .map_or(TRAIN, |index| index as u16)
    }

    /// Whether later documents are compared with one that got `verdict`.
    pub fn remembers(&self, holdout: Option<usize>, verdict: Verdict) -> bool {
        (self.settings.dedup || holdout.is_some())
            && matches!(
                verdict,
                Verdict::Keep(_) | Verdict::Drop(Reason::NearDuplicate | Reason::Limit)
            )
    }
}

fn splits_of(settings: &PackSettings) -> Vec<Split> {
    let split = |name: &str, hash_below, holdout| Split {
        name: name.into(),
        hash_below,
        holdout,
        max_docs: settings.max_docs.get(name).copied(),
        max_tokens: settings.max_tokens.get(name).copied(),
    };
    let mut splits = vec![split("train", None, None)];
    // The fractions are summed with 127 binary places, since floats would round the sum.
    let mut share: u128 = 0;
    for (name, fraction) in &settings.split {
        share = share.saturating_add((fraction * (1_u128 << 127) as f64) as u128);
        splits.push(split(name, Some((share >> 63) as u64), None));
    }
    for (holdout, names) in settings.holdout.iter().enumerate() {
        splits.extend(names.iter().map(|name| split(name, None, Some(holdout))));
    }
    splits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_ends_at_the_exact_sum_of_the_fractions() {
        let settings = PackSettings {
            split: [("a".into(), 0.1), ("b".into(), 0.2), ("c".into(), 1e-9)].into(),
            ..PackSettings::default()
        };
        let splits = splits_of(&settings);
        let ends: Vec<_> = splits.iter().flat_map(|split| split.hash_below).collect();
        // By Python's `Fraction`.
        assert_eq!(
            ends,
            [
                1_844_674_407_370_955_264,
                5_534_023_222_112_865_792,
                5_534_023_240_559_609_865
            ]
        );
    }
}
