//! CSV and TSV: checks each row under the header, and takes its wanted cells.

use memchr::memmem;

use super::block::{Frames, Row};
use super::csv_header::Header;
use super::csv_row::{Dialect, Quoting, RawCell, RawRow};
use super::framer::{Framer, count_lines};
use super::name::position_of;
use super::{Cell, Kind, Reading, Sign};
use crate::base::memory;

/// The search for a stray quote's partner can bring in far more than a block should hold.
const MAX_FRAMED_BYTES: usize = 32 << 20;
/// How many columns of a file with no header have a number.
const MAX_NUMBERED_COLUMNS: usize = 1 << 16;
const ESCAPED_QUOTE: &[u8] = br#"\""#;

pub struct Csv {
    dialect: Dialect,
    /// Bytes up to the end of the header that are still to be passed over.
    preamble: usize,
    has_header: bool,
    takes_all_texts: bool,
    fields: Vec<String>,
    /// Without a header, these three are known only after the first row.
    width: Option<usize>,
    names: Vec<String>,
    /// The column of each wanted field.
    columns: Vec<Option<usize>>,
    row: RawRow,
}

impl Csv {
    pub fn new(header: Header, reading: &Reading) -> Self {
        let mut csv = Self {
            dialect: header.dialect,
            preamble: header.end,
            has_header: header.names.is_some(),
            takes_all_texts: reading.takes_all_texts,
            fields: reading.fields.clone(),
            width: None,
            names: Vec::new(),
            columns: vec![None; reading.fields.len()],
            row: RawRow::default(),
        };
        if let Some(names) = header.names {
            csv.name_columns(names.len(), names);
        }
        csv
    }

    fn name_columns(&mut self, width: usize, names: Vec<String>) {
        let column_of = |field: &String| position_of(field, &names);
        self.columns = match self.takes_all_texts {
            true => (0..width).map(Some).collect(),
            false => self.fields.iter().map(column_of).collect(),
        };
        (self.width, self.names) = (Some(width), names);
    }

    /// Names the columns 1, 2 and so on. A lone column is the text, whatever that is called.
    fn number_columns(&mut self, width: usize) {
        let numbers = 1..=width.min(MAX_NUMBERED_COLUMNS);
        self.name_columns(width, numbers.map(|number| number.to_string()).collect());
        if width == 1 && self.fields[0].parse::<usize>().is_err() {
            self.columns[0] = Some(0);
        }
    }

    /// What is wrong with the row that `data` starts with, and which option may help.
    fn problem(&self, data: &[u8]) -> Option<String> {
        let (row, width) = (&self.row, self.width.unwrap_or_default());
        // Where every cell is taken, a title or a short row puts no text in a wrong column.
        let is_short = row.width < width && !self.takes_all_texts;
        let (cause, advice) = if row.stray_quote.is_some() {
            let cause = "a quoted cell is not closed, or text follows its closing quote";
            (cause.into(), "If quotes are text, say --no-quotes")
        } else if is_short || row.filled_width > width {
            let first = if self.has_header {
                "header"
            } else {
                "first row"
            };
            let cause = format!(
                "the {first} has {width} cell{}, but this row has {}",
                if width == 1 { "" } else { "s" },
                row.width
            );
            let advice = "If the file has another dialect, say --delimiter or --no-quotes";
            let is_plain = self.dialect.quoting == Quoting::Off;
            let plain_advice = "If the file has another dialect, say --delimiter";
            (cause, if is_plain { plain_advice } else { advice })
        } else if self.may_be_rows(&data[..row.length], width) {
            let advice = "If quotes are text, say --no-quotes. \
                If they wrap cells, say --format csv --delimiter tab";
            let cause = "these lines may be one quoted cell or several rows";
            (cause.into(), advice)
        } else {
            return None;
        };
        let examined = &data[..row.stray_quote.unwrap_or(row.length)];
        let escape = match self.dialect.quoting {
            Quoting::Off => &b"\\"[..],
            _ => ESCAPED_QUOTE,
        };
        if !self.dialect.backslashes && memmem::find(examined, escape).is_some() {
            return Some(format!(
                "{cause}. If the file has backslash escapes, as Spark and databases write them, \
                 say --backslash-escapes"
            ));
        }
        Some(format!("{cause}. {advice}"))
    }

    /// Whether a row that spans lines would be as sound if its quotes were text.
    fn may_be_rows(&self, row: &[u8], width: usize) -> bool {
        let is_a_row = |line: &[u8]| memchr::memchr_iter(b'\t', line).count() + 1 == width;
        self.dialect.quoting == Quoting::Loose
            && count_lines(row.trim_ascii_end()) > 0
            && row.split_inclusive(|&byte| byte == b'\n').all(is_a_row)
    }

    fn push_row(&self, data: &[u8], out: &mut Frames) {
        let mut framed = Row::new(out.places, 0..0);
        framed.problem = self.problem(data);
        out.push_row(framed);
        memory::reserve(&mut out.cells, self.columns.len());
        for column in &self.columns {
            let start = out.cell_data.len;
            let kind = match column.and_then(|column| self.row.cells.get(column)) {
                Some(cell) => self.push_cell(data, cell, out),
                None => Kind::Missing,
            };
            let range = start..out.cell_data.len;
            out.cells.push(Cell { kind, range });
        }
    }

    fn push_cell(&self, data: &[u8], cell: &RawCell, out: &mut Frames) -> Kind {
        let (dialect, spelled) = (self.dialect, &data[cell.range.clone()]);
        if dialect.escapes_anywhere() && spelled == br"\N" {
            return Kind::Null;
        }
        dialect.unescape(spelled, cell.quoted, &mut out.cell_data);
        if !cell.quoted && dialect.quoting != Quoting::Off {
            let holds = |escape| memmem::find(spelled, escape).is_some();
            if dialect.backslashes && (holds(br"\\") || holds(ESCAPED_QUOTE)) {
                out.note(Sign::UnquotedEscape);
            } else if matches!(spelled, [b'"', .., b'"']) && holds(ESCAPED_QUOTE) {
                out.note(Sign::EscapedQuotes);
            }
        }
        Kind::Text
    }

    fn cells_to_keep(&self) -> usize {
        match self.width {
            Some(_) => self
                .columns
                .iter()
                .flatten()
                .max()
                .map_or(0, |last| last + 1),
            None => MAX_NUMBERED_COLUMNS,
        }
    }
}

impl Framer for Csv {
    fn frame(&mut self, data: &[u8], at_end: bool, out: &mut Frames) -> Result<usize, String> {
        let mut at = self.preamble.min(data.len());
        self.preamble -= at;
        out.places += count_lines(&data[..at]);
        while !out.is_full() && (at < MAX_FRAMED_BYTES || out.takes_all) {
            let (rest, keep) = (&data[at..], self.cells_to_keep());
            let Some(()) = self.dialect.split(rest, at_end, keep, &mut self.row) else {
                break;
            };
            let row = &rest[..self.row.length];
            if !row.trim_ascii().is_empty() {
                if self.width.is_none() && self.row.stray_quote.is_none() {
                    self.number_columns(self.row.width);
                }
                self.push_row(rest, out);
            }
            out.places += count_lines(row);
            at += row.len();
        }
        out.column_names.clone_from(&self.names);
        Ok(at)
    }
}
