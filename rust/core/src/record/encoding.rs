//! The choice of a record encoder, which all threads of a pack share.

use super::TextEncoder;
use super::example_encoder::ExampleEncoder;
use super::ids::{AnyTokenizer, TextAsIds};
use super::masker::Masker;
use super::verbatim::Verbatim;
use super::words::TextAsWords;
use crate::Result;
use crate::base::control::Control;
use crate::base::settings::PackSettings;
use crate::base::token::IdFormat;
use crate::chat::ChatTemplates;
use crate::encode::{Surfaces, Tokenizer};
use crate::train::Backlog;

#[derive(Clone, Copy)]
pub enum Encoding<'a> {
    Ids(AnyTokenizer<'a>, IdFormat),
    /// Examples for fine-tuning. Those that are conversations have templates.
    Masked(
        AnyTokenizer<'a>,
        IdFormat,
        &'a Surfaces,
        Option<ChatTemplates<'a>>,
    ),
    Verbatim,
    /// The words that this tokenizer finds, to be counted through the backlog.
    Words(&'a Tokenizer, &'a Backlog),
}

pub enum Encoder<'a> {
    Texts(Box<dyn TextEncoder + 'a>),
    Examples(Box<ExampleEncoder<'a>>),
}

impl<'a> Encoding<'a> {
    /// An encoder for one of so many threads.
    pub fn encoder(
        self,
        settings: &'a PackSettings,
        threads: usize,
        control: &'a Control,
    ) -> Result<Encoder<'a>> {
        Ok(match self {
            Self::Ids(tokenizer, ids) => {
                let source = tokenizer.source(threads, control)?;
                Encoder::Texts(Box::new(TextAsIds::new(source, ids)))
            }
            Self::Masked(tokenizer, ids, surfaces, templates) => {
                let masker = Masker::new(tokenizer.source(threads, control)?, surfaces, ids.dtype);
                let encoder = ExampleEncoder::new(settings, ids, surfaces, masker, templates)?;
                Encoder::Examples(encoder.into())
            }
            Self::Verbatim => Encoder::Texts(Box::new(Verbatim)),
            Self::Words(tokenizer, backlog) => Encoder::Texts(Box::new(TextAsWords {
                tokenizer,
                scratch: Default::default(),
                backlog,
                control,
            })),
        })
    }
}
