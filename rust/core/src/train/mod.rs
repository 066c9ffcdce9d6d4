//! Trains a byte-level BPE whose ids and merges equal those of `BpeTrainer` in `tokenizers` 0.23.
//!
//! Threads count the distinct words, and one thread then merges within those.

mod backlog;
mod counts;
mod merging;
mod pieces;
mod queue;
mod recent;
mod slots;
mod stored;
mod texts;
mod tokens;
mod word_table;

pub use backlog::Backlog;
pub use counts::WordCounts;
pub use merging::learn;
pub use stored::store_words;
pub use texts::{count_texts, digest_of};
pub use tokens::Learned;
