//! The patterns that most tokenizers have, as rules over masks of 64 bytes. Each matches all of a
//! text, so the rules only find where words start.

use super::alphabet::Alphabet;
use super::bits::{Bits, Carry, Grouping, Latest, TextBlocks};
use super::classes::{Classes, Classifier, stand_ins};
use super::cuts::Matches;
use crate::base::bits::ones;
use crate::base::error::Unencodable;
use crate::base::vectors::Vectors;

const GPT_2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const CONTRACTION: &str = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Gpt2,
    /// Any one character may lead a word, digits go in groups, and newlines end words.
    Llama3,
    /// Llama 3's, with marks as letters.
    Qwen35,
    /// Llama 3's, with marks as letters, cuts at changes of case, and no contractions.
    Tekken,
    /// Tekken's, with contractions as the ends of words.
    O200k,
}

/// Each spelling of a known pattern, with its family and the most digits in a word.
pub fn spellings() -> Vec<(String, Family, usize)> {
    let (lead, letter) = (r"[^\r\n\p{L}\p{N}]?", r"\p{L}");
    let upper = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]";
    let lower = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]";
    let cased = |end: &str| format!("{lead}{upper}*{lower}+{end}|{lead}{upper}+{lower}*{end}");
    let cased_rest = r" ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+";
    // The alternatives before the digits, and those after them.
    let forms = [
        (
            Family::Llama3,
            format!("{CONTRACTION}|{lead}{letter}+"),
            r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+",
        ),
        (
            Family::Llama3,
            format!("'(?i:[sdmt]|ll|ve|re)|{lead}+{letter}+"),
            r" ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]",
        ),
        (
            Family::Qwen35,
            format!(r"{CONTRACTION}|{lead}[\p{{L}}\p{{M}}]+"),
            r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+",
        ),
        (Family::Tekken, cased(""), cased_rest),
        (Family::O200k, cased(&format!("{CONTRACTION}?")), cased_rest),
    ];
    let mut all = vec![(GPT_2.to_owned(), Family::Gpt2, usize::MAX)];
    for (family, words, rest) in forms {
        for (repeat, digits) in [("", 1), ("{1,2}", 2), ("{1,3}", 3)] {
            let pattern = format!(r"{words}|\p{{N}}{repeat}|{rest}|\s+(?!\S)|\s+");
            all.push((pattern, family, digits));
        }
    }
    all
}

pub struct KnownPattern {
    family: Family,
    digits: usize,
    stand_ins: Alphabet,
}

/// The text has one of the rare things that the rules do not cover.
pub struct NotCovered;

impl KnownPattern {
    pub fn recognise(pattern: &str) -> Result<Option<Self>, Unencodable> {
        let Some((_, family, digits)) = spellings().into_iter().find(|it| it.0 == pattern) else {
            return Ok(None);
        };
        Ok(Some(Self {
            family,
            digits,
            stand_ins: stand_ins(!matches!(family, Family::Gpt2 | Family::Llama3))?,
        }))
    }

    /// Finds only `matches.edges`.
    #[inline(always)]
    pub fn find(
        &self,
        vectors: Vectors,
        text: &str,
        cuts: &Bits,
        matches: &mut Matches,
    ) -> Result<(), NotCovered> {
        let mut search = KnownSearch {
            vectors,
            text,
            cuts,
            starts: &mut matches.edges,
            apostrophes: &mut matches.inside,
        };
        let classifier = Classifier::new(&self.stand_ins);
        match self.family {
            Family::Gpt2 => search.like_gpt2(classifier),
            Family::Llama3 | Family::Qwen35 => {
                search.like_llama3::<false>(classifier, self.digits)?
            }
            Family::Tekken | Family::O200k => {
                search.like_llama3::<true>(classifier, self.digits)?
            }
        }
        match self.family {
            Family::Gpt2 => search.cut_after_contractions(false),
            Family::Llama3 | Family::Qwen35 => search.cut_after_contractions(true),
            Family::Tekken => {}
            Family::O200k => search.join_contractions()?,
        }
        Ok(())
    }
}

