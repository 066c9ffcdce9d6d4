//! The classes of characters that the known patterns tell apart, as masks over a block.

use super::alphabet::{Alphabet, Membership, TextForm};
use super::bits::Carry;
use super::syntax::set_of;
use crate::base::error::Unencodable;
use crate::base::vectors::{Bytes64, Vectors};

const SYMBOL: u8 = 0;
/// Bytes that no text has.
const CASELESS: u8 = 0xfe;
const MARK: u8 = 0xff;

/// Each has a bit for every byte of its characters.
pub struct Classes {
    pub upper: u64,
    pub lower: u64,
    /// The letters without case, and the marks where those count as letters.
    pub caseless: u64,
    /// The first bytes of those marks.
    pub mark: u64,
    pub digit: u64,
    pub white: u64,
    pub space: u64,
    /// `\r` and `\n`.
    pub newline: u64,
    pub apostrophe: u64,
    pub slash: u64,
    /// The bytes of a character after its first.
    pub continuation: u64,
}

/// Gives each character beyond ASCII a byte of its class to stand in for it.
pub fn stand_ins(marks_are_letters: bool) -> Result<Alphabet, Unencodable> {
    let classes = [
        (r"[\p{Lu}\p{Lt}]", b'A'),
        (r"\p{Ll}", b'a'),
        (r"[\p{Lm}\p{Lo}]", CASELESS),
        (r"\p{M}", if marks_are_letters { MARK } else { SYMBOL }),
        (r"\p{N}", b'0'),
        (r"\s", b'\t'),
    ];
    let sets: Result<Vec<_>, _> = classes.iter().map(|class| set_of(class.0)).collect();
    let stand_in = |membership: Membership| {
        let class = classes.get(membership.trailing_zeros() as usize);
        class.map_or(SYMBOL, |class| class.1)
    };
    Ok(Alphabet::new(&sets?, TextForm::Utf8, stand_in))
}

/// Classes the blocks of one text, in order.
pub struct Classifier<'a> {
    stand_ins: &'a Alphabet,
    carries: [Carry; 5],
}

impl<'a> Classifier<'a> {
    #[inline(always)]
    pub fn new(stand_ins: &'a Alphabet) -> Self {
        Self {
            stand_ins,
            carries: Default::default(),
        }
    }

    /// `rest` is the text from the block on.
    #[inline(always)]
    pub fn classes(&mut self, vectors: Vectors, block: &Bytes64, rest: &[u8]) -> Classes {
        if vectors.between(block, 0x80, 0xff) == 0 {
            return Classes::of_ascii(vectors, block);
        }
        let mut plain = *block;
        self.stand_ins.overwrite(vectors, block, rest, &mut plain);
        let firsts = Classes::of_ascii(vectors, &plain);
        let continuation = vectors.between(block, 0x80, 0xbf);
        let [upper, lower, caseless, digit, white] = &mut self.carries;
        Classes {
            upper: upper.spread(firsts.upper, continuation),
            lower: lower.spread(firsts.lower, continuation),
            caseless: caseless.spread(vectors.between(&plain, CASELESS, MARK), continuation),
            mark: vectors.equal(&plain, MARK),
            digit: digit.spread(firsts.digit, continuation),
            white: white.spread(firsts.white, continuation),
            continuation,
            ..firsts
        }
    }
}

impl Classes {
    #[inline(always)]
    fn of_ascii(vectors: Vectors, block: &Bytes64) -> Self {
        let space = vectors.equal(block, b' ');
        Self {
            upper: vectors.between(block, b'A', b'Z'),
            lower: vectors.between(block, b'a', b'z'),
            caseless: 0,
            mark: 0,
            digit: vectors.between(block, b'0', b'9'),
            white: space | vectors.between(block, b'\t', b'\r'),
            space,
            newline: vectors.equal(block, b'\n') | vectors.equal(block, b'\r'),
            apostrophe: vectors.equal(block, b'\''),
            slash: vectors.equal(block, b'/'),
            continuation: 0,
        }
    }

    #[inline(always)]
    pub fn letter(&self) -> u64 {
        self.upper | self.lower | self.caseless
    }

    /// Neither letters nor digits nor whitespace.
    #[inline(always)]
    pub fn symbol(&self) -> u64 {
        !(self.letter() | self.digit | self.white)
    }
}
