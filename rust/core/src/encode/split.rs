//! Runs the pre-tokenizer's steps. The engine's loader leaves a pattern that it does not know by
//! heart without a regex, and its regex wrapper hides failures, so those patterns run here.
//! So do the others, on the few texts that the engine would misread.

use once_cell::sync::OnceCell;
use serde_json::{Value, json};
use tk_encode::SplitDelimiterBehavior::Isolated;
use tk_encode::pattern::{Invert, Pattern};
use tk_encode::pipeline::{
    PipelinePreTokenizer as Step, PipelineTokenizer, PreTokenizer, PreTokenizerScratch, Span,
    SplitPolicy, split_matches,
};
use tk_encode::pre_tokenizers::split::{Split, SplitPattern};
use tk_encode::utils::Grammar;
use unicode_categories::UnicodeCategories;

use super::Unencodable;
use super::ascii::split_like_gpt2;
use super::misread::{self, IsMisread};
use super::pattern::SplitRegex;
use crate::base::memory;

/// About the most that the engine's splitters, and a pattern's matches, take for each byte of text.
const STEP_BYTES: usize = 16;
const PATTERN_BYTES: usize = 64;

#[derive(Default)]
pub struct SplitScratch {
    engine: PreTokenizerScratch,
    spans: Vec<Span>,
    previous: Vec<Span>,
}

/// For each step, its regex, or None where the engine runs it.
type Regexes = Vec<Option<SplitRegex>>;

pub struct Splitter {
    engine: PipelineTokenizer,
    regexes: Regexes,
    misread_tests: Vec<IsMisread>,
    /// For the texts that the engine misreads. They are rare, so it is made for the first of them.
    regexes_for_misread: OnceCell<Regexes>,
}

fn steps(engine: &PipelineTokenizer) -> &[Step] {
    match engine.get_pre_tokenizer() {
        // The engine runs DeepSeek's three patterns as one.
        whole @ Step::Sequence(all) if all.is_deepseek() && all.pre_tokenizers().len() == 3 => {
            std::slice::from_ref(whole)
        }
        _ => single_steps(engine),
    }
}

fn single_steps(engine: &PipelineTokenizer) -> &[Step] {
    match engine.get_pre_tokenizer() {
        Step::Sequence(all) => all.pre_tokenizers(),
        one => std::slice::from_ref(one),
    }
}

fn is_built_in(split: &Split) -> bool {
    let is_known = match split.grammar() {
        // The engine knows other numbers of digits too, but then splits them in threes.
        Some(Grammar::Cl100k { digit_cap }) => digit_cap == 1 || digit_cap == 3,
        grammar => grammar.is_some(),
    };
    is_known && !split.invert && split.behavior == Isolated
}

fn regexes_of(steps: &[Step], is_wanted: fn(&Split) -> bool) -> Result<Regexes, Unencodable> {
    let regex_of = |step: &Step| match step {
        Step::Split(split) if is_wanted(split) => match &split.pattern {
            SplitPattern::Regex(pattern) => SplitRegex::new(pattern).map(Some),
            SplitPattern::String(_) => Ok(None),
        },
        _ => Ok(None),
    };
    steps.iter().map(regex_of).collect()
}

/// By the old tables of 0.23, which the engine has replaced.
fn is_punctuation(character: char) -> bool {
    character.is_ascii_punctuation() || UnicodeCategories::is_punctuation(character)
}

fn split_like_bert(text: &str, out: &mut Vec<Span>) {
    let policy = |character: char| match character {
        _ if character.is_whitespace() => SplitPolicy::Remove,
        _ if character.is_ascii_alphanumeric() || !is_punctuation(character) => SplitPolicy::Keep,
        _ => SplitPolicy::Isolate,
    };
    tk_encode::pipeline::split(text, out, policy, |policy| policy);
}

impl Splitter {
    /// `on_text` are the steps up to ByteLevel, and `on_bytes` those after it.
    pub fn new(on_text: &[Value], on_bytes: &[Value]) -> Result<Self, Unencodable> {
        if !on_bytes.is_empty() {
            return Err("it has a step after ByteLevel".into());
        }
        let mut file = json!({
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": on_text},
            "model": {"type": "WordLevel", "unk_token": "", "vocab": {"": 0}},
        });
        tk_convert::canonicalize_value(&mut file)?;
        let engine = tk_serialize::from_json(&file.to_string())?;
        let steps = steps(&engine);
        Ok(Self {
            regexes: regexes_of(steps, |split| !is_built_in(split))?,
            misread_tests: steps.iter().filter_map(misread::test_for).collect(),
            regexes_for_misread: OnceCell::new(),
            engine,
        })
    }

