//! The choice of a record encoder, which all threads of a pack share.

use super::ids::{IdSource, TextAsIds};
use super::verbatim::Verbatim;
use super::words::TextAsWords;
use super::{ForeignTokenizer, RecordEncoder};
use crate::Result;
use crate::base::control::Control;
use crate::base::token::IdFormat;
use crate::encode::Tokenizer;
use crate::train::Backlog;

#[derive(Clone, Copy)]
pub enum Encoding<'a> {
    Native(&'a Tokenizer, IdFormat),
    Foreign(&'a dyn ForeignTokenizer, IdFormat),
    Verbatim,
    /// The words that this tokenizer finds, to be counted through the backlog.
    Words(&'a Tokenizer, &'a Backlog),
}

impl<'a> Encoding<'a> {
    /// An encoder for one of so many threads.
    pub fn encoder(
        self,
        threads: usize,
        control: &'a Control,
    ) -> Result<Box<dyn RecordEncoder + 'a>> {
        let (source, ids) = match self {
            Self::Native(tokenizer, ids) => {
                let scratch = Box::new(tokenizer.sharing_scratch(threads)?);
                (IdSource::Native(tokenizer, scratch, control), ids)
            }
            Self::Foreign(tokenizer, ids) => {
                (IdSource::Foreign(tokenizer, Default::default()), ids)
            }
            Self::Verbatim => return Ok(Box::new(Verbatim)),
            Self::Words(tokenizer, backlog) => {
                return Ok(Box::new(TextAsWords {
                    tokenizer,
                    scratch: Default::default(),
                    backlog,
                    control,
                }));
            }
        };
        Ok(Box::new(TextAsIds { source, ids }))
    }
}
