//! Whitespace-delimited words, for the pipelines where each provably encodes on its own. Caching
//! those skips normalising and splitting, which is most of WordPiece's and Unigram's time.
//!
//! The proof has two parts. The normalisers must act on each side of a separator independently and
//! leave it whitespace: the ones allowed here map single characters, combining sequences (which a
//! separator neither joins nor composes with) or graphemes. And the first split must be at
//! whitespace, and drop it.
//!
//! BERT's own two steps also set each punctuation mark and ideograph apart, whatever is beside it.
//! Cutting there too leaves far fewer distinct words.

use tk_encode::SplitDelimiterBehavior::MergedWithNext;
use tk_encode::normalizers::metaspace::PrependBehavior;
use tk_encode::pipeline::{
    PipelineNormalizer, PipelinePreTokenizer, PipelineTokenizer, Span, normalize_all,
};
use tk_encode::pre_tokenizers::split::SplitPattern;

use super::normalizing::is_local;
use crate::base::lanes::blocks;
use crate::base::memory;
use crate::base::vectors::Vectors;

const SEPARATORS: [&str; 3] = [" ", "\n", "\t"];
const ASCII_PUNCTUATION: [(u8, u8); 4] = [(b'!', b'/'), (b':', b'@'), (b'[', b'`'), (b'{', b'~')];

pub struct WhitespaceWords {
    /// SentencePiece's normaliser maps whole graphemes, and a space can be part of one.
    by_graphemes: bool,
    as_bert: bool,
    vectors: Vectors,
}

impl WhitespaceWords {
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
        let are_local = normalizers[usize::from(by_graphemes)..]
            .iter()
            .all(is_local);
        let stays_whitespace = SEPARATORS.iter().all(|separator| {
            normalize_all(normalizers, separator, 0)
                .is_ok_and(|found| SEPARATORS.contains(&&*found))
        });
        let as_bert = matches!((normalizers, first_split),
            ([N::Bert(step)], P::Bert(_)) if step.handle_chinese_chars);
        (are_local && stays_whitespace).then_some(Self {
            by_graphemes,
            as_bert,
            vectors: Vectors::best(),
        })
    }

    pub fn find(&self, text: &str, words: &mut Vec<Span>) {
        self.vectors.run(
            #[inline(always)]
            |vectors| between_separators(vectors, text.as_bytes(), self.as_bert, words),
        );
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

#[inline(always)]
fn between_separators(vectors: Vectors, text: &[u8], as_bert: bool, words: &mut Vec<Span>) {
    words.clear();
    // What the end of one block means for the start of the next.
    let (mut after_separator, mut after_loner, mut open) = (1, 0, None);
    let (mut starts, mut ends) = ([0; 64], [0; 64]);
    blocks(
        text,
        b' ',
        #[inline(always)]
        |block, base| {
            let separators = vectors.equal(block, b' ') | vectors.between(block, b'\t', b'\n');
            let (mut marks, mut ideographs) = (0, 0);
            if as_bert {
                for (low, high) in ASCII_PUNCTUATION {
                    marks |= vectors.between(block, low, high);
                }
                // The first bytes of U+5000 to U+9FFF.
                ideographs = vectors.between(block, 0xe5, 0xe9);
            }
            let cuts = marks | marks << 1 | ideographs | ideographs << 3 | after_loner;
            let before = separators << 1 | after_separator;
            let base = base as u32;
            let started = vectors.places(!separators & (before | cuts), base, &mut starts);
            let ended = vectors.places(!before & (separators | cuts), base, &mut ends);
            memory::reserve(words, 64);
            let mut ends = &ends[..ended];
            if let (Some(start), [end, rest @ ..]) = (open, ends) {
                words.push(Span { start, end: *end });
                (open, ends) = (None, rest);
            }
            words.extend(
                starts
                    .iter()
                    .zip(ends)
                    .map(|(&start, &end)| Span { start, end }),
            );
            open = open.or(starts[..started].get(ends.len()).copied());
            (after_separator, after_loner) = (separators >> 63, marks >> 63 | ideographs >> 61);
        },
    );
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
        let loners = ['!', '/', '@', '`', '~', '\u{5000}', '\u{9fff}'];
        let rare = [&[' ', '\n', '\t', '\u{4fff}', '\u{a000}'][..], &loners].concat();
        for vectors in Vectors::available().repeat(2000) {
            let (rarity, as_bert) = (random.usize(4..200), random.bool());
            let text: String = (0..random.usize(..300))
                .map(|_| *rare.get(random.usize(..rarity)).unwrap_or(&'x'))
                .collect();
            between_separators(vectors, text.as_bytes(), as_bert, &mut words);
            let found: Vec<&str> = words.iter().map(|word| &text[word.range()]).collect();
            let mut spaced = text.clone();
            for loner in loners.iter().filter(|_| as_bert) {
                spaced = spaced.replace(*loner, &format!(" {loner} "));
            }
            assert_eq!(found, Vec::from_iter(spaced.split_ascii_whitespace()));
        }
    }
}
