//! A pre-tokenizer: its steps as `tokenizer.json` spells them, and the way of a text through them.

use std::num::NonZeroUsize;

use serde::Deserialize;
use serde_json::Value;
use tk_encode::pipeline::Span;

use super::alphabet::TextForm;
use super::cuts::{Behavior, Pieces, WordBatch};
use super::piecewise::Piecewise;
use super::step::{SplitStep, StepScratch};
use crate::base::error::Unencodable;
use crate::base::memory;
use crate::base::vectors::Vectors;

/// `char::is_numeric`, which has the numbers of Unicode 17 where patterns have those of 16.
const NUMERIC: &str = r"[\p{N}\u{11de0}-\u{11de9}\u{16ff4}-\u{16ff6}]";
/// 0.23 takes its punctuation from Unicode 8, in which the two named here still were some.
const PUNCTUATION: &str = r"[[:punct:][\p{P}&&\p{Age=8.0}]\u{166d}\u{111c9}]";

#[derive(Deserialize)]
#[serde(tag = "type")]
enum StepSetting {
    BertPreTokenizer,
    CharDelimiterSplit {
        delimiter: char,
    },
    Digits {
        #[serde(default)]
        individual_digits: bool,
    },
    FixedLength {
        length: NonZeroUsize,
    },
    Punctuation {
        #[serde(default)]
        behavior: Behavior,
    },
    Split {
        pattern: PatternSetting,
        #[serde(default)]
        behavior: Behavior,
        #[serde(default)]
        invert: bool,
    },
    UnicodeScripts,
    Whitespace,
    WhitespaceSplit,
}

#[derive(Deserialize)]
enum PatternSetting {
    String(String),
    Regex(String),
}

fn steps_of(setting: StepSetting, form: TextForm) -> Result<Vec<SplitStep>, Unencodable> {
    use Behavior::{Isolated, Removed};
    let runs = |class: &str, longest, behavior| SplitStep::runs(class, longest, behavior, form);
    let without_whitespace = || runs(r"\s", None, Removed);
    Ok(match setting {
        StepSetting::BertPreTokenizer => {
            vec![without_whitespace()?, runs(PUNCTUATION, Some(1), Isolated)?]
        }
        StepSetting::CharDelimiterSplit { delimiter } => {
            vec![runs(
                &delimiter.escape_unicode().to_string(),
                None,
                Removed,
            )?]
        }
        StepSetting::Digits { individual_digits } => {
            vec![runs(NUMERIC, individual_digits.then_some(1), Isolated)?]
        }
        StepSetting::FixedLength { length } => vec![runs("(?s:.)", Some(length.get()), Isolated)?],
        StepSetting::Punctuation { behavior } => vec![runs(PUNCTUATION, Some(1), behavior)?],
        StepSetting::Split {
            pattern,
            behavior,
            invert,
        } => {
            let pattern = match &pattern {
                PatternSetting::String(text) => fancy_regex::escape(text),
                PatternSetting::Regex(pattern) => pattern.into(),
            };
            vec![SplitStep::pattern(&pattern, behavior, invert, form)?]
        }
        StepSetting::UnicodeScripts => vec![SplitStep::piecewise(Piecewise::Scripts, form)?],
        StepSetting::Whitespace => vec![without_whitespace()?, runs(r"\w", None, Isolated)?],
        StepSetting::WhitespaceSplit => vec![without_whitespace()?],
    })
}

pub struct Splitter {
    steps: Vec<SplitStep>,
    vectors: Vectors,
}

/// One thread's working memory: half the size of its longest text, and that size again if a
/// step has an automaton.
#[derive(Default)]
pub struct SplitScratch {
    pieces: Pieces,
    step: Box<StepScratch>,
    batch: Box<WordBatch>,
    words: Vec<Span>,
}

impl Splitter {
    /// `on_text` are the steps up to ByteLevel, with its pattern as a `Split`. `on_bytes` are those
    /// after it, which may cut inside a character.
    pub fn new(on_text: &[Value], on_bytes: &[Value]) -> Result<Self, Unencodable> {
        let mut steps = Vec::new();
        for (settings, form) in [(on_text, TextForm::Utf8), (on_bytes, TextForm::MappedBytes)] {
            for setting in settings {
                let setting = StepSetting::deserialize(setting).map_err(|why| {
                    format!(
                        "it cannot run the pre-tokenizer's {} step ({why})",
                        setting["type"]
                    )
                })?;
                steps.extend(steps_of(setting, form)?);
            }
        }
        Ok(Self {
            steps,
            vectors: Vectors::best(),
        })
    }

    /// Hands the words of `text` to `visit` in order, some hundreds at a time. No word is empty,
    /// but a batch may be: `visit` is called often enough to stop the work on a long text.
    pub fn for_each_batch(
        &self,
        text: &str,
        scratch: &mut SplitScratch,
        mut visit: impl FnMut(&[Span]) -> Result<(), Unencodable>,
    ) -> Result<(), Unencodable> {
        let end = u32::try_from(text.len()).map_err(|_| "the text is over 4 GB")?;
        if text.is_empty() {
            return Ok(());
        }
        if self.steps.is_empty() {
            return visit(&[Span { start: 0, end }]);
        }
        let SplitScratch {
            pieces,
            step,
            batch,
            ..
        } = scratch;
        pieces.reset(text.len());
        for each in &self.steps {
            each.run(self.vectors, text, pieces, step)?;
            if text.len() > memory::USUAL_TEXT_BYTES {
                visit(&[])?;
            }
        }
        let mut next_block = 0;
        while let Some(words) = pieces.next_words(self.vectors, &mut next_block, batch) {
            visit(words)?;
        }
        Ok(())
    }

    /// All the words at once, which takes eight bytes for each.
    pub fn split<'s>(
        &self,
        text: &str,
        scratch: &'s mut SplitScratch,
    ) -> Result<&'s [Span], Unencodable> {
        let mut all = std::mem::take(&mut scratch.words);
        all.clear();
        self.for_each_batch(text, scratch, |words| {
            memory::reserve(&mut all, words.len());
            all.extend_from_slice(words);
            Ok(())
        })?;
        scratch.words = all;
        Ok(&scratch.words)
    }
}

#[cfg(test)]
mod tests {
    use unicode_categories::UnicodeCategories;

    use super::super::syntax::set_of;
    use super::*;

    fn differences(class: &str, is_member: fn(char) -> bool) -> Vec<char> {
        let set = set_of(class).unwrap();
        let found = set.iter().flat_map(|range| range.start()..=range.end());
        let expected = ('\0'..=char::MAX).filter(|character| is_member(*character));
        let [found, expected] = [
            found.collect(),
            std::collections::BTreeSet::from_iter(expected),
        ];
        found.symmetric_difference(&expected).copied().collect()
    }

    #[test]
    fn classes_hold_what_the_functions_of_tokenizers_accept() {
        assert_eq!(differences(NUMERIC, char::is_numeric), []);
        assert_eq!(differences(r"\s", char::is_whitespace), []);
        let is_punctuation = |it: char| it.is_ascii_punctuation() || it.is_punctuation();
        assert_eq!(differences(PUNCTUATION, is_punctuation), []);
    }
}
