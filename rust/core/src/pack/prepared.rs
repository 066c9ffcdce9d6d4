//! A block's records as documents, on their way from a preparing thread to a sink.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use super::Recipe;
use super::comparer::Likeness;
use super::document::{Document, Totals};
use crate::base::buffer::Buffer;
use crate::base::memory;
use crate::likeness::{Bands, Hit};
use crate::read::{Extent, Fault, Format, Sign};
use crate::record::Encoded;
use crate::select::{Dealing, Judge, KeyLayout, Keys, Lookups, Reason, Repeat, Verdict};
use crate::store::{KeptValue, Origin};
use crate::{Error, Result};

/// What a block's places are called. Without this alias, serde would borrow it from its input.
type PlaceWord = &'static str;

fn place_word<'de, D: Deserializer<'de>>(input: D) -> Result<PlaceWord, D::Error> {
    Ok(match <&str>::deserialize(input)? {
        "item" => "item",
        "row" => "row",
        _ => "line",
    })
}

/// A block's records as documents. Kept ones still await the ordered step, if there is one.
#[derive(Default, Deserialize, Serialize)]
pub struct Prepared {
    pub documents: Vec<Document>,
    pub data: Buffer,
    /// The kept fields of its records, and their text.
    pub values: Vec<KeptValue>,
    pub spellings: Buffer,
    /// What is wrong with each document dropped as an error, by its index.
    pub problems: Vec<(usize, String)>,
    /// Each with the index of its document, or 0 for the whole block.
    pub signs: Vec<(usize, Sign)>,
    /// Each with the index of its document.
    pub hits: Vec<(usize, Hit)>,
    pub bands: Vec<Bands>,
    /// A bit for each field in which some record has a value that a condition can compare.
    pub valued_fields: u64,
    /// Likewise, for each field whose text some example has left out.
    pub left_out_fields: u64,
    /// The last document is a bad record that stops the run, unless a limit comes first.
    pub is_fatal: bool,
    /// An error that is no record's fault. It too stops the run, unless a limit comes first.
    #[serde(skip)]
    pub failure: Option<Error>,
    #[serde(skip)]
    pub segment: usize,
    pub extent: Extent,
    pub format: Option<Format>,
    pub places: u64,
    #[serde(deserialize_with = "place_word")]
    pub counted_in: PlaceWord,
    /// Nothing of its unit follows.
    pub is_last: bool,
    /// What the sieve is yet to answer.
    #[serde(skip)]
    pub lookups: Option<Arc<Lookups>>,
    /// Of the documents as they stand, unless the sieve is yet to answer.
    #[serde(skip)]
    pub totals: Totals,
    /// How far its holdout had come after it.
    pub dealing: Option<Dealing>,
}

impl Prepared {
    pub fn clear(&mut self) {
        self.documents.clear();
        self.data.clear();
        self.values.clear();
        self.spellings.clear();
        self.problems.clear();
        self.signs.clear();
        self.hits.clear();
        self.bands.clear();
        (self.valued_fields, self.left_out_fields) = (0, 0);
        self.is_fatal = false;
        self.failure = None;
        self.is_last = false;
        (self.lookups, self.dealing) = (None, None);
    }

    /// About how many bytes it holds, which bounds how far threads read ahead.
    pub fn memory(&self) -> usize {
        let columns = self.spellings.len + size_of_val(&self.values[..]);
        // The sieve has them once more, with their places.
        let bands = 3 * size_of_val(&self.bands[..]);
        let documents = size_of_val(&self.documents[..]) + bands;
        self.data.len + documents + columns + (16 << 10)
    }

    /// The kept values of a kept document, one for each of so many columns.
    pub fn values_of(&self, document: &Document, columns: usize) -> &[KeptValue] {
        &self.values[document.first_value..][..columns]
    }

    /// Adds a document that is yet to get its verdict, and returns its index.
    pub fn push(&mut self, place: u64) -> usize {
        memory::reserve(&mut self.documents, 1);
        self.documents.push(Document {
            place,
            verdict: Verdict::Drop(Reason::Error),
            text_hash: 0,
            bands: None,
            is_further_turn: false,
            shared_band: None,
            encoded: Encoded::default(),
            data: 0..0,
            first_value: 0,
            text_bytes: 0,
            eos_texts: 0,
        });
        self.documents.len() - 1
    }

    pub fn drop_for(&mut self, index: usize, reason: Reason) {
        self.documents[index].verdict = Verdict::Drop(reason);
    }

    /// Takes the hits and bands of the record that has given those `documents`.
    pub fn note(&mut self, documents: Range<usize>, likeness: Likeness) {
        let bands = likeness.bands.map(|_| self.bands.len() as u32);
        self.bands.extend(likeness.bands);
        for index in documents.clone() {
            let document = &mut self.documents[index];
            (document.bands, document.is_further_turn) = (bands, index > documents.start);
            for &hit in &likeness.hits {
                document.verdict = Verdict::Drop(Reason::Contaminated);
                self.hits.push((index, hit));
            }
        }
    }