    fn steps_for<'a>(
        &'a self,
        engine: &'a PipelineTokenizer,
        text: &str,
    ) -> Result<(&'a [Step], &'a Regexes), Unencodable> {
        if !self.misread_tests.iter().any(|is_misread| is_misread(text)) {
            return Ok((steps(engine), &self.regexes));
        }
        let steps = single_steps(engine);
        let regexes = self
            .regexes_for_misread
            .get_or_try_init(|| regexes_of(steps, |_| true))?;
        Ok((steps, regexes))
    }

    /// Hands the words of `text` to `visit` in order, some hundreds at a time.
    pub fn for_each_batch(
        &self,
        text: &str,
        scratch: &mut SplitScratch,
        visit: impl FnMut(&[Span]) -> Result<(), Unencodable>,
    ) -> Result<(), Unencodable> {
        self.split(text, scratch)?.chunks(1024).try_for_each(visit)
    }

    pub fn split<'s>(
        &self,
        text: &str,
        scratch: &'s mut SplitScratch,
    ) -> Result<&'s [Span], Unencodable> {
        let SplitScratch {
            engine: engine_scratch,
            spans,
            previous,
        } = scratch;
        spans.clear();
        let end = u32::try_from(text.len()).map_err(|_| "the text is over 4 GB")?;
        spans.push(Span { start: 0, end });
        let (steps, regexes) = self.steps_for(&self.engine, text)?;
        for (step, regex) in steps.iter().zip(regexes) {
            refine(text, spans, previous, |piece, out| match (step, regex) {
                (Step::Split(split), Some(regex)) => {
                    memory::require_for(piece, PATTERN_BYTES);
                    let matches = match split.invert {
                        true => Invert(regex).find_matches(piece),
                        false => regex.find_matches(piece),
                    };
                    split_matches(out, matches?, split.behavior);
                    Ok(())
                }
                (Step::Bert(_), _) if !piece.is_ascii() => {
                    memory::require_for(piece, STEP_BYTES);
                    split_like_bert(piece, out);
                    Ok(())
                }
                (Step::Punctuation(step), _) if !piece.is_ascii() => {
                    memory::require_for(piece, PATTERN_BYTES);
                    split_matches(out, is_punctuation.find_matches(piece)?, step.behavior);
                    Ok(())
                }
                // One character is one word under every built-in pattern. Lone digits are many.
                (Step::Split(split), None) if piece.len() == 1 && split.grammar().is_some() => {
                    out.push(Span { start: 0, end: 1 });
                    Ok(())
                }
                (Step::Split(split), None)
                    if split.grammar() == Some(Grammar::Gpt2) && piece.is_ascii() =>
                {
                    split_like_gpt2(piece.as_bytes(), out);
                    Ok(())
                }
                _ => {
                    let has_pattern = matches!(step, Step::Split(it) if !is_built_in(it));
                    memory::require_for(
                        piece,
                        if has_pattern {
                            PATTERN_BYTES
                        } else {
                            STEP_BYTES
                        },
                    );
                    step.pre_tokenize(piece, engine_scratch, out)
                }
            })?;
        }
        Ok(spans)
    }
}

/// Replaces each span by those that `split` appends for its text.
fn refine(
    text: &str,
    spans: &mut Vec<Span>,
    previous: &mut Vec<Span>,
    mut split: impl FnMut(&str, &mut Vec<Span>) -> Result<(), Unencodable>,
) -> Result<(), Unencodable> {
    previous.clear();
    memory::reserve(previous, spans.len());
    previous.append(spans);
    for whole in previous.iter().filter(|span| span.start < span.end) {
        let first = spans.len();
        // A longer piece asks for its own memory.
        memory::reserve(spans, whole.range().len().min(memory::USUAL_TEXT_BYTES) + 1);
        split(&text[whole.range()], spans)?;
        if whole.start > 0 {
            for span in &mut spans[first..] {
                span.start += whole.start;
                span.end += whole.start;
            }
        }
    }
    Ok(())
}
