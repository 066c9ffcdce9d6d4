//! Whitespace-delimited words, for the pipelines where each provably encodes on its own. Caching
//! those skips normalising and splitting, which is most of WordPiece's and Unigram's time.
//!
//! The proof has two parts. The normalisers must act on each side of a separator independently and
//! leave it whitespace: the ones allowed here map single characters, combining sequences (which a
//! separator neither joins nor composes with) or graphemes. And the first split must be at
//! whitespace, and drop it.

use tk_encode::SplitDelimiterBehavior::MergedWithNext;
use tk_encode::normalizers::metaspace::PrependBehavior;
use tk_encode::pipeline::{
    PipelineNormalizer, PipelinePreTokenizer, PipelineTokenizer, Span, normalize_all,
};
use tk_encode::pre_tokenizers::split::SplitPattern;
use wide::u8x16;

use crate::base::lanes::{blocks, mask};
use crate::base::memory;

const SEPARATORS: [&str; 3] = [" ", "\n", "\t"];

pub struct Words {
    /// SentencePiece's normaliser maps whole graphemes, and a space can be part of one.
    by_graphemes: bool,
}

impl Words {
    pub fn new(engine: &PipelineTokenizer) -> Option<Self> {
        use PipelineNormalizer as N;
        use PipelinePreTokenizer as P;
        let first_split = match engine.get_pre_tokenizer() {
            P::Sequence(steps) => steps.pre_tokenizers().first()?,
            step => step,
        };
        let normalizers = match (engine.get_normalizers(), first_split) {
            (all, P::Bert(_) | P::Whitespace(_) | P::WhitespaceSplit(_)) => all,
            // This is how the engine spells WhitespaceSplit followed by Metaspace.
            ([earlier @ .., N::Metaspace(meta)], P::Split(split))
                if meta.drop_whitespace()
                    && meta.prepend() == PrependBehavior::Always
                    && split.pattern == SplitPattern::String(meta.delimiter().into())
                    && split.behavior == MergedWithNext
                    && !split.invert =>
            {
                earlier
            }
            _ => return None,
        };
        let by_graphemes = matches!(normalizers.first(), Some(N::Precompiled(_)));
        let is_local = normalizers[usize::from(by_graphemes)..]
            .iter()
            .all(|normalizer| {
                matches!(
                    normalizer,
                    N::Bert(_)
                        | N::Lowercase(_)
                        | N::StripAccents(_)
                        | N::NFC(_)
                        | N::NFD(_)
                        | N::NFKC(_)
                        | N::NFKD(_)
                )
            });
        let stays_whitespace = SEPARATORS.iter().all(|separator| {
            normalize_all(normalizers, separator, 0)
                .is_ok_and(|found| SEPARATORS.contains(&&*found))
        });
        (is_local && stays_whitespace).then_some(Self { by_graphemes })
    }

    pub fn find(&self, text: &str, words: &mut Vec<Span>) {
        between_separators(text.as_bytes(), words);
        if !self.by_graphemes || text.is_ascii() && !text.contains('\r') {
            return;
        }
        let starts_clean = |word: &Span| {
            text[word.start as usize..]
                .chars()
                .next()
                .is_none_or(stands_alone)
        };
        let ends_clean = |word: &Span| {
            text[..word.end as usize]
                .chars()
                .next_back()
                .is_none_or(stands_alone)
        };
        words.dedup_by(|next, word| {
            let joined = !ends_clean(word) || !starts_clean(next);
            word.end = if joined { next.end } else { word.end };
            joined
        });
        if let Some(first) = words.first_mut().filter(|first| !starts_clean(first)) {
            first.start = 0;
        }
        if let Some(last) = words.last_mut().filter(|last| !ends_clean(last)) {
            last.end = text.len() as u32;
        }
    }
}

/// Common characters that never share a grapheme with a separator beside them.
fn stands_alone(character: char) -> bool {
    matches!(character,
        '\0'..='\x0c' | '\x0e'..='\u{2ff}' | '\u{370}'..='\u{482}' | '\u{48a}'..='\u{58f}'
        | '\u{5d0}'..='\u{5f4}' | '\u{61d}'..='\u{64a}' | '\u{904}'..='\u{939}' | '\u{1e00}'..='\u{200b}'
        | '\u{2010}'..='\u{20cf}' | '\u{2100}'..='\u{2bff}' | '\u{3000}'..='\u{3029}'
        | '\u{3041}'..='\u{3096}' | '\u{30a0}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' | '\u{ff01}'..='\u{ff9d}')
}

fn between_separators(text: &[u8], words: &mut Vec<Span>) {
    words.clear();
    let (mut start, mut after_separator) = (0, 1);
    blocks(text, b' ', |block, base| {
        let separators = mask(block, |bytes| {
            let is = |index: usize| bytes.simd_eq(u8x16::splat(SEPARATORS[index].as_bytes()[0]));
            is(0) | is(1) | is(2)
        });
        let before = separators << 1 | after_separator;
        let (mut starts, mut ends) = (!separators & before, separators & !before);
        let take = |bits: &mut u64| {
            let position = base as u32 + bits.trailing_zeros();
            *bits &= bits.wrapping_sub(1);
            position
        };
        memory::reserve(words, 64);
        if after_separator == 0 && ends != 0 {
            words.push(Span {
                start,
                end: take(&mut ends),
            });
        }
        while ends != 0 {
            words.push(Span {
                start: take(&mut starts),
                end: take(&mut ends),
            });
        }
        if starts != 0 {
            start = take(&mut starts);
        }
        after_separator = separators >> 63;
    });
}

#[cfg(test)]
mod tests {
    use unicode_segmentation::UnicodeSegmentation;

    use super::*;

    #[test]
    fn listed_characters_never_join_a_separator() {
        for character in ('\0'..=char::MAX).filter(|&c| stands_alone(c)) {
            for separator in SEPARATORS {
                let text = format!("{separator}{character}{separator}");
                assert_eq!(text.graphemes(true).count(), 3, "{character:?}");
            }
        }
    }

    #[test]
    fn finds_what_split_finds() {
        let (mut random, mut words) = (fastrand::Rng::with_seed(6), Vec::new());
        for _ in 0..5000 {
            let rarity = random.usize(4..200);
            let pick = |_| {
                *[' ', '\n', '\t']
                    .get(random.usize(..rarity))
                    .unwrap_or(&'x')
            };
            let text: String = (0..fastrand::Rng::with_seed(rarity as u64).usize(..300))
                .map(pick)
                .collect();
            between_separators(text.as_bytes(), &mut words);
            let found: Vec<&str> = words.iter().map(|word| &text[word.range()]).collect();
            assert_eq!(found, text.split_ascii_whitespace().collect::<Vec<_>>());
        }
    }
}
