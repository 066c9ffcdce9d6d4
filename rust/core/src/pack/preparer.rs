//! All the work on a block that needs no other block, in order: conditions, the record's content,
//! the user's `transform`, filters, encoding, and the hash that decides splits and duplicates.

use std::ops::ControlFlow;

use memchr::memmem::Finder;

use super::prepared::Prepared;
use super::{Host, Pipeline, Recipe};
use crate::Result;
use crate::read::{Block, ParseScratch, Record, Shape};
use crate::record::RecordEncoder;
use crate::select::{Reason, Verdict, text};

/// What a record turns out to be.
enum Examined<'r> {
    Content(&'r str),
    Dropped(Reason),
    Bad(String),
}

/// A text that waits for a call that takes a whole block, with the index of its document.
type Waiting = (usize, String);

/// One thread's means of preparing blocks.
pub struct Preparer<'a> {
    recipe: &'a Recipe,
    host: &'a dyn Host,
    encoder: Box<dyn RecordEncoder + 'a>,
    hashes_texts: bool,
    collapsed: Vec<u8>,
    eos_text: Option<Finder<'a>>,
    /// Whether the current block is plain text, the only kind that a separator can divide.
    is_plain_text: bool,
}

impl<'a> Preparer<'a> {
    pub fn new(pipeline: Pipeline<'a>) -> Result<Self> {
        let recipe = &pipeline.job.recipe;
        let encoder = pipeline.encoding.encoder()?;
        Ok(Self {
            recipe,
            host: pipeline.host,
            hashes_texts: encoder.needs_text_hashes() || recipe.selection.needs_hashes(),
            encoder,
            collapsed: Vec::new(),
            eos_text: pipeline.job.eos_text.as_ref().map(Finder::new),
            is_plain_text: false,
        })
    }

    pub fn prepare(
        &mut self,
        block: &Block,
        scratch: &mut ParseScratch,
        out: &mut Prepared,
    ) -> Result<()> {
        let recipe = self.recipe;
        let by_block = recipe.settings().transform || self.encoder.works_by_block();
        let mut waiting = Vec::new();
        self.is_plain_text = block.shape == Shape::Texts;
        (out.extent, out.format, out.counted_in) = (block.extent, block.format, block.counted_in());
        out.places = block.for_each(&recipe.reading, scratch, &mut |place, record| {
            let index = out.push(place);
            match self.examine(record) {
                Examined::Bad(cause) => return out.reject(index, cause, recipe.skips_errors()),
                Examined::Dropped(reason) => out.drop_for(index, reason),
                Examined::Content(content) if by_block => waiting.push((index, content.to_owned())),
                Examined::Content(content) => match recipe.selection.filtered(content) {
                    Ok(text) => return self.encode(index, text, out),
                    Err(reason) => out.drop_for(index, reason),
                },
            }
            ControlFlow::Continue(())
        });
        if let Some(fault) = block.fault.as_ref().filter(|_| !out.is_fatal) {
            let index = out.push(out.places);
            let skip = recipe.skips_errors() && fault.skippable;
            let _ = out.reject(index, fault.cause.clone(), skip);
        }
        if waiting.is_empty() {
            return Ok(());
        }
        if recipe.settings().transform {
            waiting = self.transform(waiting, out)?;
        }
        self.encode_together(&waiting, out)
    }

    fn examine<'r>(&self, record: Result<Record<'r>, String>) -> Examined<'r> {
        let record = match record {
            Ok(record) => record,
            Err(cause) => return Examined::Bad(cause),
        };
        if !self.recipe.selection.admits(&record) {
            return Examined::Dropped(Reason::Where);
        }
        match self.encoder.content(&record, &self.recipe.reading) {
            Ok(Some(content)) => Examined::Content(content),
            Ok(None) => Examined::Dropped(Reason::Blank),
            Err(cause) => Examined::Bad(cause),
        }
    }

    /// What the user's `transform` makes of the texts. The block ends at the first that fails.
    fn transform(&self, waiting: Vec<Waiting>, out: &mut Prepared) -> Result<Vec<Waiting>> {
        let texts: Vec<&str> = waiting.iter().map(|(_, text)| &**text).collect();
        let transformed = self.host.transform(&texts)?;
        if let Some(&(failed, _)) = waiting.get(transformed.results.len()) {
            out.cut_after(failed);
            out.failure = transformed.failure;
        }
        let mut kept = Vec::new();
        for ((index, _), result) in waiting.into_iter().zip(transformed.results) {
            match result {
                Some(text) => kept.push((index, text)),
                None => out.drop_for(index, Reason::Transform),
            }
        }
        Ok(kept)
    }

    fn encode_together(&mut self, waiting: &[Waiting], out: &mut Prepared) -> Result<()> {
        let (mut indices, mut texts) = (Vec::new(), Vec::new());
        for &(index, ref content) in waiting {
            match self.recipe.selection.filtered(content) {
                Ok(text) => {
                    indices.push(index);
                    texts.push(text);
                }
                Err(reason) => out.drop_for(index, reason),
            }
        }
        self.encoder.look_ahead(&texts)?;
        for (index, text) in indices.into_iter().zip(texts) {
            if self.encode(index, text, out).is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Stores a text that has passed the filters. Breaks if the run cannot go past it.
    fn encode(&mut self, index: usize, text: &str, out: &mut Prepared) -> ControlFlow<()> {
        let start = out.data.len;
        let encoded = match self.encoder.encode(text, &mut out.data) {
            Ok(Some(encoded)) => encoded,
            Ok(None) => {
                out.data.len = start;
                out.drop_for(index, Reason::NoTokens);
                return ControlFlow::Continue(());
            }
            Err(cause) => {
                out.data.len = start;
                let cause = format!("the text cannot be encoded: {cause}");
                return out.reject(index, cause, self.recipe.skips_errors());
            }
        };
        let document = &mut out.documents[index];
        document.encoded = encoded;
        document.data = start..out.data.len;
        document.text_bytes = text.len() as u32;
        if self.hashes_texts {
            document.text_hash = text::collapsed_hash(text, &mut self.collapsed);
        }
        if let Some(eos_text) = self.eos_text.as_ref().filter(|_| self.is_plain_text) {
            document.eos_texts = eos_text.find_iter(text.as_bytes()).count() as u32;
        }
        document.verdict = Verdict::Keep(self.recipe.selection.split_of(document.text_hash));
        ControlFlow::Continue(())
    }
}
