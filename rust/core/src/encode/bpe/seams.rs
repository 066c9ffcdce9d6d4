//! Gives the cache words to work with where, as in Llama 2, no pre-tokenizer makes any. A text is
//! cut between two characters that no merge has on the two sides of its seam: nothing ever joins
//! across such a place, so each side merges alone.

use tk_encode::pipeline::Span;

use super::Script;
use crate::base::vectors::{Bytes64, Vectors};
use crate::encode::Unencodable;
use crate::encode::listing::MergeList;
use crate::encode::spaces::METASPACE;

/// The bit of the characters beyond ASCII, among those of `kind`.
const OTHER_KIND: u8 = 1 << 7;
/// Blocks of text whose words are handed on together.
const BATCH_BYTES: usize = 32 * 64;

/// One bit for an ASCII character. Finer kinds would allow few more cuts.
const fn kind(byte: u8) -> u8 {
    1 << match byte {
        b' ' => 0,
        b'\n' => 1,
        b'\t' | b'\r' => 2,
        b'a'..=b'z' => 3,
        b'A'..=b'Z' => 4,
        b'0'..=b'9' => 5,
        _ => 6,
    }
}

pub struct Seams {
    kinds: [u8; 128],
    /// For each ASCII character, the kinds that never join it from the right.
    apart: [u8; 128],
    /// The same for all other characters together.
    apart_from_others: u8,
    vectors: Vectors,
}

/// One thread's working memory.
#[derive(Default)]
pub struct SeamScratch {
    ends: Vec<u32>,
    words: Vec<Span>,
}

impl Seams {
    /// None if a merge takes a byte's `<0x..>` token, whose text does not tell its seam.
    pub fn new(merges: &MergeList, script: Script) -> Option<Self> {
        let mut seams = Self {
            kinds: std::array::from_fn(|byte| kind(byte as u8)),
            apart: [u8::MAX; 128],
            apart_from_others: u8::MAX,
            vectors: Vectors::best(),
        };
        let in_text = |letter: char| match letter {
            METASPACE if script == Script::Metaspace => usize::from(b' '),
            _ => letter as usize,
        };
        for [left, right, _] in merges.iter() {
            if left.starts_with("<0x") || right.starts_with("<0x") {
                return None;
            }
            let before = in_text(left.chars().next_back()?);
            let after = in_text(right.chars().next()?);
            let apart = seams.apart.get_mut(before);
            *apart.unwrap_or(&mut seams.apart_from_others) &=
                !seams.kinds.get(after).unwrap_or(&OTHER_KIND);
        }
        Some(seams)
    }

    /// Hands `visit` the words of `piece`, some hundreds at a time.
    pub fn for_each_batch(
        &self,
        text: &[u8],
        piece: Span,
        scratch: &mut SeamScratch,
        mut visit: impl FnMut(&[Span]) -> Result<(), Unencodable>,
    ) -> Result<(), Unencodable> {
        let SeamScratch { ends, words } = scratch;
        ends.resize(BATCH_BYTES + 64, 0);
        let mut start = piece.start;
        for from in piece.range().step_by(BATCH_BYTES) {
            let to = (from + BATCH_BYTES).min(piece.end as usize);
            // Each place is judged with the byte before it, and the first of a piece is no cut.
            let before = from.saturating_sub(1).max(piece.start as usize);
            let mut count = self.vectors.run(
                #[inline(always)]
                |vectors| self.find_cuts(vectors, &text[before..to], before, ends),
            );
            if to == piece.end as usize {
                ends[count] = piece.end;
                count += 1;
            }
            let Some(&last) = ends[..count].last() else {
                continue;
            };
            words.clear();
            words.push(Span {
                start,
                end: ends[0],
            });
            let neighbours = ends[..count].iter().zip(&ends[1..count]);
            words.extend(neighbours.map(|(&start, &end)| Span { start, end }));
            start = last;
            visit(words)?;
        }
        Ok(())
    }

    /// Writes the places of the cuts within `text`, which starts at `base`, and counts them.
    #[inline(always)]
    fn find_cuts(&self, vectors: Vectors, text: &[u8], base: usize, cuts: &mut [u32]) -> usize {
        let mut count = 0;
        for at in (1..text.len()).step_by(64) {
            let (lefts, rights) = (block(&text[at - 1..]), block(&text[at..]));
            let apart = vectors.translate(&lefts, &self.apart);
            let kinds = vectors.translate(&rights, &self.kinds);
            let mut allowed = [0; 64];
            for index in 0..64 {
                let is_other = [lefts[index] >= 0x80, rights[index] >= 0xc0].map(u8::from);
                let apart = apart[index] | is_other[0].wrapping_neg() & self.apart_from_others;
                allowed[index] = apart & (kinds[index] | is_other[1].wrapping_neg() & OTHER_KIND);
            }
            if let Some(room) = cuts[count..].first_chunk_mut() {
                count += vectors.places(!vectors.equal(&allowed, 0), (base + at) as u32, room);
            }
        }
        count
    }
}

/// The first bytes of `text`, filled up with one that no character starts with.
#[inline(always)]
fn block(text: &[u8]) -> Bytes64 {
    text.first_chunk().copied().unwrap_or_else(|| {
        let mut block = [0x80; 64];
        block[..text.len()].copy_from_slice(text);
        block
    })
}
