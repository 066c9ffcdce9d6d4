//! A code of one byte for each character, by the sets that hold it.

use regex_syntax::hir::ClassUnicode;
use tk_encode::utils::byte_level::BYTES_CHAR_LOOKUP;

use crate::base::backports::array_windows;
use crate::base::bits::ones;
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

/// So many that whatever four bytes spell needs no check. Pages of zeros are never touched.
const CODES: usize = 1 << 21;

pub struct Alphabet {
    form: TextForm,
    /// By character, or by byte where those are mapped.
    codes: Box<[u8; CODES]>,
}

impl Alphabet {
    /// There are no more `sets` than a `Membership` has bits.
    pub fn new(
        sets: &[ClassUnicode],
        form: TextForm,
        mut code_of: impl FnMut(Membership) -> u8,
    ) -> Self {
        let mut changes: Vec<(usize, Membership)> = vec![(0, 0), (char::MAX as usize + 1, 0)];
        for (index, set) in sets.iter().enumerate() {
            for range in set.ranges() {
                changes.push((range.start() as usize, 1 << index));
                changes.push((range.end() as usize + 1, 1 << index));
            }
        }
        changes.sort_by_key(|change| change.0);
        let (mut codes, mut membership) = (bytemuck::zeroed_box::<[u8; CODES]>(), 0);
        for &[(start, change), (end, _)] in array_windows(&changes) {
            membership ^= change;
            if start < end
                && let code @ 1.. = code_of(membership)
            {
                codes[start..end].fill(code);
            }
        }
        if form == TextForm::MappedBytes {
            let of_bytes = BYTES_CHAR_LOOKUP.map(|character| codes[character as usize]);
            codes[..256].copy_from_slice(&of_bytes);
        }
        Self { form, codes }
    }

    /// The codes of the bytes that are characters by themselves.
    pub fn of_single_bytes(&self) -> &[u8] {
        match self.form {
            TextForm::Utf8 => &self.codes[..128],
            TextForm::MappedBytes => &self.codes[..256],
        }
    }

    /// The codes of a block, and 0 for the bytes that continue a character. `rest` is the text from
    /// the block on.
    #[inline(always)]
    pub fn spell(&self, vectors: Vectors, block: &Bytes64, rest: &[u8], out: &mut Bytes64) {
        *out = vectors.translate(block, &self.codes.as_chunks().0[0]);
        match self.form {
            TextForm::Utf8 => self.overwrite(vectors, block, rest, out),
            TextForm::MappedBytes => {
                for at in ones(vectors.between(block, 0x80, 0xff)) {
                    out[at] = self.codes[usize::from(block[at])];
                }
            }
        }
    }

    /// Writes the code of each character beyond ASCII at the place of its first byte.
    #[inline(always)]
    pub fn overwrite(&self, vectors: Vectors, block: &Bytes64, rest: &[u8], out: &mut Bytes64) {
        let leads = vectors.between(block, 0xc0, 0xff);
        if leads == 0 {
            return;
        }
        let mut padded;
        let bytes: &[u8; 67] = match rest.first_chunk() {
            Some(bytes) => bytes,
            None => {
                padded = [0; _];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        // To decode at every place takes a few vector instructions, and so less than to pick some.
        let mut characters = [0; 64];
        for (at, character) in characters.iter_mut().enumerate() {
            let byte = |index: usize| u16::from(bytes[at + index]);
            let of_two = (byte(0) & 0x1f) << 6 | byte(1) & 0x3f;
            let of_three = of_two << 6 | byte(2) & 0x3f;
            *character = std::hint::select_unpredictable(byte(0) < 0xe0, of_two, of_three);
        }
        for at in ones(leads) {
            out[at] = self.codes[usize::from(characters[at])];
        }
        for at in ones(vectors.between(block, 0xf0, 0xff)) {
            let of_four = usize::from(characters[at]) << 6 | usize::from(bytes[at + 3] & 0x3f);
            out[at] = self.codes[of_four % CODES];
        }
    }
}
