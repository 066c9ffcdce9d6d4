//! The markers in a template's own text, such as `<|im_end|>` and `[/INST]`. They count as such
//! also where the tokenizer has no token for them.

use std::ops::Range;

use crate::encode::Surfaces;

const LONGEST_MARKER_BYTES: usize = 64;

pub fn markers_in(text: &str, surfaces: &Surfaces) -> Vec<Range<usize>> {
    let mut found: Vec<_> = surfaces.specials_in(text).map(|it| it.range).collect();
    let starts = memchr::memchr2_iter(b'<', b'[', text.as_bytes());
    found.extend(starts.filter_map(|at| Some(at..at + bracketed_length(&text[at..])?)));
    found.sort_by_key(|marker| (marker.start, usize::MAX - marker.end));
    found.dedup_by(|later, earlier| later.start < earlier.end);
    found
}

fn bracketed_length(text: &str) -> Option<usize> {
    let (closer, fits): (u8, fn(&u8) -> bool) = match text.as_bytes()[0] {
        b'<' => (b'>', |byte| *byte != b'<' && !byte.is_ascii_whitespace()),
        _ if text.starts_with("[|") => (b']', |byte| !byte.is_ascii_whitespace()),
        _ => (b']', |byte| {
            byte.is_ascii_uppercase() || b"/_".contains(byte)
        }),
    };
    let inside = text.bytes().skip(1).take(LONGEST_MARKER_BYTES);
    let length = inside
        .take_while(|byte| *byte != closer && fits(byte))
        .count();
    (length > 0 && text.as_bytes().get(length + 1) == Some(&closer)).then_some(length + 2)
}

/// How much of `text` is as `other` starts. That never ends inside one of its markers.
pub fn shared_start(text: &str, other: &str, surfaces: &Surfaces) -> usize {
    let pairs = text.bytes().zip(other.bytes());
    let shared = text.floor_char_boundary(pairs.take_while(|(a, b)| a == b).count());
    if shared == other.len() {
        return shared;
    }
    let near = &text[..text.floor_char_boundary(shared + LONGEST_MARKER_BYTES)];
    let markers = markers_in(near, surfaces);
    let cut = markers.iter().find(|marker| marker.contains(&shared));
    cut.map_or(shared, |marker| marker.start)
}
