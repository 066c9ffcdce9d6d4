//! Respells a text so that its words are the runs of `a-z`, `0-9` and bytes beyond ASCII.

use std::hint::select_unpredictable;

use once_cell::race::OnceBox;

use super::characters::{WordPart, visit_parts};
use crate::base::memory;
use crate::base::vectors::Vectors;

/// What is written for one character.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
struct Respelling {
    /// Spaces follow the first `length`.
    bytes: [u8; RESPELLING_BYTES],
    length: u8,
    manner: Manner,
}

const RESPELLING_BYTES: usize = 14;

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Usual,
    /// It ends with a word of one character, and a space.
    Alone,
    /// It is only signs.
    Signs,
    /// It fits no entry, and is written a part at a time.
    InParts,
}

impl Respelling {
    const NOTHING: Self = Self {
        bytes: [b' '; _],
        length: 0,
        manner: Manner::Usual,
    };

    fn of_part(part: WordPart) -> Self {
        let (character, spaces_around, manner) = match part {
            WordPart::Separator => (' ', 0, Manner::Usual),
            WordPart::Letter(letter) => (letter, 0, Manner::Usual),
            WordPart::Alone(letter) => (letter, 1, Manner::Alone),
            WordPart::Sign(sign) => (sign, 0, Manner::Signs),
        };
        let mut bytes = [b' '; _];
        let length = character.encode_utf8(&mut bytes[spaces_around..]).len() + 2 * spaces_around;
        Self {
            bytes,
            length: length as u8,
            manner,
        }
    }

    fn of_character(character: char) -> Self {
        let mut whole = Self::NOTHING;
        visit_parts(character, |part| whole = whole.then(Self::of_part(part)));
        whole
    }

    /// One entry that has the effect of both.
    fn then(mut self, next: Self) -> Self {
        let (overlap, manner) = match (self.manner, next.manner) {
            (Manner::Usual, _) if self.length == 0 => return next,
            (Manner::Alone, Manner::Signs) => (1, Manner::Alone),
            (Manner::Usual | Manner::Signs, Manner::Signs) => (0, self.manner),
            (Manner::Usual | Manner::Alone, _) => (0, next.manner),
            (Manner::Signs | Manner::InParts, _) => (0, Manner::InParts),
        };
        let (at, added) = (usize::from(self.length) - overlap, usize::from(next.length));
        // The last byte stays a space, for signs that follow a word of one character.
        if at + added + overlap >= RESPELLING_BYTES {
            self.manner = Manner::InParts;
            return self;
        }
        self.bytes[at..at + added].copy_from_slice(&next.bytes[..added]);
        self.length += next.length;
        self.manner = manner;
        self
    }
}

const PAGE_CHARACTERS: usize = 256;
type RespellingPage = [Respelling; PAGE_CHARACTERS];

/// A page is worked out when a text first has one of its characters. No thread waits for another to
/// do so, since after a fork that one may be gone.
static PAGES: [OnceBox<RespellingPage>; (char::MAX as usize + 1) / PAGE_CHARACTERS] =
    [const { OnceBox::new() }; _];

#[inline(always)]
fn respelling(code: u32) -> &'static Respelling {
    let page = code as usize / PAGE_CHARACTERS;
    &PAGES[page].get_or_init(move || new_page(page))[code as usize % PAGE_CHARACTERS]
}

fn new_page(page: usize) -> Box<RespellingPage> {
    Box::new(std::array::from_fn(|place| {
        let character = char::from_u32((page * PAGE_CHARACTERS + place) as u32);
        character.map_or(Respelling::NOTHING, Respelling::of_character)
    }))
}

/// The code and length of the character that `bytes` start with. It has no branch, because the
/// lengths in most texts follow no pattern.
#[inline(always)]
fn decode(bytes: [u8; 4]) -> (u32, usize) {
    const LENGTHS: [u8; 16] = [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 3, 4];
    const FIRST_BITS: [u8; 16] = [
        127, 127, 127, 127, 127, 127, 127, 127, 0, 0, 0, 0, 31, 31, 15, 7,
    ];
    let kind = usize::from(bytes[0] >> 4);
    let six_bits = |at: usize| u32::from(bytes[at] & 0x3f);
    let first = u32::from(bytes[0] & FIRST_BITS[kind]);
    let all = first << 18 | six_bits(1) << 12 | six_bits(2) << 6 | six_bits(3);
    (all >> (24 - 6 * LENGTHS[kind]), usize::from(LENGTHS[kind]))
}

