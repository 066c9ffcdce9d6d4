//! JSON strings, many bytes at a time: nearly every byte of a corpus passes through here.

use std::sync::LazyLock;

use wide::u8x16;

use super::json_problem::{ENDS_EARLY, Problem};
use crate::base::buffer::Buffer;
use crate::base::vectors::Vectors;

const LANES: usize = 16;
/// Output is reserved in steps, so a short field of a giant record reserves little.
const STEP: usize = 1 << 16;
/// The escapes of so many bytes are found before any of them is copied.
const STRETCH: usize = 2048;
/// Most lines of text are shorter, so one move of this size copies them with no branch.
const MOVE: usize = 128;

static VECTORS: LazyLock<Vectors> = LazyLock::new(Vectors::best);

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
    let bytes = u8x16::new(bytes);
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

/// The backslashes that start an escape, and the bytes that those escape. `first_is_escaped` is 1
/// if the block before ended with the start of one.
#[inline(always)]
fn escapes(backslashes: u64, first_is_escaped: u64) -> (u64, u64) {
    const ODD: u64 = 0xaaaa_aaaa_aaaa_aaaa;
    let possible = backslashes & !first_is_escaped;
    // The borrow runs through a run of backslashes, and leaves every other one set from its first.
    let starts = (((possible << 1 | ODD).wrapping_sub(possible)) ^ ODD) & possible;
    (starts, starts << 1 | first_is_escaped)
}

/// Writes where the escapes in `blocks` start, up to any closing quote or control byte. Returns
/// their number, and how many bytes come before that one.
#[inline(always)]
fn find_escapes(vectors: Vectors, blocks: &[[u8; 64]], places: &mut [u32]) -> (usize, usize) {
    let (mut count, mut first_is_escaped) = (0, 0);
    for (block, base) in blocks.iter().zip((0..).step_by(64)) {
        let (starts, escaped) = escapes(vectors.equal(block, b'\\'), first_is_escaped);
        first_is_escaped = starts >> 63;
        let stops = vectors.equal(block, b'"') & !escaped | vectors.between(block, 0, 0x1f);
        let before_stop = stops.wrapping_sub(1) & !stops;
        if let Some(room) = places[count..].first_chunk_mut() {
            count += vectors.places(starts & before_stop, base, room);
        }
        if stops != 0 {
            return (count, (base + stops.trailing_zeros()) as usize);
        }
    }
    (count, 64 * blocks.len())
}

/// Copies `length` bytes, and up to `MOVE` more.
#[inline(always)]
fn copy_loosely(from: &[u8], to: &mut [u8], length: usize) {
    let mut done = 0;
    loop {
        to[done..done + MOVE].copy_from_slice(&from[done..done + MOVE]);
        done += MOVE;
        if done >= length {
            return;
        }
    }
}

/// Appends the string from `at`, as far as it is sound and the end of `json` is not near, and
/// returns how far that was. Finding a stretch's escapes first spares a wrong guess at each one.
#[inline(always)]
fn unescape_most(vectors: Vectors, json: &[u8], mut at: usize, buffer: &mut Buffer) -> usize {
    let mut places = [0; STRETCH / 2 + 64];
    loop {
        let rest = &json[at..];
        let (blocks, _) = rest[..rest.len().saturating_sub(MOVE + 1).min(STRETCH)].as_chunks();
        let (count, plain_end) = find_escapes(vectors, blocks, &mut places);
        let out = buffer.spare(STRETCH + MOVE + 4);
        let (mut taken, mut written) = (0, 0);
        let mut is_sound = true;
        for &place in &places[..count] {
            let place = place as usize;
            // The second half of a surrogate pair is taken with the first.
            let Some(length) = place.checked_sub(taken) else {
                continue;
            };
            copy_loosely(&rest[taken..], &mut out[written..], length);
            (taken, written) = (place, written + length);
            if let meaning @ 1.. = ESCAPES[usize::from(rest[place + 1])] {
                out[written] = meaning;
                (taken, written) = (taken + 2, written + 1);
            } else if let Ok((character, length)) = escaped_char(rest, place) {
                written += character.encode_utf8(&mut out[written..]).len();
                taken += length;
            } else {
                is_sound = false;
                break;
            }
        }
        if is_sound && taken < plain_end {
            copy_loosely(&rest[taken..], &mut out[written..], plain_end - taken);
            (taken, written) = (plain_end, written + plain_end - taken);
        }
        buffer.len += written;
        at += taken;
        if !is_sound || plain_end < STRETCH {
            return at;
        }
    }
}

