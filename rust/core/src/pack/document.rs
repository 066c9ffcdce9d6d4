//! One record as a document, and the totals that spare the ordered steps a look at each.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::base::hex_number;
use crate::record::Encoded;
use crate::select::{Candidate, Reason, Verdict};
use crate::store::{Origin, Run};

#[derive(Deserialize, Serialize)]
pub struct Document {
    /// The line or row, from 0 within the block.
    pub place: u64,
    pub verdict: Verdict,
    #[serde(with = "hex_number")]
    pub text_hash: u128,
    /// Where its record's bands are among the block's, if it has any.
    pub bands: Option<u32>,
    /// It has the record of the document before it, which is looked up for both.
    pub is_further_turn: bool,
    /// The first of those bands that an earlier record has.
    pub shared_band: Option<u8>,
    pub encoded: Encoded,
    /// Where its stored ids, or its text, are in the block's data.
    pub data: Range<usize>,
    /// Where its columns start among the block's values.
    pub first_value: usize,
    pub text_bytes: u32,
    /// How often the text spells EOS, where that hints at a forgotten separator.
    pub eos_texts: u32,
}

impl Document {
    /// `start` is that of its block's first place.
    pub(super) fn origin(&self, start: Origin) -> Origin {
        Origin {
            source: start.source,
            line: start.line + self.place,
        }
    }

    /// Where its mask is in the block's data, if it has one.
    pub(super) fn mask(&self) -> Range<usize> {
        self.data.end..self.data.end + self.encoded.tokens as usize
    }

    /// Likewise, the length of a pair's chosen side.
    pub(super) fn pair_entry(&self) -> Range<usize> {
        self.mask().end..self.mask().end + size_of::<u64>()
    }

    pub(super) fn candidate(&self) -> Option<Candidate> {
        matches!(self.verdict, Verdict::Keep(_)).then_some(Candidate {
            hash: self.text_hash,
            tokens: self.encoded.tokens,
        })
    }
}

/// What the documents of a block add up to.
#[derive(Default)]
pub struct Totals {
    /// For each split, up to the last that has a document.
    pub runs: Vec<Run>,
    /// As long as `runs`.
    pub text_bytes: Vec<u64>,
    pub dropped: BTreeMap<Reason, u64>,
    pub eos_texts: u64,
    pub documents_with_markers: u64,
}

impl Totals {
    pub fn add(&mut self, document: &Document) {
        let split = match document.verdict {
            Verdict::Keep(split) => usize::from(split),
            Verdict::Drop(reason) => {
                *self.dropped.entry(reason).or_default() += 1;
                return;
            }
        };
        if self.runs.len() <= split {
            self.runs.resize(split + 1, Run::default());
            self.text_bytes.resize(split + 1, 0);
        }
        let encoded = document.encoded;
        self.runs[split].push(encoded.tokens, document.data.len(), encoded.tokens_hash);
        self.text_bytes[split] += u64::from(document.text_bytes);
        self.eos_texts += u64::from(document.eos_texts);
        self.documents_with_markers += u64::from(encoded.has_marker);
    }

    /// How many documents have each verdict.
    pub fn verdicts(&self) -> impl Iterator<Item = (Verdict, u64)> {
        let kept = (0..).zip(&self.runs);
        let dropped = self.dropped.iter();
        kept.map(|(split, run)| (Verdict::Keep(split), run.documents))
            .chain(dropped.map(|(&reason, &count)| (Verdict::Drop(reason), count)))
    }
}
