//! A code of one byte for each character, by the sets that hold it.

use regex_syntax::hir::ClassUnicode;
use tk_encode::utils::byte_level::BYTES_CHAR_LOOKUP;

use super::bits::ones;
use crate::base::vectors::{Bytes64, Vectors};

/// What a step takes for one character.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TextForm {
    Utf8,
    /// After ByteLevel, each byte is the character that stands for it.
    MappedBytes,
}

/// A bit for each of a list of sets.
pub type Membership = u128;

const PLANE: usize = 1 << 16;

pub struct Alphabet {
    form: TextForm,
    /// The codes of the first characters, or of the bytes.
    near: Box<[u8; PLANE]>,
    /// Where each range of characters starts, and its code.
    ranges: Vec<(u32, u8)>,
}

impl Alphabet {
    /// There are no more `sets` than a `Membership` has bits.
    pub fn new(
        sets: &[ClassUnicode],
        form: TextForm,
        mut code_of: impl FnMut(Membership) -> u8,
    ) -> Self {
        let mut changes: Vec<(u32, Membership)> = vec![(0, 0)];
        for (index, set) in sets.iter().enumerate() {
            for range in set.ranges() {
                changes.push((range.start().into(), 1 << index));
                changes.push((u32::from(range.end()) + 1, 1 << index));
            }
        }
        changes.sort_by_key(|change| change.0);
        let (mut ranges, mut membership) = (Vec::new(), 0);
        for together in changes.chunk_by(|a, b| a.0 == b.0) {
            together.iter().for_each(|change| membership ^= change.1);
            ranges.push((together[0].0, code_of(membership)));
        }

        let mut near: Box<[u8; PLANE]> = bytemuck::zeroed_box();
        if form == TextForm::MappedBytes {
            for (code, character) in near.iter_mut().zip(BYTES_CHAR_LOOKUP.iter()) {
                *code = search(&ranges, u32::from(*character));
            }
        } else {
            let mut end = PLANE;
            for &(start, code) in ranges.iter().rev() {
                let start = PLANE.min(start as usize);
                near[start..end].fill(code);
                end = start;
            }
        }
        Self { form, near, ranges }
    }

    /// The codes of the bytes that are characters by themselves.
    pub fn of_single_bytes(&self) -> &[u8] {
        match self.form {
            TextForm::Utf8 => &self.near[..128],
            TextForm::MappedBytes => &self.near[..256],
        }
    }

    /// The codes of a block, and 0 for the bytes that continue a character. `rest` is the text from
    /// the block on.
    #[inline(always)]
    pub fn spell(&self, vectors: Vectors, block: &Bytes64, rest: &[u8], out: &mut Bytes64) {
        *out = vectors.translate(block, &self.near.as_chunks().0[0]);
        match self.form {
            TextForm::Utf8 => self.overwrite(vectors.between(block, 0xc0, 0xff), rest, out),
            TextForm::MappedBytes => {
                for at in ones(vectors.between(block, 0x80, 0xff)) {
                    out[at] = self.near[usize::from(block[at])];
                }
            }
        }
    }

    /// Writes the codes of the characters beyond ASCII that start at the bits `leads` of `text`.
    #[inline(always)]
    pub fn overwrite(&self, leads: u64, text: &[u8], out: &mut Bytes64) {
        for at in ones(leads) {
            let bytes = match text[at..].first_chunk() {
                Some(bytes) => *bytes,
                None => padded(&text[at..]),
            };
            let [first, second, third, fourth] = bytes.map(u32::from);
            let of_two = (first & 0x1f) << 6 | second & 0x3f;
            let of_three = of_two << 6 | third & 0x3f;
            out[at] = if first < 0xf0 {
                let character = std::hint::select_unpredictable(first < 0xe0, of_two, of_three);
                self.near[character as usize % PLANE]
            } else {
                search(&self.ranges, (of_three & 0x7fff) << 6 | fourth & 0x3f)
            };
        }
    }
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; 4] {
    std::array::from_fn(|at| bytes.get(at).map_or(0, |byte| *byte))
}

#[inline(never)]
fn search(ranges: &[(u32, u8)], character: u32) -> u8 {
    ranges[ranges.partition_point(|range| range.0 <= character) - 1].1
}
