//! What each character adds to a word. This is format, so it rests on the crates' Unicode tables
//! and never on the compiler's.

use std::ops::RangeInclusive;

use once_cell::race::OnceBox;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};
use unicode_normalization::char::decompose_compatible;

/// What a character does once it is decomposed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WordPart {
    Separator,
    /// A letter or digit, which forms a word with its neighbours.
    Letter(char),
    /// A letter or digit that is a word by itself.
    Alone(char),
    /// A vowel sign or the like, which belongs to the character before it.
    Sign(char),
}

/// The blocks of Chinese, Japanese and Korean, and of other scripts that have no spaces.
const UNSPACED: [RangeInclusive<char>; 8] = [
    '\u{0e00}'..='\u{0eff}',   // Thai and Lao
    '\u{1000}'..='\u{109f}',   // Myanmar
    '\u{1100}'..='\u{115f}',   // The first letters of Hangul syllables
    '\u{1780}'..='\u{17ff}',   // Khmer
    '\u{3000}'..='\u{a4cf}',   // Kana, Bopomofo, Han and Yi
    '\u{f900}'..='\u{faff}',   // Han
    '\u{1aff0}'..='\u{1b2ff}', // Kana
    '\u{20000}'..='\u{3ffff}', // Han
];

struct CharacterSets {
    /// Later characters are separators, so that newer tables give the same words.
    assigned: ClassUnicode,
    ignored: ClassUnicode,
    signs: ClassUnicode,
    letters: ClassUnicode,
    unfolded: ClassUnicode,
}

fn sets() -> &'static CharacterSets {
    static SETS: OnceBox<CharacterSets> = OnceBox::new();
    SETS.get_or_init(|| Box::new(new_sets()))
}

fn new_sets() -> CharacterSets {
    let accents = r"[\p{M}&&[\u0300-\u077f\u0870-\u08ff\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u309a\ufb1e-\ufe2f]]";
    let apostrophes_and_tatweel = r"'\u02bc\u2018\u2019\u0640";
    let invisible = r"\p{Default_Ignorable_Code_Point}";
    CharacterSets {
        assigned: set(r"\p{Age=16.0}"),
        ignored: set(&format!("[{accents}{apostrophes_and_tatweel}{invisible}]")),
        // With the vowels and last letters of Hangul syllables.
        signs: set(r"[\p{M}\u1160-\u11ff]"),
        letters: set(r"[\p{L}\p{N}]"),
        unfolded: set(r"\p{Changes_When_Casefolded}"),
    }
}

fn set(pattern: &str) -> ClassUnicode {
    match regex_syntax::parse(pattern).map(|parsed| parsed.into_kind()) {
        Ok(HirKind::Class(Class::Unicode(class))) => class,
        _ => unreachable!("the patterns are constants"),
    }
}

fn holds(set: &ClassUnicode, character: char) -> bool {
    let ranges = set.ranges();
    let place = ranges.partition_point(|range| range.end() < character);
    ranges.get(place).is_some_and(|it| it.start() <= character)
}

/// Visits nothing for a character that is ignored, and several parts for one such as `ﬁ`.
pub fn visit_parts(character: char, mut visit: impl FnMut(WordPart)) {
    if !holds(&sets().assigned, character) {
        return visit(WordPart::Separator);
    }
    decompose_compatible(character, |part| match part {
        'ß' | 'ẞ' => [WordPart::Letter('s'); 2].into_iter().for_each(&mut visit),
        // Its capital is `I`.
        'ı' => visit(WordPart::Letter('i')),
        _ if holds(&sets().ignored, part) => {}
        _ if holds(&sets().signs, part) => visit(WordPart::Sign(part)),
        _ if !holds(&sets().letters, part) => visit(WordPart::Separator),
        _ if UNSPACED.iter().any(|block| block.contains(&part)) => visit(WordPart::Alone(part)),
        _ => visit(WordPart::Letter(folded(part))),
    });
}

/// Unicode's simple case folding.
fn folded(letter: char) -> char {
    if !holds(&sets().unfolded, letter) {
        return letter;
    }
    let mut cases = ClassUnicode::new([ClassUnicodeRange::new(letter, letter)]);
    cases.case_fold_simple();
    let mut cases = cases.iter().flat_map(|range| range.start()..=range.end());
    let found = cases.find(|&case| !holds(&sets().unfolded, case));
    found.unwrap_or(letter)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// If a newer crate changes this, it changes which documents bales hold. Keep the older one.
    #[test]
    fn every_character_is_fixed() {
        let mut hasher = blake3::Hasher::new();
        for character in '\0'..=char::MAX {
            visit_parts(character, |part| {
                let (kind, letter) = match part {
                    WordPart::Separator => (0, ' '),
                    WordPart::Letter(letter) => (1, letter),
                    WordPart::Alone(letter) => (2, letter),
                    WordPart::Sign(sign) => (3, sign),
                };
                for number in [character.into(), kind, u32::from(letter)] {
                    hasher.update(&number.to_le_bytes());
                }
            });
        }
        assert_eq!(&hasher.finalize().to_hex()[..16], "5b1f9a782073c73f");
    }
}
