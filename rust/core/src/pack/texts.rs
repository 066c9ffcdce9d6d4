//! Prepares records of plain text, in order: the record's content, the user's `transform`, filters,
//! encoding, and the keys that decide splits and duplicates.

use std::ops::ControlFlow;

use memchr::memmem::Finder;

use super::comparer::Comparer;
use super::prepared::Prepared;
use super::{Host, Pipeline, Recipe};
use crate::Result;
use crate::base::memory::{self, within_memory};
use crate::read::{Block, Division, Fault, Record, Shape, Sign};
use crate::record::{TextEncoder, has_second_text, sign_of_records};
use crate::select::{Reason, Verdict, text};

/// A text that waits for a call that takes a whole block, with the index of its document.
type Waiting = (usize, String);

/// A text that goes to the host is copied here and there, and so is what comes back.
const BY_BLOCK_COPIES: usize = 4;

pub struct TextPreparer<'a> {
    recipe: &'a Recipe,
    host: &'a dyn Host,
    encoder: Box<dyn TextEncoder + 'a>,
    hashes_texts: bool,
    collapsed: Vec<u8>,
    comparer: Option<Comparer<'a>>,
    eos_text: Option<Finder<'a>>,
    /// Whether the current block is plain text, the only kind that a separator can divide.
    is_plain_text: bool,
    /// None if each text is encoded as it comes.
    waiting: Option<Vec<Waiting>>,
}

impl<'a> TextPreparer<'a> {
    pub fn new(pipeline: Pipeline<'a>, encoder: Box<dyn TextEncoder + 'a>) -> Self {
        let recipe = &pipeline.job.recipe;
        Self {
            recipe,
            host: pipeline.host,
            hashes_texts: encoder.needs_text_hashes() || recipe.selection.needs_hashes(),
            encoder,
            collapsed: Vec::new(),
            comparer: Comparer::new(pipeline),
            eos_text: pipeline.job.eos_text.as_ref().map(Finder::new),
            is_plain_text: false,
            waiting: None,
        }
    }

    pub fn begin(&mut self, block: &Block, holdout: Option<usize>) {
        if let Some(comparer) = &mut self.comparer {
            comparer.holdout = holdout;
        }
        self.is_plain_text = block.shape == Shape::Texts;
        let by_block = self.recipe.settings().transform || self.encoder.works_by_block();
        self.waiting = by_block.then(Vec::new);
    }

    /// The record is document `index`. Breaks if the run cannot go past it.
    #[inline]
    pub fn prepare(
        &mut self,
        record: &Record,
        index: usize,
        out: &mut Prepared,
    ) -> ControlFlow<()> {
        let recipe = self.recipe;
        match (self.content(record, index, out), &mut self.waiting) {
            (Err(cause), _) => return out.reject(index, Fault::skippable(cause), recipe),
            (Ok(None), _) => out.drop_for(index, Reason::Blank),
            (Ok(Some(content)), Some(waiting)) => {
                if let Err(lack) = within_memory(|| memory::require_for(content, BY_BLOCK_COPIES)) {
                    return out.reject(index, lack.into(), recipe);
                }
                waiting.push((index, content.to_owned()));
            }
            (Ok(Some(content)), None) => match recipe.selection.filtered(content) {
                Ok(text) => return self.encode(index, text, out),
                Err(reason) => out.drop_for(index, reason),
            },
        }
        ControlFlow::Continue(())
    }

    /// Ends the block with the texts that have waited.
    pub fn finish(&mut self, out: &mut Prepared) -> Result<()> {
        let Some(mut waiting) = self.waiting.take().filter(|it| !it.is_empty()) else {
            return Ok(());
        };
        if self.recipe.settings().transform {
            waiting = self.transform(waiting, out)?;
        }
        self.encode_together(&waiting, out)
    }

    /// Also notes what looks unintended in it.
    fn content<'r>(
        &self,
        record: &Record<'r>,
        index: usize,
        out: &mut Prepared,
    ) -> Result<Option<&'r str>, String> {
        let Recipe { reading, selection } = self.recipe;
        let Some(content) = self.encoder.content(record, reading)? else {
            return Ok(None);
        };
        if reading.text_fields > 1 && has_second_text(record, reading) {
            out.signs.push((index, Sign::SecondText));
        }
        // Whoever says `--format text` means it.
        let is_undivided =
            reading.division == Division::File && selection.settings.format.is_none();
        if self.is_plain_text && is_undivided {
            out.signs
                .extend(sign_of_records(content).map(|sign| (index, sign)));
        }
        Ok(Some(content))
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
        let outcome = within_memory(|| self.store(index, text, out));
        let Err(fault) = outcome.unwrap_or_else(|lack| Err(lack.into())) else {
            return ControlFlow::Continue(());
        };
        out.data.len = start;
        out.reject(index, fault, self.recipe)
    }

    fn store(&mut self, index: usize, text: &str, out: &mut Prepared) -> Result<(), Fault> {
        let start = out.data.len;
        let encoded = self.encoder.encode(text, &mut out.data);
        let unencodable = |cause| Fault::skippable(format!("the text cannot be encoded: {cause}"));
        let Some(encoded) = encoded.map_err(unencodable)? else {
            out.data.len = start;
            out.drop_for(index, Reason::NoTokens);
            return Ok(());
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
        if let Some(comparer) = &mut self.comparer {
            out.note(index..index + 1, comparer.compare("", text));
        }
        Ok(())
    }
}
