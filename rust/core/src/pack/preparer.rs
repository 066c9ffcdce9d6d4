//! All the work on a block that needs no other block. Here its records are walked and tested
//! against the conditions; `texts` and `examples` make documents of those that pass.

use std::ops::ControlFlow;

use super::examples::ExamplePreparer;
use super::prepared::Prepared;
use super::texts::TextPreparer;
use super::{Pipeline, Recipe};
use crate::Result;
use crate::base::memory::within_memory;
use crate::read::{Block, Fault, ParseScratch, Record};
use crate::record::{Encoder, push_kept};
use crate::select::Reason;

enum Records<'a> {
    Texts(Box<TextPreparer<'a>>),
    Examples(Box<ExamplePreparer<'a>>),
}

/// One thread's means of preparing blocks.
pub struct Preparer<'a> {
    recipe: &'a Recipe,
    records: Records<'a>,
}

impl<'a> Preparer<'a> {
    pub fn new(pipeline: Pipeline<'a>) -> Result<Self> {
        let Pipeline {
            job,
            encoding,
            control,
            ..
        } = pipeline;
        let recipe = &job.recipe;
        let records = match encoding.encoder(recipe.settings(), job.threads, control)? {
            Encoder::Texts(encoder) => Records::Texts(TextPreparer::new(pipeline, encoder).into()),
            Encoder::Examples(encoder) => {
                Records::Examples(ExamplePreparer::new(pipeline, *encoder).into())
            }
        };
        Ok(Self { recipe, records })
    }

    pub fn prepare(
        &mut self,
        block: &Block,
        holdout: Option<usize>,
        scratch: &mut ParseScratch,
        out: &mut Prepared,
    ) -> Result<()> {
        match &mut self.records {
            Records::Texts(texts) => {
                texts.begin(block, holdout);
                walk(self.recipe, block, scratch, out, |record, index, out| {
                    texts.prepare(record, index, out)
                });
                texts.finish(out)
            }
            Records::Examples(examples) => {
                examples.begin(holdout);
                walk(self.recipe, block, scratch, out, |record, index, out| {
                    examples.prepare(record, index, out)
                });
                Ok(())
            }
        }
    }
}

/// Adds a document for each record, and hands `prepare` those that are sound and meet the conditions.
fn walk(
    recipe: &Recipe,
    block: &Block,
    scratch: &mut ParseScratch,
    out: &mut Prepared,
    mut prepare: impl FnMut(&Record, usize, &mut Prepared) -> ControlFlow<()>,
) {
    let Recipe { reading, selection } = recipe;
    (out.extent, out.format, out.counted_in) = (block.extent, block.format, block.counted_in());
    out.signs
        .extend(block.signs().iter().map(|&sign| (0, sign)));
    out.places = block.for_each(reading, scratch, &mut |place, record: Result<_, Fault>| {
        let index = out.push(place);
        let record = match record {
            Ok(record) => record,
            Err(fault) => return out.reject(index, fault, recipe),
        };
        if !selection.conditions.is_empty() {
            for field in 0..reading.fields.len() {
                out.valued_fields |= u64::from(record.field(field).0.is_comparable()) << field;
            }
            if !selection.admits(&record) {
                out.drop_for(index, Reason::Where);
                return ControlFlow::Continue(());
            }
        }
        if reading.kept.is_empty() {
            return prepare(&record, index, out);
        }
        let first_value = out.values.len();
        match within_memory(|| push_kept(&record, reading, &mut out.values, &mut out.spellings)) {
            Ok(Ok(())) => {}
            Ok(Err(cause)) => return out.reject(index, Fault::skippable(cause), recipe),
            Err(lack) => return out.reject(index, lack.into(), recipe),
        }
        let flow = prepare(&record, index, out);
        // A conversation may have given several documents.
        for document in &mut out.documents[index..] {
            document.first_value = first_value;
        }
        flow
    });
    if let Some(fault) = block.fault.as_ref().filter(|_| !out.is_fatal) {
        let index = out.push(out.places);
        let _ = out.reject(index, fault.clone(), recipe);
    }
}
