//! The rare texts on which the engine's built-in splitters differ from their patterns.

use tk_encode::pipeline::PipelinePreTokenizer as Step;
use tk_encode::utils::Grammar;
use wide::u8x16;

use crate::base::lanes::between;

/// Tells whether a text must be split by the pattern itself.
pub type IsMisread = fn(&str) -> bool;

pub fn test_for(step: &Step) -> Option<IsMisread> {
    let test: IsMisread = match step {
        Step::Sequence(steps) if steps.is_deepseek() => |text| holds(text, is_unassigned_kana),
        Step::Split(split) => match split.grammar()? {
            Grammar::Gpt2 => return None,
            Grammar::Cl100k { .. } => |text| holds(text, is_long_s_contraction),
            Grammar::Tekken => |text| holds(text, is_pharyngeal),
            Grammar::O200k => {
                |text| holds(text, |at| is_long_s_contraction(at) | is_pharyngeal(at))
            }
            Grammar::Kimi => |text| {
                holds(text, |at| {
                    is_long_s_contraction(at) | is_pharyngeal(at) | is_han_but_no_letter(at)
                })
            },
        },
        _ => return None,
    };
    Some(test)
}

/// The first, second and third byte from each of sixteen places in a row.
type Triples = [u8x16; 3];

/// Whether any three bytes in a row pass `test`, which none of ASCII do.
#[inline(always)]
fn holds(text: &str, test: impl Fn(Triples) -> u8x16) -> bool {
    let passes = |block: &[u8; 66]| {
        let from = |at: usize| u8x16::from_array(block[at..at + 16].try_into().unwrap());
        // What the tests look for is beyond ASCII by its second byte.
        let is_ascii = !(from(1) | from(17) | from(33) | from(49)).any();
        let mut found = u8x16::ZERO;
        if !is_ascii {
            for at in [0, 16, 32, 48] {
                found |= test([from(at), from(at + 1), from(at + 2)]);
            }
        }
        found.any()
    };
    let mut rest = text.as_bytes();
    while let Some(block) = rest.first_chunk() {
        if passes(block) {
            return true;
        }
        rest = &rest[64..];
    }
    let mut last = [0; 66];
    last[..rest.len()].copy_from_slice(rest);
    passes(&last)
}

#[inline(always)]
fn is(bytes: u8x16, byte: u8) -> u8x16 {
    bytes.simd_eq(u8x16::splat(byte))
}

/// `'ſ`, which is `'s` where case is ignored.
#[inline(always)]
fn is_long_s_contraction([a, b, c]: Triples) -> u8x16 {
    is(a, b'\'') & is(b, 0xc5) & is(c, 0xbf)
}

/// `ʕ`, which was lower case until Unicode 17.
#[inline(always)]
fn is_pharyngeal([a, b, _]: Triples) -> u8x16 {
    is(a, 0xca) & is(b, 0x95)
}

/// U+3040, U+3097 and U+3098, which the engine takes for punctuation.
#[inline(always)]
fn is_unassigned_kana([a, b, c]: Triples) -> u8x16 {
    is(a, 0xe3) & (is(b, 0x81) & is(c, 0x80) | is(b, 0x82) & between(c, 0x97, 0x98))
}

/// The engine gives these to `\p{Han}` even where a run of digits or symbols has reached them.
#[inline(always)]
fn is_han_but_no_letter([a, b, c]: Triples) -> u8x16 {
    // U+2E80 to U+2FFF.
    let is_radical = is(a, 0xe2) & between(b, 0xba, 0xbf);
    // U+3007, U+3021 to U+3029, and U+3038 to U+303A.
    let ends_numeral = is(c, 0x87) | between(c, 0xa1, 0xa9) | between(c, 0xb8, 0xba);
    // U+16FC0 to U+16FFF.
    let is_mark = is(a, 0xf0) & is(b, 0x96) & is(c, 0xbf);
    is_radical | is(a, 0xe3) & is(b, 0x80) & ends_numeral | is_mark
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_a_plain_search_finds_at_every_place() {
        for (before, after) in (0..140).flat_map(|before| [(before, 0), (before, 1), (before, 70)])
        {
            for middle in ["'ſ", "ſ", "'ž", "ʕ"] {
                let text = "a".repeat(before) + middle + &"a".repeat(after);
                assert_eq!(holds(&text, is_long_s_contraction), text.contains("'ſ"));
                assert_eq!(holds(&text, is_pharyngeal), text.contains('ʕ'));
            }
        }
    }
}
