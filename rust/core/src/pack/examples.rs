//! Prepares the records of `--chat`, `--completion` and `--preference`. One record may give
//! several documents, which all have its line.

use std::ops::ControlFlow;

use super::comparer::{Comparer, Likeness};
use super::prepared::Prepared;
use super::{Pipeline, Recipe};
use crate::base::memory::{self, within_memory};
use crate::read::{Fault, Record};
use crate::record::{ExampleEncoder, Ingredients, MaskedDocument, example_in};
use crate::select::{Reason, Verdict, text};
use crate::template::RenderError;

/// A record is copied into values, renderings, ids and their places.
const COPIES: usize = 16;

pub struct ExamplePreparer<'a> {
    recipe: &'a Recipe,
    encoder: ExampleEncoder<'a>,
    spelling: String,
    collapsed: Vec<u8>,
    comparer: Option<Comparer<'a>>,
}

impl<'a> ExamplePreparer<'a> {
    pub fn new(pipeline: Pipeline<'a>, encoder: ExampleEncoder<'a>) -> Self {
        Self {
            recipe: &pipeline.job.recipe,
            encoder,
            spelling: String::new(),
            collapsed: Vec::new(),
            comparer: Comparer::new(pipeline),
        }
    }

    pub fn begin(&mut self, holdout: Option<usize>) {
        if let Some(comparer) = &mut self.comparer {
            comparer.holdout = holdout;
        }
    }

    /// The record is document `index`, the last so far. Breaks if the run cannot go past it.
    pub fn prepare(
        &mut self,
        record: &Record,
        index: usize,
        out: &mut Prepared,
    ) -> ControlFlow<()> {
        let start = out.data.len;
        let fault = match within_memory(|| self.documents_of(record, out)) {
            Ok(Ok(Ok((documents, likeness)))) => {
                self.keep(documents, index, out);
                out.note(index..out.documents.len(), likeness);
                return ControlFlow::Continue(());
            }
            Ok(Ok(Err(reason))) => {
                out.drop_for(index, reason);
                return ControlFlow::Continue(());
            }
            Ok(Err(RenderError::Host(error))) => {
                out.cut_after(index);
                out.failure = Some(error);
                return ControlFlow::Break(());
            }
            Ok(Err(RenderError::Record(cause))) => Fault::skippable(cause),
            Err(lack) => lack.into(),
        };
        out.data.len = start;
        out.reject(index, fault, self.recipe)
    }

    /// Its documents, which are stored by now, or why it has none.
    fn documents_of(
        &mut self,
        record: &Record,
        out: &mut Prepared,
    ) -> Result<Result<(Vec<MaskedDocument>, Likeness), Reason>, RenderError> {
        let (reading, settings) = (&self.recipe.reading, self.recipe.settings());
        let fields = Ingredients { record, reading };
        let Some(example) = example_in(&fields, settings).map_err(RenderError::Record)? else {
            return Ok(Err(Reason::Blank));
        };
        let said = example.said();
        if !said.is_empty() && said.iter().all(|it| text::strip(it).is_empty()) {
            return Ok(Err(Reason::Blank));
        }
        if settings.min_chars > 0 && !text::has_chars(&said.concat(), settings.min_chars) {
            return Ok(Err(Reason::MinChars));
        }
        out.left_out_fields |= fields.left_out_of(&said);
        self.spelling.clear();
        let hashed = example.spell(&mut self.spelling);
        memory::require_for(&self.spelling, COPIES);
        let likeness = self.comparer.as_mut().map(|comparer| {
            let (instructions, rest) = example.instructions_and_rest();
            comparer.compare(&instructions, &rest)
        });
        let documents = self
            .encoder
            .encode(example, &self.spelling, &mut out.data)?;
        self.spelling.truncate(hashed);
        if documents.is_empty() {
            return Ok(Err(Reason::Unsupervised));
        }
        Ok(Ok((documents, likeness.unwrap_or_default())))
    }

    fn keep(&mut self, documents: Vec<MaskedDocument>, first: usize, out: &mut Prepared) {
        let selection = &self.recipe.selection;
        let hash = match selection.needs_hashes() {
            true => text::collapsed_hash(&self.spelling, &mut self.collapsed),
            false => 0,
        };
        for (index, masked) in (first..).zip(documents) {
            if index > first {
                out.push(out.documents[first].place);
            }
            let document = &mut out.documents[index];
            (document.encoded, document.data) = (masked.encoded, masked.data);
            document.text_bytes = masked.text_bytes as u32;
            // Splits go by the high half, so a conversation's documents all land in the same one.
            document.text_hash = hash ^ u128::from(masked.variant);
            document.verdict = Verdict::Keep(selection.split_of(hash));
            out.signs
                .extend(masked.signs.iter().map(|&sign| (index, sign)));
        }
    }
}
