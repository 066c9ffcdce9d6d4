//! JSON strings, sixteen bytes at a time: nearly every byte of a corpus passes through here.

use wide::u8x16;

use super::json_problem::{ENDS_EARLY, Problem};
use crate::base::buffer::Buffer;

const LANES: usize = 16;
/// Output is reserved in steps, so a short field of a giant record reserves little.
const STEP: usize = 1 << 16;

/// Up to `LANES` bytes from `at`. Past the end come NULs, which end a string like any control byte.
#[inline(always)]
fn load(json: &[u8], at: usize) -> [u8; LANES] {
    let rest = json.get(at..).unwrap_or_default();
    rest.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; LANES];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    })
}

/// A bit for each quote, backslash or control byte.
#[inline(always)]
fn special(bytes: [u8; LANES]) -> u32 {
    let bytes = u8x16::from_array(bytes);
    let control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
    (bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\')) | control).to_bitmask()
}

/// What each one-letter escape stands for; 0 for the rest.
const ESCAPES: [u8; 256] = {
    let (letters, meanings) = (b"\"\\/bfnrt", b"\"\\/\x08\x0c\n\r\t");
    let (mut table, mut index) = ([0; 256], 0);
    while index < letters.len() {
        table[letters[index] as usize] = meanings[index];
        index += 1;
    }
    table
};

fn stopped(json: &[u8], at: usize) -> Problem {
    match json.get(at..).unwrap_or_default() {
        [] | [b'\\'] => Problem::new(json.len(), ENDS_EARLY),
        [b'\\', ..] => Problem::new(at, "broken JSON: a bad escape"),
        _ => Problem::new(at, "broken JSON: a raw control character in a string"),
    }
}

/// The code unit of the `\uXXXX` at `at`.
fn code_unit(json: &[u8], at: usize) -> Result<u32, Problem> {
    match json.get(at..).unwrap_or_default() {
        [b'\\', b'u', digits @ ..] if digits.len() < 4 => Err(stopped(json, json.len())),
        [b'\\', b'u', digits @ ..] => digits[..4]
            .iter()
            .try_fold(0, |unit, &digit| {
                Some(unit << 4 | char::from(digit).to_digit(16)?)
            })
            .ok_or_else(|| stopped(json, at)),
        _ => Err(stopped(json, at)),
    }
}

/// The character of the `\u` escape or surrogate pair at `at`, and the bytes it takes.
fn escaped_char(json: &[u8], at: usize) -> Result<(char, usize), Problem> {
    let unit = code_unit(json, at)?;
    let found = match (
        unit,
        (0xd800..0xdc00)
            .contains(&unit)
            .then(|| code_unit(json, at + 6)),
    ) {
        (high, Some(Ok(low @ 0xdc00..0xe000))) => {
            char::from_u32(0x10000 + ((high - 0xd800) << 10) + low - 0xdc00).map(|c| (c, 12))
        }
        _ => char::from_u32(unit).map(|c| (c, 6)),
    };
    found.ok_or_else(|| Problem::new(at, "a lone surrogate escape"))
}

/// Appends the string whose content starts at `at`, and returns the position after its quote.
/// Its UTF-8 is the caller's to check.
pub fn unescape(json: &[u8], mut at: usize, buffer: &mut Buffer) -> Result<usize, Problem> {
    loop {
        let out = buffer.spare(STEP + LANES + 4);
        let mut written = 0;
        while written < STEP {
            let bytes = load(json, at);
            out[written..written + LANES].copy_from_slice(&bytes);
            let found = special(bytes);
            if found == 0 {
                at += LANES;
                written += LANES;
                continue;
            }
            at += found.trailing_zeros() as usize;
            written += found.trailing_zeros() as usize;
            match json.get(at..).unwrap_or_default() {
                [b'\\', letter, ..] if ESCAPES[usize::from(*letter)] != 0 => {
                    out[written] = ESCAPES[usize::from(*letter)];
                    written += 1;
                    at += 2;
                }
                [b'"', ..] => {
                    buffer.len += written;
                    return Ok(at + 1);
                }
                _ => {
                    let (character, taken) = escaped_char(json, at)?;
                    written += character.encode_utf8(&mut out[written..]).len();
                    at += taken;
                }
            }
        }
        buffer.len += written;
    }
}

/// Checks the string whose content starts at `start`, and returns the position after its quote.
pub fn skip(json: &[u8], start: usize) -> Result<usize, Problem> {
    let mut at = start;
    loop {
        let found = special(load(json, at));
        if found == 0 {
            at += LANES;
            continue;
        }
        at += found.trailing_zeros() as usize;
        match json.get(at..).unwrap_or_default() {
            [b'\\', letter, ..] if ESCAPES[usize::from(*letter)] != 0 => at += 2,
            [b'"', ..] => break,
            _ => at += code_unit(json, at).map(|_| 6)?,
        }
    }
    let content = &json[start..at];
    if !content.is_ascii()
        && let Err(error) = simdutf8::compat::from_utf8(content)
    {
        return Err(Problem::new(start + error.valid_up_to(), "invalid UTF-8"));
    }
    Ok(at + 1)
}
