//! Text to ids, equal to those of `tokenizers` 0.23 with no markers added.
//!
//! The `tokenizers` 1.x engine normalises, and runs WordPiece and WordLevel. Added tokens, splitting,
//! BPE and Unigram are our own, and a large word cache stands in front of the models.

mod added;
mod bpe;
mod cache;
mod decoder;
mod engine;
mod listing;
mod model;
mod normalizing;
mod spaces;
mod spellings;
mod surfaces;
mod texts;
mod tokenizer;
mod unigram;
mod vocabulary;
mod whitespace_words;

use cache::CacheSize;
pub use spellings::Spellings;
pub use surfaces::{SpeltSpecial, Surfaces};
pub use texts::{EncodedTexts, ScratchPool};
pub use tokenizer::{EncodeScratch, Fragment, Tokenizer};
pub use vocabulary::Vocabulary;

pub use crate::base::error::Unencodable;
pub use crate::split::SplitScratch;
