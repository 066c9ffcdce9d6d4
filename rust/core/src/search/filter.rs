//! Tells from the ids alone where a few bytes may end, at one look-up for each token.
//!
//! This is Shift-Or, taking a whole token at a step. A state has a bit for each prefix of the piece
//! that is sought, from the top down, which is 0 if the text so far ends with that prefix. A whole
//! match moves on through the bits below, so it still shows at the end of the token that holds it.

use crate::base::token::Dtype;
use crate::encode::Spellings;

/// Longer pieces would leave a match too few bits to move through.
const MOST_PIECE_BYTES: usize = 12;
/// A step has its token's length in these lowest bits. In a state they mean nothing.
const LENGTH: u32 = 0b11111;
const LOWEST_STATE_BIT: u32 = LENGTH + 1;
/// It clears every bit of the state, which reads as a match.
const ALWAYS_MATCHING: u32 = LENGTH;

pub struct TokenFilter {
    /// For each byte, a 1 for each place in the piece that has another byte.
    mismatches: [u32; 256],
    /// The bits of a state in which a 0 is a match.
    matches: u32,
    /// By id, the bits that the token sets, and its length.
    steps: Vec<u32>,
}

/// Where the filter stands in a text.
pub struct FilterState {
    now: u32,
    /// A bit is 0 if it has been so since the last answer.
    lately: u32,
}

impl TokenFilter {
    /// It looks for some piece of `sought`, which is not empty.
    pub fn new(sought: &[u8], spellings: &Spellings) -> Self {
        let piece = most_varied_piece(sought);
        let mismatches = std::array::from_fn(|byte| {
            let places = (0..piece.len()).filter(|&place| usize::from(piece[place]) != byte);
            places.map(|place| 1 << (31 - place)).sum()
        });
        let mut filter = Self {
            mismatches,
            matches: (u32::MAX >> (piece.len() - 1)) & !LENGTH,
            steps: Vec::new(),
        };
        let spelling = |id| spellings.of(id as u32, false).unwrap_or_default();
        filter.steps = (0..spellings.size())
            .map(|id| filter.step_for(spelling(id)))
            .collect();
        filter
    }

    fn after_bytes(&self, start: u32, bytes: &[u8]) -> FilterState {
        let (mut now, mut lately) = (start, u32::MAX);
        for &byte in bytes {
            now = (now >> 1) | self.mismatches[usize::from(byte)];
            lately &= now;
        }
        FilterState { now, lately }
    }

    fn step_for(&self, token: &[u8]) -> u32 {
        // From a state of zeros, which stands for any text before the token.
        let FilterState { now, lately } = self.after_bytes(0, token);
        if token.len() <= self.matches.count_ones() as usize {
            return (now & !LENGTH) | token.len() as u32;
        }
        // A match would move out of the state, so one is assumed wherever the token could end one.
        let whole_piece = 1 << self.matches.ilog2();
        let match_bits = match lately & whole_piece {
            0 => self.matches & !LOWEST_STATE_BIT,
            _ => self.matches,
        };
        (now & !self.matches) | match_bits | LENGTH
    }

    /// The state after a text's first token, which may be spelt as no other is.
    #[inline]
    pub fn start(&self, first_token: &[u8]) -> FilterState {
        self.after_bytes(u32::MAX, first_token)
    }

    /// Whether the piece may have ended since the last answer, if the text goes on with `stored`.
    /// An id outside the vocabulary counts as that, so that decoding meets it.
    #[inline]
    pub fn passes(&self, state: &mut FilterState, dtype: Dtype, stored: &[u8]) -> bool {
        let FilterState {
            mut now,
            mut lately,
        } = *state;
        dtype.zip(stored, std::iter::repeat(()), |id, ()| {
            let step = *self.steps.get(id as usize).unwrap_or(&ALWAYS_MATCHING);
            now = (now >> (step & LENGTH)) | step;
            lately &= now;
        });
        (state.now, state.lately) = (now, u32::MAX);
        !lately & self.matches != 0
    }
}

/// Such a piece is likely to be rare, unlike an indentation or a rule of dashes.
fn most_varied_piece(sought: &[u8]) -> &[u8] {
    let variety = |piece: &&[u8]| {
        let is_new = |&place: &usize| !piece[..place].contains(&piece[place]);
        (0..piece.len()).filter(is_new).count()
    };
    let pieces = sought.windows(MOST_PIECE_BYTES);
    pieces.max_by_key(variety).unwrap_or(sought)
}
