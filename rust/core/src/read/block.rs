//! A run of whole records from one source, and the walk over them.

use std::ops::{ControlFlow, Range};

use super::json_problem::Problem;
use super::{Cell, Extent, Format, Kind, Reading, json};
use crate::base::buffer::Buffer;
use crate::{Error, Result};

/// One column of a table, in Arrow's large-string form.
pub struct Column<'a> {
    pub kind: Kind,
    pub offsets: &'a [i64],
    pub data: &'a [u8],
    pub valid: Option<&'a [bool]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Shape {
    /// `data` is lines of JSON, not yet told apart.
    #[default]
    JsonLines,
    /// Each row is one JSON value of a list.
    JsonItems,
    /// Each row is one JSON value that may span lines.
    JsonValues,
    Texts,
    /// Each row has one cell for each wanted field.
    Csv,
    Table,
}

pub(super) struct Row {
    /// The line, row or item, counted from 0 within the block.
    pub place: u64,
    /// The line of the file, where `place` counts something else.
    pub line: u64,
    pub range: Range<usize>,
    pub problem: Option<String>,
}

impl Row {
    pub fn new(place: u64, range: Range<usize>) -> Self {
        Self {
            place,
            line: 0,
            range,
            problem: None,
        }
    }
}

/// Why a source ends early, after the records of its block.
#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: String,
    /// False where skipping would throw away sound records further on.
    pub skippable: bool,
}

#[derive(Default)]
pub struct Block {
    pub shape: Shape,
    /// What the source is read as. None if it is refused.
    pub format: Option<Format>,
    pub extent: Extent,
    pub fault: Option<Fault>,
    /// What the host raised after these records.
    pub failure: Option<Error>,
    pub(super) data: Buffer,
    pub(super) frames: Frames,
}

/// What framing found in a block's data.
#[derive(Default)]
pub(super) struct Frames {
    pub rows: Vec<Row>,
    pub cells: Vec<Cell>,
    /// The bytes that cells point into.
    pub cell_data: Buffer,
    pub column_names: Vec<String>,
    /// How many lines, rows or items the block covers.
    pub places: u64,
}

pub struct Record<'a> {
    data: &'a [u8],
    cells: &'a [Cell],
    names: Names<'a>,
}

enum Names<'a> {
    Json(&'a [u8]),
    Listed(&'a [String]),
}

impl<'a> Record<'a> {
    pub fn field(&self, index: usize) -> (Kind, &'a [u8]) {
        match self.cells.get(index) {
            Some(cell) => (cell.kind, &self.data[cell.range.clone()]),
            None => (Kind::Missing, &[]),
        }
    }

    /// The fields the record does have, for messages.
    pub fn field_names(&self) -> Vec<String> {
        match self.names {
            Names::Json(json) => json::keys(json),
            Names::Listed(names) => names.to_vec(),
        }
    }
}

/// A thread's working memory for `Block::for_each`.
#[derive(Default)]
pub struct ParseScratch(json::Found);

type Visit<'v> = dyn FnMut(u64, Result<Record<'_>, String>) -> ControlFlow<()> + 'v;

impl Block {
    pub(super) fn clear(&mut self) {
        (self.fault, self.failure) = (None, None);
        self.data.clear();
        self.frames.rows.clear();
        self.frames.cells.clear();
        self.frames.cell_data.clear();
        self.frames.places = 0;
    }

    pub fn counted_in(&self) -> &'static str {
        match self.shape {
            Shape::JsonItems => "item",
            Shape::Table => "row",
            _ => "line",
        }
    }

    /// Fills the block with `rows` rows of `columns`, one column for each wanted field.
    pub fn set_table(&mut self, rows: usize, columns: &[Column], names: Vec<String>) -> Result<()> {
        let frames = &mut self.frames;
        frames.column_names = names;
        frames.places = rows as u64;
        for row in 0..rows {
            frames.rows.push(Row::new(row as u64, 0..0));
            for column in columns {
                let (kind, bytes) = column.get(row).ok_or_else(|| {
                    Error::Source("a column's offsets fall or overrun its data".into())
                })?;
                let range = frames.cell_data.push(bytes);
                frames.cells.push(Cell { kind, range });
            }
        }
        Ok(())
    }

    /// Hands each record, or what is wrong with it, to `visit` with its place in the block.
    /// Returns how many places the block covers.
    pub fn for_each(
        &self,
        reading: &Reading,
        scratch: &mut ParseScratch,
        visit: &mut Visit,
    ) -> u64 {
        if self.shape == Shape::JsonLines {
            return for_each_line(self.data.filled(), reading, &mut scratch.0, visit);
        }
        let (frames, width) = (&self.frames, reading.fields.len());
        for (index, row) in frames.rows.iter().enumerate() {
            let data = &self.data.filled()[row.range.clone()];
            let whole = [Cell {
                kind: Kind::Text,
                range: 0..data.len(),
            }];
            let names = Names::Listed(&frames.column_names);
            let record = match (&row.problem, self.shape) {
                (Some(problem), _) => Err(problem.clone()),
                (None, Shape::Texts) => Ok(Record {
                    data,
                    cells: &whole,
                    names,
                }),
                (None, Shape::Csv | Shape::Table) => Ok(Record {
                    data: frames.cell_data.filled(),
                    cells: &frames.cells[index * width..][..width],
                    names,
                }),
                (None, _) => parse(data, reading, &mut scratch.0).map_err(|problem| {
                    let before = memchr::memchr_iter(b'\n', &data[..problem.at]).count() as u64;
                    format!("{} on line {}", problem.cause, row.line + before)
                }),
            };
            if visit(row.place, record).is_break() {
                break;
            }
        }
        frames.places
    }
}

impl Column<'_> {
    fn get(&self, row: usize) -> Option<(Kind, &[u8])> {
        if self
            .valid
            .is_some_and(|valid| valid.get(row) != Some(&true))
        {
            return Some((Kind::Null, &[]));
        }
        if !matches!(self.kind, Kind::Text | Kind::Number | Kind::Bool) {
            return Some((self.kind, &[]));
        }
        let range = *self.offsets.get(row)? as usize..*self.offsets.get(row + 1)? as usize;
        Some((self.kind, self.data.get(range)?))
    }
}

fn parse<'a>(
    json: &'a [u8],
    reading: &Reading,
    found: &'a mut json::Found,
) -> Result<Record<'a>, Problem> {
    json::parse(json, &reading.fields, found)?;
    Ok(Record {
        data: found.data.filled(),
        cells: &found.cells,
        names: Names::Json(json),
    })
}

fn for_each_line(
    mut rest: &[u8],
    reading: &Reading,
    found: &mut json::Found,
    visit: &mut Visit,
) -> u64 {
    let mut place = 0;
    while !rest.is_empty() {
        let end = memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        // Files joined with `cat` carry their byte order marks along.
        let line = &rest[..end];
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        if !line.trim_ascii_start().is_empty() {
            let record = parse(line, reading, found)
                .map_err(|problem| format!("{} at byte {}", problem.cause, problem.at + 1));
            if visit(place, record).is_break() {
                break;
            }
        }
        let line_end = if rest[end..].starts_with(b"\r\n") {
            2
        } else {
            1
        };
        rest = rest.get(end + line_end..).unwrap_or_default();
        place += 1;
    }
    place
}