/// Appends the string whose content starts at `at`, and returns the position after its quote.
/// Its UTF-8 is the caller's to check.
pub fn unescape(json: &[u8], mut at: usize, buffer: &mut Buffer) -> Result<usize, Problem> {
    if json.len() > at + 2 * MOVE {
        at = VECTORS.run(
            #[inline(always)]
            |vectors| unescape_most(vectors, json, at, buffer),
        );
    }
    unescape_rest(json, at, buffer)
}

/// The same, one escape at a time.
fn unescape_rest(json: &[u8], mut at: usize, buffer: &mut Buffer) -> Result<usize, Problem> {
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

/// Passes over the string from `at`, as far as it is sound and the end of `json` is not near, and
/// returns how far that was.
#[inline(always)]
fn skip_most(vectors: Vectors, json: &[u8], mut at: usize) -> usize {
    let mut places = [0; STRETCH / 2 + 64];
    loop {
        let rest = &json[at..];
        let (blocks, _) = rest[..rest.len().saturating_sub(1).min(STRETCH)].as_chunks();
        let (count, plain_end) = find_escapes(vectors, blocks, &mut places);
        let mut end = plain_end;
        for place in places[..count].iter().map(|&place| place as usize) {
            if ESCAPES[usize::from(rest[place + 1])] == 0 && code_unit(rest, place).is_err() {
                return at + place;
            }
            // The letter of the last escape may lie just past the stretch.
            end = end.max(place + 2);
        }
        at += end;
        if plain_end < STRETCH {
            return at;
        }
    }
}

/// Checks the string whose content starts at `start`, and returns the position after its quote.
pub fn skip(json: &[u8], start: usize) -> Result<usize, Problem> {
    let (mut at, mut is_first_escape) = (start, true);
    loop {
        let found = special(load(json, at));
        if found == 0 {
            at += LANES;
            continue;
        }
        at += found.trailing_zeros() as usize;
        match json.get(at..).unwrap_or_default() {
            // A text with one escape tends to be long, and to have many.
            [b'\\', ..] if std::mem::take(&mut is_first_escape) => {
                at = VECTORS.run(
                    #[inline(always)]
                    |vectors| skip_most(vectors, json, at),
                );
            }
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Where the string ends that goes on from `at`. None if it is broken.
    fn naive_end(json: &[u8], mut at: usize) -> Option<usize> {
        loop {
            at += match json[at..] {
                [b'"', ..] => return Some(at + 1),
                [b'\\', b'u', ..] => code_unit(json, at).ok().map(|_| 6)?,
                [b'\\', letter, ..] if ESCAPES[usize::from(letter)] != 0 => 2,
                [] | [b'\\' | ..b' ', ..] => return None,
                _ => 1,
            };
        }
    }

    #[test]
    fn stretches_give_what_single_escapes_do_in_every_width() {
        let sound = [r"\n", r"\\", r#"\""#, r"\u00e9", r"\ud83d\ude00", "é", "n"];
        let odd = ["\"", "\\", "\n", r"\x", r"\u12", r"\ud83d", r"\ude00"];
        let mut random = fastrand::Rng::with_seed(21);
        let mut accepted = 0;
        for vectors in Vectors::available().repeat(1500) {
            let (mut json, size) = (String::new(), random.usize(..3 * STRETCH));
            let (kinds, longest_run) = (random.usize(1..=7), [0, 3, 300][random.usize(..3)]);
            while json.len() < size {
                json += sound[random.usize(..kinds)];
                json += &"x".repeat(random.usize(..=longest_run));
            }
            let place = json.floor_char_boundary(random.usize(..=json.len()));
            if random.bool() {
                json.insert_str(place, odd[random.usize(..odd.len())]);
            }
            json += &"\",\"".repeat(random.usize(..100));
            let outcome = |most: bool| {
                let (json, mut buffer) = (json.as_bytes(), Buffer::default());
                let at = most.then(|| unescape_most(vectors, json, 0, &mut buffer));
                let end = unescape_rest(json, at.unwrap_or(0), &mut buffer);
                end.map(|end| (end, buffer.filled().to_vec()))
                    .map_err(|problem| (problem.at, problem.cause))
            };
            assert_eq!(outcome(true), outcome(false), "{json}");
            let skipped = skip_most(vectors, json.as_bytes(), 0);
            let end = naive_end(json.as_bytes(), 0);
            assert_eq!(naive_end(json.as_bytes(), skipped), end, "{json}");
            assert_eq!(skip(json.as_bytes(), 0).ok(), end, "{json}");
            if let Ok((end, text)) = outcome(true) {
                let expected: String =
                    serde_json::from_str(&format!("\"{}", &json[..end])).unwrap();
                assert_eq!(text, expected.as_bytes());
                accepted += 1;
            }
        }
        assert!(accepted > 500);
    }
}
