//! Runs the pre-tokenizer's steps. The engine's loader leaves a pattern that it does not know by
//! heart without a regex, and its regex wrapper hides failures, so those patterns run here.

use fancy_regex::{Regex, RegexBuilder};
use tk_encode::SplitDelimiterBehavior::Isolated;
use tk_encode::pattern::{Invert, Pattern};
use tk_encode::pipeline::{
    PipelinePreTokenizer as Step, PipelineTokenizer, PreTokenizer, PreTokenizerScratch, Span,
    SplitPolicy, split_matches,
};
use tk_encode::pre_tokenizers::split::SplitPattern;
use tk_encode::utils::Grammar;
use unicode_categories::UnicodeCategories;

use super::Unencodable;
use super::ascii::split_like_gpt2;
use super::bpe::WordCuts;

#[derive(Default)]
pub struct SplitScratch {
    engine: PreTokenizerScratch,
    spans: Vec<Span>,
    previous: Vec<Span>,
}

/// For each step, its regex if the engine cannot run it.
pub struct Splitter(Vec<Option<Regex>>);

fn steps(engine: &PipelineTokenizer) -> &[Step] {
    match engine.get_pre_tokenizer() {
        // The engine runs DeepSeek's three patterns as one.
        Step::Sequence(all) if !(all.is_deepseek() && all.pre_tokenizers().len() == 3) => {
            all.pre_tokenizers()
        }
        one => std::slice::from_ref(one),
    }
}

fn own_regex(step: &Step) -> Option<Result<Regex, Unencodable>> {
    let Step::Split(split) = step else {
        return None;
    };
    let SplitPattern::Regex(pattern) = &split.pattern else {
        return None;
    };
    let is_built_in = split.grammar().is_some() && !split.invert && split.behavior == Isolated;
    // 0.23 runs Oniguruma with Ruby's syntax, where anchors match at every line.
    (!is_built_in).then(|| {
        Ok(RegexBuilder::new(&with_oniguruma_words(pattern)?)
            .oniguruma_mode(true)
            .multi_line(true)
            .build()?)
    })
}

/// Oniguruma's `\w` lacks the two joiners, and outside a class has six Latin-1 numbers more.
fn with_oniguruma_words(pattern: &str) -> Result<String, &'static str> {
    let (mut spelled, mut depth, mut characters) = (String::new(), 0_u32, pattern.chars());
    while let Some(character) = characters.next() {
        match (
            character,
            (character == '\\').then(|| characters.next()).flatten(),
        ) {
            (_, Some('b' | 'B')) => return Err("it finds word boundaries differently"),
            (_, Some(letter @ ('w' | 'W'))) => {
                let (not, more) = (
                    if letter == 'W' { "^" } else { "" },
                    if depth == 0 { "²³¹¼-¾" } else { "" },
                );
                spelled += &format!("[{not}[\\w{more}]&&[^\u{200c}\u{200d}]]");
            }
            (_, escaped) => {
                depth =
                    (depth + u32::from(character == '[')).saturating_sub((character == ']').into());
                spelled.extend([character].into_iter().chain(escaped));
            }
        }
    }
    Ok(spelled)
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
    pub fn new(engine: &PipelineTokenizer) -> Result<Self, Unencodable> {
        let regexes = steps(engine).iter().map(|step| own_regex(step).transpose());
        Ok(Self(regexes.collect::<Result<_, _>>()?))
    }

    pub fn split<'s>(
        &self,
        engine: &PipelineTokenizer,
        cuts: Option<&WordCuts>,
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
        for (step, regex) in steps(engine).iter().zip(&self.0) {
            refine(text, spans, previous, |piece, out| match (step, regex) {
                (Step::Split(split), Some(regex)) => {
                    let matches = match split.invert {
                        true => Invert(regex).find_matches(piece),
                        false => regex.find_matches(piece),
                    };
                    let matches = matches.map_err(|error| {
                        format!("the tokenizer's split pattern failed ({error})")
                    })?;
                    split_matches(out, matches, split.behavior);
                    Ok(())
                }
                (Step::Bert(_), _) if !piece.is_ascii() => {
                    split_like_bert(piece, out);
                    Ok(())
                }
                (Step::Punctuation(step), _) if !piece.is_ascii() => {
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
                _ => step.pre_tokenize(piece, engine_scratch, out),
            })?;
        }
        if let Some(cuts) = cuts {
            refine(text, spans, previous, |piece, out| {
                cuts.split(piece, out);
                Ok(())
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
    previous.append(spans);
    for whole in previous.iter().filter(|span| span.start < span.end) {
        let first = spans.len();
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
