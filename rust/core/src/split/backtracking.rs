//! A backtracking search on text of any length, for the patterns that have no automaton.

use fancy_regex::{Captures, Regex, RegexInput};
use tk_encode::pattern::Pattern;

use super::syntax::builder;
use crate::base::error::Unencodable;

/// Stretches that cover the text, and whether each is a match.
type Stretches = Vec<((usize, usize), bool)>;

/// How often Oniguruma backtracks for one starting place before it gives up.
const BACKTRACKS: usize = 10_000_000;
/// With this, a run in a text of 4 GB takes 2^17 of the matcher's million stack entries.
const STRIDE: usize = 1 << 16;

pub struct SplitRegex(Regex);

impl SplitRegex {
    pub fn new(pattern: &str) -> Result<Self, Unencodable> {
        Ok(Self(builder(pattern).build()?))
    }

    /// The matcher has a stack entry for each character of a run, and one budget of backtracks for
    /// a whole search, so a long run or a long way between matches exhausts it. This slower search
    /// takes runs in strides, and has a budget for each starting place.
    fn find_patiently(&self, text: &str, stride: usize) -> Result<Stretches, Unencodable> {
        let pattern = in_strides(self.0.as_str(), stride)?;
        let budget = BACKTRACKS.saturating_add(text.len().saturating_mul(8));
        let regex = builder(&pattern)
            .backtrack_limit(budget)
            .allow_input_assertion_overrides(true)
            .build()?;
        let (mut stretches, mut last_end) = (Vec::new(), None);
        let mut at = 0;
        while at <= text.len() {
            let input = RegexInput::new(text).from_pos(at).anchored(true);
            let follows_match = at == last_end.unwrap_or(0);
            let found = regex.find_input(input.continue_from_previous_match_end(follows_match))?;
            // An empty match directly after another match does not count.
            if let Some(found) = found.filter(|found| Some(found.end()) != last_end) {
                let gap = (last_end.unwrap_or(0), found.start());
                stretches.extend((gap.0 < gap.1).then_some((gap, false)));
                stretches.push(((found.start(), found.end()), true));
                last_end = Some(found.end());
            }
            at = match last_end {
                Some(end) if end > at => end,
                _ => at + text[at..].chars().next().map_or(1, char::len_utf8),
            };
        }
        let rest = (last_end.unwrap_or(0), text.len());
        stretches.extend((rest.0 < rest.1).then_some((rest, false)));
        Ok(stretches)
    }
}

impl Pattern for &SplitRegex {
    fn find_matches(&self, text: &str) -> Result<Stretches, Unencodable> {
        (&self.0)
            .find_matches(text)
            .or_else(|_| self.find_patiently(text, STRIDE))
            .map_err(|error| format!("the tokenizer's split pattern failed ({error})").into())
    }
}

/// One item of a pattern, with the greedy, unbounded repeat that follows it, if any.
const ITEM: &str = r"(?xs)
    (?<item>
        (?<class> \[ \^? \]? (?: \\. | \g<class> | [^\]] )*+ \] )
        | \\[pPxu]\{[^}]*\} | \\u.{4} | \\x.. | \\[pP]. | \\[gk]<[^>]*> | \\\d+ | \\. | .
    )
    (?: (?<repeat> [*+] | \{(?<least>\d+),\} ) (?![*+?{]) )?";

/// Spells each greedy run of one character, `x*`, as `(?:x{stride})*x{0,stride-1}`, which tries the
/// same lengths in the same order.
fn in_strides(pattern: &str, stride: usize) -> Result<String, Unencodable> {
    let is_one_character = Regex::new(r"(?s)\A(?:\[|\\[dDhHsSwWpPxurnt\W]|[^\\(){}|^$*+?])")?;
    let respell = |found: &Captures<str>| {
        let item = &found["item"];
        let least = match found.name("repeat").map(|repeat| repeat.as_str()) {
            Some(_) if !is_one_character.is_match(item).unwrap_or(false) => None,
            Some("*") => Some("0"),
            Some("+") => Some("1"),
            _ => found.name("least").map(|least| least.as_str()),
        };
        let Some(least) = least else {
            return found[0].to_owned();
        };
        // In an atomic group the item is looped over, and not compiled once for each repeat.
        let (one, rest) = (format!("(?>{item})"), stride - 1);
        format!("{one}{{{least}}}(?:{one}{{{stride}}})*{one}{{0,{rest}}}")
    };
    Ok(Regex::new(ITEM)?.try_replacen(pattern, 0, respell)?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_patient_search_finds_the_same() {
        let patterns = [
            r"(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
            r"^\w+|\d{2,}(?=a)| +(?=\S)|.*$",
            r"(?=(\d{3})+(?!\d))",
            r"a*(?!1)",
            r"\G1{2}|a",
            r"[]+[a]]+1|\]+\++|\x61+\u00e9*(?<!aa)",
            r"a+?1|\s++|(?:a1)+(?!a)|(é)\1+|1{2}+",
        ];
        let (mut random, letters) = (
            fastrand::Rng::with_seed(3),
            ['a', ' ', '1', '\n', 'é', ']', '+'],
        );
        for pattern in patterns {
            let regex = SplitRegex::new(pattern).unwrap();
            for _ in 0..10 {
                let mut run = |_| {
                    let letter = letters[random.usize(..letters.len())];
                    std::iter::repeat_n(letter, random.usize(1..9))
                };
                let text: String = (0..200).flat_map(&mut run).collect();
                assert_eq!(
                    regex.find_patiently(&text, 3).unwrap(),
                    (&regex.0).find_matches(&text).unwrap(),
                    "{pattern} on {text:?}"
                );
            }
        }
    }
}
