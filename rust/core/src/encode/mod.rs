//! Text to ids, equal to those of `tokenizers` 0.23 with no markers added.
//!
//! The `tokenizers` 1.x engine normalises, splits, and runs WordPiece and WordLevel. In front of it
//! stands a large word cache, and beside it our own added tokens, BPE and Unigram.

mod added;
mod bpe;
mod cache;
mod engine;
mod listing;
mod model;
mod spaces;
mod table;
mod texts;
mod tokenizer;
mod unigram;
mod vocabulary;
mod words;

use cache::CacheSize;
pub use texts::{EncodedTexts, ScratchPool};
pub use tokenizer::{EncodeScratch, Tokenizer};
pub use vocabulary::Vocabulary;

pub use crate::base::error::Unencodable;
pub use crate::split::SplitScratch;
