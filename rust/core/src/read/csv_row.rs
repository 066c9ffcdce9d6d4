//! Splits one row of CSV or TSV. The usual readers forgive a stray quote by joining rows, which
//! would lose documents in silence. This one is strict.

use std::ops::Range;

pub struct RawCell {
    pub range: Range<usize>,
    pub quoted: bool,
}

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    /// A space follows each delimiter, and is no part of the next cell.
    pub spaced: bool,
    /// Many TSV writers never quote, so there a quote that wraps no cell is text.
    pub loose_quotes: bool,
}

impl Dialect {
    /// Splits the row at the start of `data` into `cells`. Returns the bytes it takes and what is
    /// wrong with it, or None until all of it is there.
    pub fn split(
        self,
        data: &[u8],
        at_end: bool,
        cells: &mut Vec<RawCell>,
    ) -> Option<(usize, Option<&'static str>)> {
        cells.clear();
        if data.is_empty() {
            return None;
        }
        let find = |from: usize, byte: u8| {
            let found = memchr::memchr2(byte, b'\n', &data[from..]).map(|length| from + length);
            found.or(at_end.then_some(data.len()))
        };
        let ends_cell = |at: usize| {
            data.get(at)
                .is_none_or(|&byte| byte == self.delimiter || byte == b'\n')
        };
        let mut at = 0;
        loop {
            let mut quoted = None;
            if data.get(at) == Some(&b'"') {
                match closing_quote(data, at + 1) {
                    Some(close) if close + 1 == data.len() && !at_end => return None,
                    None if !at_end => return None,
                    Some(close) if ends_cell(close + 1) => quoted = Some(close),
                    _ if self.loose_quotes => {}
                    _ => {
                        let problem =
                            "a quoted cell is not closed, or text follows its closing quote";
                        return Some((data.len().min(find(at, b'\n')? + 1), Some(problem)));
                    }
                }
            }
            let (range, end) = match quoted {
                Some(close) => (at + 1..close, close + 1),
                None => find(at, self.delimiter).map(|end| (at..end, end))?,
            };
            cells.push(RawCell {
                range,
                quoted: quoted.is_some(),
            });
            if data.get(end) != Some(&self.delimiter) {
                return Some((data.len().min(end + 1), None));
            }
            at = end + 1 + usize::from(self.spaced && data.get(end + 1) == Some(&b' '));
        }
    }
}

fn closing_quote(data: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr(b'"', &data[at..])?;
        if data.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}
