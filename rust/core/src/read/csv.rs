//! CSV and TSV. The usual readers forgive a stray quote by joining rows, which would lose
//! documents in silence, and do not say on which line a row starts. This one is strict.

use std::ops::Range;

use super::Reading;
use super::block::{Cell, Frames, Kind, Row};
use super::frame::{Framer, count_lines};

/// How many rows of titles and notes may stand above the header.
const MAX_TITLE_ROWS: usize = 20;

struct RawCell {
    range: Range<usize>,
    quoted: bool,
}

/// The bytes a row takes, and what is wrong with it.
type Split = (usize, Option<&'static str>);

pub struct Csv {
    delimiter: u8,
    /// Bytes up to the end of the header that are still to be passed over.
    preamble: usize,
    names: Vec<String>,
    /// The column of each wanted field.
    columns: Vec<Option<usize>>,
    cells: Vec<RawCell>,
}

impl Csv {
    /// Finds the header in `head`: the first row that names a text field, under any delimiter.
    pub fn new(head: &[u8], usual: u8, reading: &Reading) -> Result<Self, String> {
        let delimiters = [usual, b',', b';', b'\t', b'|'];
        let headers = delimiters
            .iter()
            .filter_map(|&d| Self::with_header(head, d, reading));
        let best = headers.min_by_key(|csv| (csv.preamble, usize::MAX - csv.names.len()));
        best.ok_or_else(|| {
            let first = head.trim_ascii_start().split(|&byte| byte == b'\n').next();
            let first: String = String::from_utf8_lossy(first.unwrap_or_default())
                .chars()
                .take(200)
                .collect();
            format!(
                "no column is named {:?}; the first row is {first:?}. Name one with --field",
                reading.fields[..reading.text_fields].join(",")
            )
        })
    }

    fn with_header(head: &[u8], delimiter: u8, reading: &Reading) -> Option<Self> {
        let (mut preamble, mut cells) = (0, Vec::new());
        for _ in 0..=MAX_TITLE_ROWS {
            let row = &head[preamble..];
            preamble += split_row(row, true, delimiter, &mut cells)?.0;
            let name = |cell: &RawCell| {
                String::from_utf8_lossy(&row[cell.range.clone()])
                    .trim()
                    .to_owned()
            };
            let names: Vec<String> = cells.iter().map(name).collect();
            let column = |field: &String| {
                let exact = names.iter().position(|name| name == field);
                exact.or_else(|| {
                    names
                        .iter()
                        .position(|name| name.eq_ignore_ascii_case(field))
                })
            };
            let columns: Vec<_> = reading.fields.iter().map(column).collect();
            if columns[..reading.text_fields].iter().any(Option::is_some) {
                return Some(Self {
                    delimiter,
                    preamble,
                    names,
                    columns,
                    cells,
                });
            }
        }
        None
    }

    fn push_row(&self, row: &[u8], problem: Option<&str>, out: &mut Frames) {
        let (found, expected) = (self.cells.len(), self.names.len());
        let surplus = self
            .cells
            .iter()
            .skip(expected)
            .any(|cell| !cell.range.is_empty());
        let mut framed = Row::new(out.places, 0..0);
        framed.problem = problem.map(String::from).or_else(|| {
            (found < expected || surplus)
                .then(|| format!("the row has {found} cells where the header has {expected}"))
        });
        out.rows.push(framed);
        for column in &self.columns {
            let start = out.cell_data.len;
            let cell = column.and_then(|column| self.cells.get(column));
            if let Some(cell) = cell {
                let mut rest = &row[cell.range.clone()];
                while cell.quoted
                    && let Some(quote) = memchr::memchr(b'"', rest)
                {
                    out.cell_data.push(&rest[..=quote]);
                    rest = rest.get(quote + 2..).unwrap_or_default();
                }
                out.cell_data.push(rest);
            }
            let kind = if cell.is_some() {
                Kind::Text
            } else {
                Kind::Missing
            };
            out.cells.push(Cell {
                kind,
                range: start..out.cell_data.len,
            });
        }
    }
}

impl Framer for Csv {
    fn frame(&mut self, data: &[u8], at_end: bool, out: &mut Frames) -> Result<usize, String> {
        let mut at = self.preamble.min(data.len());
        self.preamble -= at;
        out.places += count_lines(&data[..at]);
        out.column_names.clone_from(&self.names);
        while let Some((length, problem)) =
            split_row(&data[at..], at_end, self.delimiter, &mut self.cells)
        {
            let row = &data[at..at + length];
            if !row.trim_ascii().is_empty() {
                self.push_row(row, problem, out);
            }
            out.places += count_lines(row);
            at += length;
        }
        Ok(at)
    }
}

/// Splits the row at the start of `data`, or returns None until all of it is there.
fn split_row(data: &[u8], at_end: bool, delimiter: u8, cells: &mut Vec<RawCell>) -> Option<Split> {
    cells.clear();
    if data.is_empty() {
        return None;
    }
    let find = |from: usize, byte: u8| {
        let found = memchr::memchr2(byte, b'\n', &data[from..]).map(|length| from + length);
        found.or(at_end.then_some(data.len()))
    };
    let mut at = 0;
    loop {
        let mut quoted = None;
        if data.get(at) == Some(&b'"') {
            match closing_quote(data, at + 1) {
                Some(close) if close + 1 == data.len() && !at_end => return None,
                None if !at_end => return None,
                Some(close)
                    if data
                        .get(close + 1)
                        .is_none_or(|&b| b == delimiter || b == b'\n') =>
                {
                    quoted = Some(close);
                }
                // Many TSV writers never quote, so there a quote that wraps no cell is text.
                _ if delimiter == b'\t' => {}
                _ => {
                    let problem = "a quoted cell is not closed, or text follows its closing quote";
                    return Some((data.len().min(find(at, b'\n')? + 1), Some(problem)));
                }
            }
        }
        let (range, end) = match quoted {
            Some(close) => (at + 1..close, close + 1),
            None => find(at, delimiter).map(|end| (at..end, end))?,
        };
        cells.push(RawCell {
            range,
            quoted: quoted.is_some(),
        });
        if data.get(end) != Some(&delimiter) {
            return Some((data.len().min(end + 1), None));
        }
        at = end + 1;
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
