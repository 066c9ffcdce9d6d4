//! Matches runs of one class of characters, such as digits.

use regex_syntax::hir::ClassUnicode;

use super::alphabet::{Alphabet, TextForm};
use super::bits::{Bits, Carry, Grouping, TextBlocks};
use super::cuts::Matches;
use crate::base::vectors::Vectors;

pub struct ClassRuns {
    /// The members that are one byte, as ranges.
    single_bytes: Vec<(u8, u8)>,
    /// Gives members the code 1. None where all are one byte.
    wide: Option<Alphabet>,
    /// The most characters in one match, if there is a limit.
    longest: Option<usize>,
}

impl ClassRuns {
    pub fn new(set: ClassUnicode, longest: Option<usize>, form: TextForm) -> Self {
        let has_wide = form == TextForm::Utf8 && !set.is_ascii();
        let alphabet = Alphabet::new(&[set], form, |is_member| is_member as u8);
        let mut single_bytes: Vec<(u8, u8)> = Vec::new();
        let codes = alphabet.of_single_bytes().iter().zip(0..=u8::MAX);
        for (_, byte) in codes.filter(|(code, _)| **code == 1) {
            match single_bytes.last_mut() {
                Some((_, high)) if *high + 1 == byte => *high = byte,
                _ => single_bytes.push((byte, byte)),
            }
        }
        Self {
            single_bytes,
            wide: has_wide.then_some(alphabet),
            longest,
        }
    }

    #[inline(always)]
    pub fn find(&self, vectors: Vectors, text: &[u8], cuts: &Bits, matches: &mut Matches) {
        let blocks = TextBlocks::new(text);
        let [mut member, mut character] = [Carry::default(); 2];
        let mut grouping = self.longest.map(Grouping::new);
        for (index, cuts) in cuts.masks.iter().enumerate() {
            let block = blocks.get(index);
            let (mut inside, mut continuations) = (0, 0);
            for &(low, high) in &self.single_bytes {
                inside |= vectors.between(block, low, high);
            }
            if let Some(wide) = &self.wide
                && vectors.between(block, 0x80, 0xff) != 0
            {
                let mut codes = [0; 64];
                wide.overwrite(vectors, block, &text[index * 64..], &mut codes);
                continuations = vectors.between(block, 0x80, 0xbf);
                inside |= character.spread(vectors.equal(&codes, 1), continuations);
            }
            let after = member.after(inside);
            let mut edges = inside ^ after;
            if let Some(grouping) = &mut grouping {
                edges |= grouping.starts(inside, inside & (!after | cuts), continuations);
            }
            matches.edges.masks[index] = edges;
            matches.inside.masks[index] = inside;
        }
    }
}
