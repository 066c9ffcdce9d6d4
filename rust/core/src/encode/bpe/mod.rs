//! The BPE model. A word is spelled as symbols, and then neighbours are merged: always the pair of
//! the lowest rank, and of those the leftmost.
//!
//! The engine's own model is the oracle for this one and not its fallback, because it takes a word
//! for a vocabulary entry on the strength of a 32-bit digest: at corpus scale that is a wrong id now
//! and then. It also refuses vocabularies that lack a byte, such as SmolLM2's.

mod lanes;
mod merges;
mod model;
mod seams;
mod speller;
mod windows;

pub use model::{Bpe, BpeScratch};
pub use seams::{SeamScratch, Seams};
pub use speller::Script;