pub const BLOCK_BYTES: usize = 64;
/// A block, and as much as a copy from its last place reads.
type BlockAndMore = [u8; 2 * BLOCK_BYTES];
/// More than one block ever writes. The most is from U+FDFA, whose 3 bytes become 33.
const ROOM_BYTES: usize = 16 * BLOCK_BYTES;
/// A text is followed by so many spaces, so that it can be read in blocks.
const PADDING_BYTES: usize = 2 * BLOCK_BYTES;

#[derive(Clone, Copy)]
struct WritingPlace {
    length: usize,
    /// The length after the last word of one character, and its space.
    after_alone: usize,
}

impl WritingPlace {
    #[inline(always)]
    fn write(&mut self, out: &mut [u8], respelling: &Respelling) {
        // A sign goes before the space that ends a word of one character.
        let joins = (respelling.manner == Manner::Signs) & (self.length == self.after_alone);
        let at = self.length - usize::from(joins);
        out[at..at + RESPELLING_BYTES].copy_from_slice(&respelling.bytes);
        self.length += usize::from(respelling.length);
        let is_alone = joins | (respelling.manner == Manner::Alone);
        self.after_alone = select_unpredictable(is_alone, self.length, self.after_alone);
    }

    #[cold]
    fn after_parts(mut self, out: &mut [u8], code: u32) -> Self {
        let character = char::from_u32(code).unwrap_or_default();
        visit_parts(character, |it| self.write(out, &Respelling::of_part(it)));
        self
    }

    /// Copying a fixed number of bytes is faster than copying only the `length` that count.
    #[inline(always)]
    fn copy(&mut self, out: &mut [u8], block: &BlockAndMore, from: usize, length: usize) {
        const SHORT: usize = 16;
        out[self.length..][..SHORT].copy_from_slice(&block[from..][..SHORT]);
        if length > SHORT {
            out[self.length..][..BLOCK_BYTES].copy_from_slice(&block[from..][..BLOCK_BYTES]);
        }
        self.length += length;
    }
}

/// `text` respelt in `buffer`, with `PADDING_BYTES` after it.
#[inline(always)]
pub fn respell<'a>(vectors: Vectors, text: &str, buffer: &'a mut Vec<u8>) -> &'a [u8] {
    let mut place = WritingPlace {
        length: 0,
        after_alone: usize::MAX,
    };
    // How much of this block is written. A character may reach into the next.
    let mut done = 0;
    for base in (0..=text.len()).step_by(BLOCK_BYTES) {
        let rest = &text.as_bytes()[base..];
        let mut padded;
        let block: &BlockAndMore = match rest.first_chunk() {
            Some(block) => block,
            None => {
                padded = [b' '; _];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        if buffer.len() < place.length + ROOM_BYTES {
            memory::reserve(buffer, ROOM_BYTES);
            buffer.resize(buffer.len() + ROOM_BYTES, 0);
        }
        let out = buffer.as_mut_slice();
        let first = &block.as_chunks().0[0];
        let mut changing = vectors.between(first, 0xc0, 0xff) | vectors.equal(first, b'\'');
        while changing != 0 {
            let at = changing.trailing_zeros() as usize;
            changing &= changing - 1;
            place.copy(out, block, done, at - done);
            let (code, length) = decode(std::array::from_fn(|index| block[at + index]));
            match respelling(code) {
                entry if entry.manner == Manner::InParts => place = place.after_parts(out, code),
                entry => place.write(out, entry),
            }
            done = at + length;
        }
        if done < BLOCK_BYTES {
            place.copy(out, block, done, BLOCK_BYTES - done);
        }
        done = done.saturating_sub(BLOCK_BYTES);
    }
    let (respelt, after) = buffer.split_at_mut(place.length);
    respelt.make_ascii_lowercase();
    after[..PADDING_BYTES].fill(b' ');
    &buffer[..place.length + PADDING_BYTES]
}