    /// Drops document `index` as an error. Breaks if the run cannot go past it.
    pub fn reject(&mut self, index: usize, fault: Fault, recipe: &Recipe) -> ControlFlow<()> {
        self.drop_for(index, Reason::Error);
        let earlier = self.problems.partition_point(|problem| problem.0 < index);
        self.problems.insert(earlier, (index, fault.cause));
        if fault.skippable && recipe.skips_errors() {
            return ControlFlow::Continue(());
        }
        self.cut_after(index);
        self.is_fatal = true;
        ControlFlow::Break(())
    }

    /// Makes document `index` the last of its unit.
    pub fn cut_after(&mut self, index: usize) {
        self.documents.truncate(index + 1);
        self.problems.retain(|problem| problem.0 <= index);
        self.signs.retain(|sign| sign.0 <= index);
        self.hits.retain(|hit| hit.0 <= index);
        self.is_fatal = false;
        self.failure = None;
        self.is_last = true;
    }

    pub fn kept_in(&self, split: u16) -> impl Iterator<Item = &Document> + Clone {
        let documents = self.documents.iter();
        documents.filter(move |it| it.verdict == Verdict::Keep(split))
    }

    fn keys_of(&self, document: &Document) -> Keys<'_> {
        let bands = document.bands.filter(|_| !document.is_further_turn);
        Keys {
            hash: document.text_hash,
            bands: bands.map(|index| &self.bands[index as usize]),
        }
    }

    /// The key of the band for which it is a near copy.
    pub fn shared_band_of(&self, document: &Document) -> Option<u128> {
        let bands = self.bands[document.bands? as usize];
        Some(bands[usize::from(document.shared_band?)].into())
    }

    /// What a file of keys is to hold of the documents whose verdicts are `wanted`.
    pub fn key_records(
        &self,
        layout: KeyLayout,
        start: Origin,
        wanted: impl Fn(Verdict) -> bool,
    ) -> Vec<u8> {
        let mut records = Vec::with_capacity(self.documents.len() * layout.record_bytes() as usize);
        for document in self.documents.iter().filter(|it| wanted(it.verdict)) {
            layout.push(self.keys_of(document), document.origin(start), &mut records);
        }
        records
    }

    /// Ends the work that needs no other block.
    pub fn conclude(&mut self, is_to_be_sifted: bool) {
        if is_to_be_sifted {
            let candidates = self.documents.iter().filter(|it| it.candidate().is_some());
            let keys: Vec<Keys> = candidates.map(|it| self.keys_of(it)).collect();
            self.lookups = Some(Lookups::of(&keys));
        } else {
            self.add_up();
        }
    }

    fn add_up(&mut self) {
        self.totals = Totals::default();
        for document in &self.documents {
            self.totals.add(document);
        }
    }

    /// `repeats` gives one for each document that is still kept.
    #[inline(never)]
    pub fn drop_repeats(&mut self, repeats: impl IntoIterator<Item = Repeat>, is_dedup: bool) {
        let mut repeats = repeats.into_iter();
        for index in 0..self.documents.len() {
            if self.documents[index].candidate().is_some()
                && let Some(repeat) = repeats.next()
            {
                self.drop_if_repeat(index, repeat, is_dedup);
            }
        }
        self.add_up();
    }

    fn drop_if_repeat(&mut self, index: usize, mut repeat: Repeat, is_dedup: bool) {
        if self.documents[index].is_further_turn {
            repeat.band = self.documents[index - 1].shared_band;
        }
        self.documents[index].shared_band = repeat.band;
        if let Some(reason) = repeat.reason(is_dedup) {
            self.drop_for(index, reason);
        }
    }

    /// Takes the ordered step. Whatever follows the document that closes the splits never shows.
    #[inline(never)]
    pub fn submit(&mut self, judge: &mut dyn Judge, holdout: Option<usize>, is_dedup: bool) {
        if judge.keeps_all(holdout, &self.totals.runs) {
            return;
        }
        for index in 0..self.documents.len() {
            let document = &self.documents[index];
            if document.candidate().is_some()
                && let Some(repeat) = judge.look_up(holdout, self.keys_of(document))
            {
                self.drop_if_repeat(index, repeat, is_dedup);
            }
            if let Some(candidate) = self.documents[index].candidate() {
                let decision = judge.decide(holdout, candidate);
                self.documents[index].verdict = decision.verdict;
                if decision.is_last {
                    self.cut_after(index);
                    self.places = self.documents[index].place + 1;
                    break;
                }
            }
        }
        self.dealing = holdout.map(|holdout| judge.dealing(holdout));
        self.add_up();
    }
}