struct KnownSearch<'a> {
    vectors: Vectors,
    text: &'a str,
    cuts: &'a Bits,
    starts: &'a mut Bits,
    /// Those that may start a contraction.
    apostrophes: &'a mut Bits,
}

impl KnownSearch<'_> {
    #[inline(always)]
    fn like_gpt2(&mut self, mut classifier: Classifier) {
        let text = self.text.as_bytes();
        let blocks = TextBlocks::new(text);
        let [mut letters, mut digits, mut symbols] = [Carry::default(); 3];
        let [mut whites, mut spaces, mut continuations] = [Carry::default(); 3];
        for (index, cuts) in self.cuts.masks.iter().enumerate() {
            let is = classifier.classes(self.vectors, blocks.get(index), &text[index * 64..]);
            let after = |carry: &mut Carry, mask| carry.after(mask) & !cuts;
            let opens = |carry: &mut Carry, mask| mask & !after(carry, mask);
            let runs = opens(&mut letters, is.letter())
                | opens(&mut digits, is.digit)
                | opens(&mut symbols, is.symbol());
            let after_white = after(&mut whites, is.white);
            let starts = runs & !after(&mut spaces, is.space) | is.white & !after_white;
            self.starts.masks[index] = starts;
            self.apostrophes.masks[index] = starts & is.apostrophe;
            let after_wide = continuations.after(is.continuation);
            self.start_at_last_white(index, after_white & !is.white, after_wide);
        }
    }

    #[inline(always)]
    fn like_llama3<const BY_CASE: bool>(
        &mut self,
        mut classifier: Classifier,
        most_digits: usize,
    ) -> Result<(), NotCovered> {
        let text = self.text.as_bytes();
        let blocks = TextBlocks::new(text);
        let [mut letters, mut digits, mut spaces, mut blanks] = [Carry::default(); 4];
        let [mut symbols, mut tails, mut bodies, mut leaders, mut led] = [Carry::default(); 5];
        let [mut breaks, mut indents, mut indented] = [Carry::default(); 3];
        let mut continuations = Carry::default();
        let (mut groups, mut latest_indent) = (Grouping::new(most_digits), Latest::default());
        let mut cases = CaseChanges::default();
        for (index, &cuts) in self.cuts.masks.iter().enumerate() {
            let is = classifier.classes(self.vectors, blocks.get(index), &text[index * 64..]);
            let after = |carry: &mut Carry, mask| carry.after(mask) & !cuts;

            // A word of symbols has a body, and a tail that starts with a newline.
            let after_symbol = after(&mut symbols, is.symbol());
            let in_tails = if BY_CASE {
                is.newline | is.slash
            } else {
                is.newline
            };
            let tail = tails.spread(after_symbol & is.newline, in_tails & !cuts);
            let body = is.symbol() & !tail;
            let symbol_starts = body & !after(&mut bodies, body) & !after(&mut spaces, is.space);

            // Letters take the blank before them, or a symbol that would start a word.
            let blank = is.white & !is.newline;
            let after_blank = after(&mut blanks, blank);
            let after_leader = after(&mut led, leaders.spread(symbol_starts, is.continuation));
            let after_letter = after(&mut letters, is.letter());
            let letter_starts = is.letter() & !(after_letter | after_blank | after_leader);

            let numbers = is.digit & !after(&mut digits, is.digit);
            let digit_starts = groups.starts(is.digit, numbers, is.continuation);

            // Whitespace is cut after its last newline, so each indent starts a word for now.
            let after_break = after(&mut breaks, is.newline & !tail);
            let indent_starts = blank & after_break;
            let white_starts = is.white & !tail & !(after_blank | after_break) | indent_starts;

            self.starts.masks[index] = symbol_starts | letter_starts | digit_starts | white_starts;
            let after_indent = after(&mut indented, indents.spread(indent_starts, blank & !cuts));
            latest_indent.before_each(after_indent & is.newline, indent_starts, index, |at| {
                self.starts.remove(at);
            });
            let after_wide = continuations.after(is.continuation);
            self.start_at_last_white(index, after_blank & !is.white, after_wide);

            if BY_CASE {
                // Such a mark may go with the symbols or with the letters.
                if is.mark & after_symbol != 0 {
                    return Err(NotCovered);
                }
                cases.find(&is, cuts, index, self.starts);
                self.apostrophes.masks[index] = is.apostrophe & after_letter;
            } else {
                self.apostrophes.masks[index] = is.apostrophe & symbol_starts;
            }
        }
        Ok(())
    }

    /// The last character of some whitespace leads the next word, or stands alone. `ends` are the
    /// bytes after such characters, and `after_wide` those after any of several bytes.
    #[inline(always)]
    fn start_at_last_white(&mut self, index: usize, ends: u64, after_wide: u64) {
        let narrow = ends & !after_wide;
        self.starts.masks[index] |= narrow >> 1;
        self.starts.masks[index.saturating_sub(1)] |= narrow << 63;
        for bit in ones(ends & after_wide) {
            let last_byte = index * 64 + bit - 1;
            self.starts.insert(self.text.floor_char_boundary(last_byte));
        }
    }

    /// Where the contraction ends that starts at this apostrophe, if any does.
    #[inline(always)]
    fn contraction_end(&self, at: usize, any_case: bool) -> Option<usize> {
        let rest = &self.text.as_bytes()[at + 1..];
        let letter = |index: usize| match rest.get(index) {
            Some(byte) if any_case => byte.to_ascii_lowercase(),
            byte => byte.map_or(0, |byte| *byte),
        };
        let length = match [letter(0), letter(1)] {
            [b's' | b't' | b'm' | b'd', _] => 1,
            [b'r' | b'v', b'e'] | [b'l', b'l'] => 2,
            // The long s, `ſ`.
            [0xc5, 0xbf] if any_case => 2,
            _ => return None,
        };
        let is_cut = self.cuts.has(at + 1) || self.cuts.has(at + length);
        (!is_cut).then_some(at + 1 + length)
    }

    #[inline(always)]
    fn cut_after_contractions(&mut self, any_case: bool) {
        for at in self.apostrophes.places() {
            if let Some(end) = self.contraction_end(at, any_case) {
                self.starts.remove(at + 1);
                self.starts.insert(end);
            }
        }
    }

    #[inline(always)]
    fn join_contractions(&mut self) -> Result<(), NotCovered> {
        let mut last_end = 0;
        for at in self.apostrophes.places() {
            // A word takes only one.
            if let Some(end) = self.contraction_end(at, true).filter(|_| at != last_end) {
                // The case of the contraction must not count for letters without case after it.
                if self.text[end..].starts_with(|next: char| !next.is_ascii()) {
                    return Err(NotCovered);
                }
                self.starts.remove(at);
                self.starts.remove(end - 1);
                self.starts.insert(end);
                last_end = end;
            }
        }
        Ok(())
    }
}

/// A word of letters is upper case and then lower case, and letters without case count as both.
#[derive(Default)]
struct CaseChanges {
    carries: [Carry; 5],
    latest_capitals: Latest,
}

impl CaseChanges {
    #[inline(always)]
    fn find(&mut self, is: &Classes, cuts: u64, index: usize, starts: &mut Bits) {
        let [lowers, lowered, neutrals, capitals, capitalised] = &mut self.carries;
        let lower_part = lowers.spread(is.lower, is.caseless & !cuts);
        starts.masks[index] |= is.upper & lowered.after(lower_part);
        // With no lower case to come, a word ends at its last letter without case.
        let opens = is.upper & neutrals.after(is.caseless & !lower_part) & !cuts;
        let after_capitals = capitalised.after(capitals.spread(opens, is.upper & !cuts));
        let ends = after_capitals & (!is.letter() | cuts);
        self.latest_capitals
            .before_each(ends, opens, index, |at| starts.insert(at));
    }
}
