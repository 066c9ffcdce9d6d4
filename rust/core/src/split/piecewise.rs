//! The slow way, for the few steps that have no other: one piece at a time, by the engine.

use tk_encode::SplitDelimiterBehavior;
use tk_encode::pattern::{Invert, Pattern};
use tk_encode::pipeline::{PreTokenizer, Span, split_matches};
use tk_encode::pre_tokenizers::unicode_scripts::UnicodeScripts;

use super::backtracking::SplitRegex;
use super::cuts::{Behavior, Matches, Pieces};
use crate::base::error::Unencodable;
use crate::base::memory;

/// About the most that either takes for each byte of a piece.
const BYTES_EACH: usize = 64;

pub enum Piecewise {
    Scripts,
    Regex {
        regex: SplitRegex,
        behavior: Behavior,
        invert: bool,
    },
}

impl Piecewise {
    /// Each word is a match.
    pub fn find(
        &self,
        text: &str,
        pieces: &Pieces,
        matches: &mut Matches,
    ) -> Result<(), Unencodable> {
        matches.edges.reset(text.len());
        matches.inside.reset(text.len());
        let mut words = Vec::new();
        for (start, end) in pieces.cuts.places().zip(pieces.cuts.places().skip(1)) {
            if pieces.is_removed(start) {
                continue;
            }
            self.split(&text[start..end], &mut words)?;
            for word in words.drain(..) {
                let bytes = start + word.start as usize..start + word.end as usize;
                matches.edges.insert(bytes.start);
                matches.edges.insert(bytes.end);
                bytes.for_each(|at| matches.inside.insert(at));
            }
        }
        Ok(())
    }

    fn split(&self, piece: &str, words: &mut Vec<Span>) -> Result<(), Unencodable> {
        memory::require_for(piece, BYTES_EACH);
        let Self::Regex {
            regex,
            behavior,
            invert,
        } = self
        else {
            return UnicodeScripts::new().pre_tokenize(piece, &mut Default::default(), words);
        };
        let found = match invert {
            true => Invert(regex).find_matches(piece)?,
            false => regex.find_matches(piece)?,
        };
        let behavior = match behavior {
            Behavior::Isolated => SplitDelimiterBehavior::Isolated,
            Behavior::Removed => SplitDelimiterBehavior::Removed,
            Behavior::Contiguous => SplitDelimiterBehavior::Contiguous,
            Behavior::MergedWithPrevious => SplitDelimiterBehavior::MergedWithPrevious,
            Behavior::MergedWithNext => SplitDelimiterBehavior::MergedWithNext,
        };
        split_matches(words, found, behavior);
        Ok(())
    }
}
