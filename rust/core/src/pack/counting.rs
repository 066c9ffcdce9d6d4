//! Counts the words of all kept train documents, and keeps none of their text.

use std::sync::Mutex;

use serde::Serialize;

use super::prepared::Prepared;
use super::receipt::Receipt;
use super::sink::{Sink, UnitSink};
use super::tally::Tally;
use super::worker::run_units;
use super::{Pipeline, Unit};
use crate::Result;
use crate::base::locking::{into_inner, lock};
use crate::encode::Tokenizer;
use crate::record::Encoding;
use crate::select::{Progress, Recall, TRAIN, Verdict};
use crate::train::{Backlog, WordCounts};

/// The account of one unit.
#[derive(Default, Serialize)]
pub struct CountedUnit {
    /// It lists no files.
    receipt: Receipt,
    /// How many documents were kept, for each split.
    documents: Vec<u64>,
    /// The size of the kept documents, in all splits.
    text_bytes: u64,
}

struct Counting<'a> {
    pipeline: Pipeline<'a>,
    backlog: &'a Backlog,
    finished: Mutex<Vec<CountedUnit>>,
}

struct UnitCounting<'a> {
    counting: &'a Counting<'a>,
    tally: Tally<'a>,
    account: CountedUnit,
}

impl Pipeline<'_> {
    /// Counts the words that `tokenizer` finds, whatever the pipeline's encoding is.
    /// The accounts are in order.
    pub fn count_words(self, tokenizer: &Tokenizer) -> Result<(WordCounts, Vec<CountedUnit>)> {
        let backlog = Backlog::default();
        let pipeline = Pipeline {
            encoding: Encoding::Words(tokenizer, &backlog),
            ..self
        };
        let counting = Counting {
            pipeline,
            backlog: &backlog,
            finished: Mutex::default(),
        };
        let judge = pipeline.judge(Progress::default(), &Recall::default())?;
        run_units(pipeline, judge, &counting)?;
        let mut units = into_inner(counting.finished);
        units.sort_unstable_by_key(|unit| unit.receipt.unit);
        Ok((backlog.finish(self.control)?, units))
    }
}

impl Sink for Counting<'_> {
    fn open<'s>(&'s self, unit: &'s Unit) -> Result<Box<dyn UnitSink + 's>> {
        let mut account = CountedUnit::default();
        (account.receipt.unit, account.receipt.is_last) = (unit.index, true);
        account.documents = vec![0; self.pipeline.job.recipe.selection.splits.len()];
        Ok(Box::new(UnitCounting {
            counting: self,
            tally: Tally::new(unit),
            account,
        }))
    }
}

impl UnitSink for UnitCounting<'_> {
    fn write(&mut self, block: &Prepared) -> Result<()> {
        self.tally.enter(block)?;
        self.account.receipt.account(block, &self.tally);
        for (documents, run) in self.account.documents.iter_mut().zip(&block.totals.runs) {
            *documents += run.documents;
        }
        self.account.text_bytes += block.totals.text_bytes.iter().sum::<u64>();
        let train = block
            .documents
            .iter()
            .filter(|document| document.verdict == Verdict::Keep(TRAIN))
            .map(|document| &block.data.filled()[document.data.clone()]);
        let counting = self.counting;
        counting.backlog.leave(train, counting.pipeline.control)?;
        if block.is_last {
            lock(&counting.finished).push(std::mem::take(&mut self.account));
        }
        Ok(())
    }
}
