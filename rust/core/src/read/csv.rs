//! CSV and TSV: finds the header, and takes the wanted cells of each row under it.

use super::block::{Frames, Row};
use super::csv_row::{Dialect, RawCell};
use super::frame::{Framer, count_lines};
use super::{Cell, Kind, Reading};

/// How many rows of titles and notes may stand above the header.
const MAX_TITLE_ROWS: usize = 20;

pub struct Csv {
    dialect: Dialect,
    /// Bytes up to the end of the header that are still to be passed over.
    preamble: usize,
    names: Vec<String>,
    /// The column of each wanted field.
    columns: Vec<Option<usize>>,
    cells: Vec<RawCell>,
}

impl Csv {
    /// Finds the header in `head`: the first row that names a text field, under any delimiter.
    pub fn new(head: &[u8], is_tsv: bool, reading: &Reading) -> Result<Self, String> {
        let with = |spaced: bool| {
            let delimiters = [if is_tsv { b'\t' } else { b',' }, b',', b';', b'\t', b'|'];
            let dialects = delimiters.map(|delimiter| Dialect {
                delimiter,
                spaced,
                loose_quotes: is_tsv && delimiter == b'\t',
            });
            let headers = dialects
                .into_iter()
                .filter_map(|dialect| Self::with_header(head, dialect, reading));
            headers.min_by_key(|csv| (csv.preamble, usize::MAX - csv.names.len()))
        };
        with(false).or_else(|| with(true)).ok_or_else(|| {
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

    /// Whether the first line of `head` is several plain names, one of them a text field.
    pub fn starts_with_header(head: &[u8], reading: &Reading) -> bool {
        let line = head
            .split(|byte| b"\r\n".contains(byte))
            .next()
            .unwrap_or_default();
        let is_plain = line
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_.,;\t\"".contains(byte));
        is_plain && Self::new(line, false, reading).is_ok_and(|csv| csv.names.len() > 1)
    }

    fn with_header(head: &[u8], dialect: Dialect, reading: &Reading) -> Option<Self> {
        let (mut preamble, mut cells, mut other_headers) = (0, Vec::new(), Vec::new());
        for _ in 0..=MAX_TITLE_ROWS {
            let row = &head[preamble..];
            preamble += dialect.split(row, true, &mut cells)?.0;
            let spelled = cells
                .iter()
                .map(|cell| String::from_utf8_lossy(&row[cell.range.clone()]));
            // A space after every delimiter is the mark of a sentence, or of the spaced dialect.
            let is_prose =
                cells.len() > 1 && spelled.clone().skip(1).all(|name| name.starts_with(' '));
            let names: Vec<String> = spelled.map(|name| name.trim().to_owned()).collect();
            let column = |field: &String| {
                let exact = names.iter().position(|name| name == field);
                exact.or_else(|| {
                    names
                        .iter()
                        .position(|name| name.eq_ignore_ascii_case(field))
                })
            };
            let columns: Vec<_> = reading.fields.iter().map(column).collect();
            if is_prose {
                continue;
            }
            if columns[..reading.text_fields].iter().any(Option::is_some) {
                // Under a full row of its own width, this is data that happens to hold the name.
                let is_data = other_headers.contains(&names.len());
                return (!is_data).then_some(Self {
                    dialect,
                    preamble,
                    names,
                    columns,
                    cells,
                });
            }
            if names.len() > 1 && names[1..].iter().all(|name| !name.is_empty()) {
                other_headers.push(names.len());
            }
        }
        None
    }

    fn problem(&self, row: &[u8]) -> Option<String> {
        let (found, expected) = (self.cells.len(), self.names.len());
        if found < expected
            || self
                .cells
                .iter()
                .skip(expected)
                .any(|cell| !cell.range.is_empty())
        {
            return Some(format!(
                "the header has {expected} cells, but this row has {found}"
            ));
        }
        let may_be_rows =
            self.dialect.loose_quotes && expected > 1 && count_lines(row.trim_ascii_end()) > 0;
        let is_a_row = |line: &[u8]| memchr::memchr_iter(b'\t', line).count() + 1 == expected;
        (may_be_rows && row.split_inclusive(|&byte| byte == b'\n').all(is_a_row)).then(|| {
            "these lines may be one quoted cell or several rows. If quotes wrap cells, say --format csv".into()
        })
    }

    fn push_row(&self, row: &[u8], problem: Option<&str>, out: &mut Frames) {
        let mut framed = Row::new(out.places, 0..0);
        framed.problem = problem.map(String::from).or_else(|| self.problem(row));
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
        while let Some((length, problem)) = self.dialect.split(&data[at..], at_end, &mut self.cells)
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
