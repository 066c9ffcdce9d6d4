//! The three implementations that give a word its ids, behind one call.

use tk_encode::pipeline::{Model as _, PipelineModel, PipelineModelScratch, PipelineToken, Span};

use super::Unencodable;
use super::bpe::{Bpe, BpeScratch, Seams};
use super::cache::WordIds;
use super::unigram::{Unigram, UnigramScratch};
use crate::base::control::Control;
use crate::base::memory;

/// About the most that the engine's models take for each byte of a word.
const ENGINE_BYTES: usize = 16;

/// The engine's WordPiece overlooks NUL bytes, so it gets this in place of a word that has one.
pub const UNKNOWN_WORD: &str = "\u{10ffff}";

pub enum Model {
    Bpe(Box<Bpe>),
    Unigram(Box<Unigram>),
    /// WordPiece or WordLevel.
    Engine,
}

/// One thread's working memory.
pub struct ModelScratch {
    bpe: BpeScratch,
    unigram: UnigramScratch,
    engine: PipelineModelScratch,
    tokens: Vec<PipelineToken>,
}

impl ModelScratch {
    pub fn new(engine: &PipelineModel) -> Self {
        Self {
            bpe: BpeScratch::default(),
            unigram: UnigramScratch::default(),
            engine: engine.init_scratch(),
            tokens: Vec::new(),
        }
    }
}

impl Model {
    pub fn seams(&self) -> Option<&Seams> {
        match self {
            Self::Bpe(bpe) => bpe.seams.as_ref(),
            _ => None,
        }
    }

    pub fn encode(
        &self,
        engine: &PipelineModel,
        (text, words): (&str, &[Span]),
        scratch: &mut ModelScratch,
        control: &Control,
        out: &mut WordIds,
    ) -> Result<(), Unencodable> {
        if let Self::Bpe(bpe) = self {
            return bpe.encode(text.as_bytes(), words, &mut scratch.bpe, control, out);
        }
        for word in words {
            let word = text
                .get(word.range())
                .ok_or("a word ends inside a character")?;
            if let Self::Unigram(unigram) = self {
                unigram.encode(word, &mut scratch.unigram, control, out)?;
            } else {
                let is_word_piece = matches!(engine, PipelineModel::WordPiece(_));
                let word = if is_word_piece && word.contains('\0') {
                    UNKNOWN_WORD
                } else {
                    word
                };
                scratch.tokens.clear();
                memory::require_for(word, ENGINE_BYTES);
                engine.tokenize_pipeline(word, &mut scratch.engine, &mut scratch.tokens)?;
                out.store(PipelineToken::cast_slice(&scratch.tokens));
            }
            out.end_word();
        }
        Ok(())
    }
}
