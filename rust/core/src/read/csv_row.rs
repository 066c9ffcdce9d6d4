//! Splits one row of CSV or TSV. The usual readers, the `csv` crate among them, forgive a stray
//! quote by joining rows, which would lose documents in silence. This one is strict.

use std::ops::Range;

use super::MAX_RECORD_BYTES;
use crate::base::buffer::Buffer;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quoting {
    Strict,
    /// Many TSV writers never quote, so there a quote that wraps no cell is text.
    Loose,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dialect {
    pub delimiter: u8,
    /// A space follows each delimiter, and is no part of the next cell.
    pub spaced: bool,
    pub quoting: Quoting,
    /// A backslash escapes within quotes, as in Spark. Where quoting is off it does so anywhere,
    /// as in PostgreSQL and MySQL.
    pub backslashes: bool,
}

pub struct RawCell {
    pub range: Range<usize>,
    pub quoted: bool,
}

#[derive(Default)]
pub struct RawRow {
    /// With its line end.
    pub length: usize,
    /// Only the first few, so that a row of nothing but delimiters takes no memory.
    pub cells: Vec<RawCell>,
    pub width: usize,
    /// The width without the empty cells at its end.
    pub filled_width: usize,
    /// If a quoted cell is not closed where a cell can end: how far it seemed to reach.
    pub stray_quote: Option<usize>,
}

impl Dialect {
    /// Splits the row at the start of `data`, and keeps up to `keep` cells. None until all of it
    /// is there.
    pub fn split(self, data: &[u8], at_end: bool, keep: usize, row: &mut RawRow) -> Option<()> {
        row.cells.clear();
        (row.width, row.filled_width, row.stray_quote) = (0, 0, None);
        if data.is_empty() {
            return None;
        }
        let or_the_end = |found: Option<usize>| found.or(at_end.then_some(data.len()));
        let ends_cell = |at: usize| {
            data.get(at)
                .is_none_or(|&byte| byte == self.delimiter || byte == b'\n')
        };
        // A quote that is still open this far on is a stray one, however long the file is.
        let within_reach = &data[..data.len().min(MAX_RECORD_BYTES)];
        let may_yet_close = !at_end && data.len() <= MAX_RECORD_BYTES;
        let mut at = 0;
        loop {
            let mut quoted = None;
            if self.quoting != Quoting::Off && data.get(at) == Some(&b'"') {
                match self.closing_quote(within_reach, at + 1) {
                    Some(close) if close + 1 == data.len() && !at_end => return None,
                    None if may_yet_close => return None,
                    Some(close) if ends_cell(close + 1) => quoted = Some(close),
                    _ if self.quoting == Quoting::Loose => {}
                    close => {
                        let line_end = memchr::memchr(b'\n', &data[at..]).map(|end| at + end + 1);
                        row.length = or_the_end(line_end)?;
                        row.stray_quote = Some(close.map_or(0, |at| at + 1).max(row.length));
                        return Some(());
                    }
                }
            }
            let (range, end) = match quoted {
                Some(close) => (at + 1..close, close + 1),
                None => or_the_end(self.unquoted_end(data, at)).map(|end| (at..end, end))?,
            };
            row.width += 1;
            if !range.is_empty() {
                row.filled_width = row.width;
            }
            if row.width <= keep {
                let quoted = quoted.is_some();
                row.cells.push(RawCell { range, quoted });
            }
            if data.get(end) != Some(&self.delimiter) {
                row.length = data.len().min(end + 1);
                return Some(());
            }
            at = end + 1 + usize::from(self.spaced && data.get(end + 1) == Some(&b' '));
        }
    }

    pub fn escapes_anywhere(self) -> bool {
        self.backslashes && self.quoting == Quoting::Off
    }

    /// The byte that escapes within quotes.
    fn escape(self) -> u8 {
        if self.backslashes { b'\\' } else { b'"' }
    }

    fn closing_quote(self, data: &[u8], mut at: usize) -> Option<usize> {
        loop {
            at += memchr::memchr2(b'"', self.escape(), data.get(at..)?)?;
            if data[at] == b'"' && data.get(at + 1) != Some(&b'"') {
                return Some(at);
            }
            at += 2;
        }
    }

    fn unquoted_end(self, data: &[u8], mut at: usize) -> Option<usize> {
        if !self.escapes_anywhere() {
            return memchr::memchr2(self.delimiter, b'\n', &data[at..]).map(|length| at + length);
        }
        loop {
            at += memchr::memchr3(self.delimiter, b'\n', b'\\', data.get(at..)?)?;
            if data[at] != b'\\' {
                return Some(at);
            }
            at += 2;
        }
    }

    /// Appends the text of a cell that is spelt `rest`.
    pub fn unescape(self, mut rest: &[u8], quoted: bool, out: &mut Buffer) {
        let next_escape = |rest: &[u8]| match (quoted, self.escapes_anywhere()) {
            (true, _) => memchr::memchr2(b'"', self.escape(), rest),
            (false, true) => memchr::memchr(b'\\', rest),
            (false, false) => None,
        };
        while let Some(at) = next_escape(rest)
            && let Some(&escaped) = rest.get(at + 1)
        {
            out.push(&rest[..at]);
            match escaped {
                _ if !quoted => out.push(&[control_or_itself(escaped)]),
                b'"' | b'\\' => out.push(&[escaped]),
                _ => out.push(&rest[at..at + 2]),
            };
            rest = &rest[at + 2..];
        }
        out.push(rest);
    }
}

/// The escapes that PostgreSQL's and MySQL's dumps are written with.
fn control_or_itself(escaped: u8) -> u8 {
    match escaped {
        b'0' => 0,
        b'b' => 0x08,
        b't' => b'\t',
        b'n' => b'\n',
        b'v' => 0x0b,
        b'f' => 0x0c,
        b'r' => b'\r',
        other => other,
    }
}
