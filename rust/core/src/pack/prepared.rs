//! A block's records as documents, on their way from a preparing thread to a sink.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::Recipe;
use super::document::{Document, Totals};
use crate::base::buffer::Buffer;
use crate::base::memory;
use crate::read::{Extent, Fault, Format, Sign};
use crate::record::Encoded;
use crate::select::{Candidate, Judge, Lookups, Reason, Sieve, Ticket, Verdict};
use crate::store::KeptValue;
use crate::{Error, Result};

/// A block's records as documents. Kept ones still await the ordered step, if there is one.
#[derive(Default)]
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
    /// A bit for each field in which some record has a value that a condition can compare.
    pub valued_fields: u64,
    /// Likewise, for each field whose text some example has left out.
    pub left_out_fields: u64,
    /// The last document is a bad record that stops the run, unless a limit comes first.
    pub is_fatal: bool,
    /// An error that is no record's fault. It too stops the run, unless a limit comes first.
    pub failure: Option<Error>,
    pub segment: usize,
    pub extent: Extent,
    pub format: Option<Format>,
    pub places: u64,
    pub counted_in: &'static str,
    /// Nothing of its unit follows.
    pub is_last: bool,
    /// What the sieve is yet to answer.
    pub lookups: Option<Arc<Lookups>>,
    /// Of the documents as they stand, unless the sieve is yet to answer.
    pub totals: Totals,
}

impl Prepared {
    pub fn clear(&mut self) {
        self.documents.clear();
        self.data.clear();
        self.values.clear();
        self.spellings.clear();
        self.problems.clear();
        self.signs.clear();
        (self.valued_fields, self.left_out_fields) = (0, 0);
        self.is_fatal = false;
        self.failure = None;
        self.is_last = false;
        self.lookups = None;
    }

    pub fn memory(&self) -> usize {
        let columns = self.spellings.len + size_of_val(&self.values[..]);
        self.data.len + size_of_val(&self.documents[..]) + columns + (16 << 10)
    }

    /// Those of a kept document, one for each of so many columns.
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
        self.is_fatal = false;
        self.failure = None;
        self.is_last = true;
    }

    pub fn kept_in(&self, split: u16) -> impl Iterator<Item = &Document> + Clone {
        let documents = self.documents.iter();
        documents.filter(move |it| it.verdict == Verdict::Keep(split))
    }

    pub fn candidates(&self) -> impl Iterator<Item = Candidate> {
        self.documents.iter().filter_map(Document::candidate)
    }

    /// Ends the work that needs no other block.
    pub fn conclude(&mut self, is_to_be_sifted: bool) {
        if is_to_be_sifted {
            let hashes: Vec<u128> = self.candidates().map(|it| it.hash).collect();
            self.lookups = Some(Lookups::of(&hashes));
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

    /// Drops the repeats.
    #[inline(never)]
    pub fn sift(&mut self, sieve: &Sieve, ticket: &Ticket) {
        let documents = self.documents.iter_mut();
        let candidates = documents.filter(|document| document.candidate().is_some());
        for (document, is_repeat) in candidates.zip(sieve.repeats(ticket)) {
            if is_repeat {
                document.verdict = Verdict::Drop(sieve.reason());
            }
        }
        self.add_up();
    }

    /// Takes the ordered step. Whatever follows the document that closes the splits never shows.
    #[inline(never)]
    pub fn submit(&mut self, judge: &mut dyn Judge, holdout: Option<usize>) -> Result<()> {
        if judge.keeps_all(holdout, &self.totals.runs) {
            return Ok(());
        }
        for index in 0..self.documents.len() {
            if let Some(candidate) = self.documents[index].candidate() {
                let decision = judge.decide(holdout, candidate)?;
                self.documents[index].verdict = decision.verdict;
                if decision.is_last {
                    self.cut_after(index);
                    self.places = self.documents[index].place + 1;
                    break;
                }
            }
        }
        self.add_up();
        Ok(())
    }
}
