//! Marks that are put into a conversation's texts, to be found again in its rendering.
//!
//! They are all digits, since no change of case and no escaping alters those.

use std::fmt::Write;

use memchr::memmem::Finder;
use twox_hash::XxHash3_128;

const PREFIX_DIGITS: usize = 14;
const PLACE_DIGITS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum MarkKind {
    Open,
    Close,
    /// The character before it is the record's, so no special token may hold that.
    Break,
}

pub struct Mark {
    /// In the rendering without its marks.
    pub at: usize,
    pub kind: MarkKind,
    pub place: usize,
}

pub struct Nonce {
    prefix: String,
    finder: Finder<'static>,
}

impl Nonce {
    /// The prefix comes from the record's own content, so no record can spell it.
    pub fn for_record(content: &str) -> Self {
        let mut seed = XxHash3_128::oneshot(content.as_bytes());
        // Only the first digit is a 9, so the digits around a mark cannot move its start.
        let mut prefix = String::from("9");
        for _ in 1..PREFIX_DIGITS {
            prefix.push(char::from(b'0' + (seed % 9) as u8));
            seed /= 9;
        }
        let finder = Finder::new(&prefix).into_owned();
        Self { prefix, finder }
    }

    pub fn push(&self, kind: MarkKind, place: usize, out: &mut String) {
        let _ = write!(out, "{}{}{place:0PLACE_DIGITS$}", self.prefix, kind as u8);
    }

    /// `text` with a break after the character at each of `starts`. None if there are none.
    pub fn broken(&self, text: &str, starts: impl Iterator<Item = usize>) -> Option<String> {
        let (mut broken, mut done) = (String::new(), 0);
        for start in starts {
            let end = text.ceil_char_boundary(start + 1);
            broken.push_str(&text[done..end]);
            self.push(MarkKind::Break, 0, &mut broken);
            done = end;
        }
        (done > 0).then(|| broken + &text[done..])
    }

    /// The rendering without its marks, and those in order.
    pub fn take_out(&self, rendering: String) -> (String, Vec<Mark>) {
        let (mut text, mut marks, mut done) = (String::new(), Vec::new(), 0);
        for start in self.finder.find_iter(rendering.as_bytes()) {
            let end = start + PREFIX_DIGITS + 1 + PLACE_DIGITS;
            let digits = rendering.get(start + PREFIX_DIGITS..end);
            if let Some((kind, place)) = digits.and_then(parsed).filter(|_| start >= done) {
                text.reserve(rendering.len() - done);
                text.push_str(&rendering[done..start]);
                let at = text.len();
                marks.push(Mark { at, kind, place });
                done = end;
            }
        }
        match done {
            0 => (rendering, marks),
            _ => (text + &rendering[done..], marks),
        }
    }
}

fn parsed(digits: &str) -> Option<(MarkKind, usize)> {
    let (kind, place) = digits.split_at_checked(1)?;
    let kinds = [MarkKind::Open, MarkKind::Close, MarkKind::Break];
    Some((
        *kinds.get(kind.parse::<usize>().ok()?)?,
        place.parse().ok()?,
    ))
}
