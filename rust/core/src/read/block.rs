//! A run of whole records from one source, and the walk over them.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::json_problem::Problem;
use super::json_texts::{self, VisitText};
use super::local_file::LocalFile;
use super::{Cell, Extent, Fault, Format, Kind, Reading, Sign, json, json_advice};
use crate::base::buffer::Buffer;
use crate::base::memory::{self, within_memory};
use crate::{Error, Result};

/// The most records in a block. One that has grown for a long record may take in millions of tiny
/// ones after it. A block of the usual size has fewer bytes than this.
pub(super) const MAX_ROWS: usize = 1 << 20;

/// One column of a table, in Arrow's large-string form.
pub struct ArrowColumn<'a> {
    pub kind: Kind,
    pub offsets: &'a [i64],
    pub data: &'a [u8],
    pub valid: Option<&'a [bool]>,
    /// For a dictionary, each row's index among the values.
    pub indices: Option<&'a [i64]>,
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
    Cells,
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

#[derive(Default)]
pub struct Block {
    pub shape: Shape,
    /// What the source is read as. None if it is refused.
    pub format: Option<Format>,
    pub extent: Extent,
    /// Why the source ends early, after these records.
    pub fault: Option<Fault>,
    /// What the host raised after these records.
    pub failure: Option<Error>,
    /// For each field, what the source's folders give a record that lacks it.
    pub(super) partition: Vec<Option<String>>,
    pub(super) data: Buffer,
    /// Where in `data` lines of JSON start.
    pub(super) start: usize,
    /// The file, if more of it can be fetched ahead.
    pub(super) file: Option<Arc<LocalFile>>,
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
    /// For the items of a list under a key: what they call the fields, and what leads to them.
    pub item_fields: Vec<String>,
    pub item_prefix: String,
    pub signs: Vec<Sign>,
    /// How many lines, rows or items the block covers.
    pub places: u64,
    /// No block follows, so this one is never full.
    pub takes_all: bool,
}

impl Frames {
    pub fn clear(&mut self) {
        self.rows.clear();
        self.cells.clear();
        self.cell_data.clear();
        self.column_names.clear();
        self.item_fields.clear();
        self.item_prefix.clear();
        self.signs.clear();
        (self.places, self.takes_all) = (0, false);
    }

    pub fn push_row(&mut self, row: Row) {
        memory::reserve(&mut self.rows, 1);
        self.rows.push(row);
    }

    pub fn is_full(&self) -> bool {
        self.rows.len() >= MAX_ROWS && !self.takes_all
    }

    pub fn note(&mut self, sign: Sign) {
        if !self.signs.contains(&sign) {
            self.signs.push(sign);
        }
    }
}

pub struct Record<'a> {
    data: &'a [u8],
    cells: &'a [Cell],
    /// The whole record, if it is JSON.
    json: Option<&'a [u8]>,
    block: &'a Block,
}

impl<'a> Record<'a> {
    pub fn field(&self, index: usize) -> (Kind, &'a [u8]) {
        match self.cells.get(index) {
            Some(cell) if cell.kind != Kind::Missing => (cell.kind, &self.data[cell.range.clone()]),
            _ => match self.block.partition.get(index) {
                Some(Some(value)) => (Kind::Text, value.as_bytes()),
                _ => (Kind::Missing, &[]),
            },
        }
    }

    /// Visits every text that it has, if it was read with `Reading::of_all_texts`.
    pub fn for_each_text(&self, scratch: &mut Buffer, visit: &mut VisitText) -> Result<(), String> {
        if let Some(json) = self.json {
            return json_texts::for_each(json, scratch, visit);
        }
        for cell in self.cells {
            let bytes = &self.data[cell.range.clone()];
            match cell.kind {
                Kind::Text => visit(bytes)?,
                Kind::List | Kind::Object => json_texts::for_each(bytes, scratch, visit)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether the field comes from where everything is text, such as CSV or a folder's name.
    pub fn is_untyped(&self, index: usize) -> bool {
        let is_own = self
            .cells
            .get(index)
            .is_some_and(|it| it.kind != Kind::Missing);
        self.block.shape == Shape::Cells || !is_own
    }

    /// Up to `most` of the fields that the record does have, for messages.
    pub fn field_names(&self, most: usize) -> Vec<String> {
        let frames = &self.block.frames;
        let keys = self.json.map(|json| json_advice::keys(json, 0));
        let names = keys.as_ref().unwrap_or(&frames.column_names).iter();
        let in_full = |name: &String| frames.item_prefix.clone() + name;
        names.take(most).map(in_full).collect()
    }

    /// What to do, if `field` gives no text because the record holds many documents.
    pub fn advice_on(&self, field: &str) -> Option<String> {
        let field = field.strip_prefix(&self.block.frames.item_prefix);
        json_advice::on_shape(self.json?, field?, self.block.shape == Shape::JsonItems)
    }
}

/// A thread's working memory for `Block::for_each`.
#[derive(Default)]
pub struct ParseScratch(json::Found);

type VisitRecord<'v> = dyn FnMut(u64, Result<Record<'_>, Fault>) -> ControlFlow<()> + 'v;

impl Block {
    pub(super) fn clear(&mut self) {
        (self.fault, self.failure) = (None, None);
        (self.start, self.file) = (0, None);
        self.data.clear();
        self.frames.clear();
    }

    /// Gives up the records, and uses their memory to fetch more of their file for its reader.
    pub fn fetch_ahead(&mut self, reading: &Reading) {
        if let Some(file) = self.file.take() {
            file.fetch(&mut self.data, reading.block_bytes);
        }
        self.clear();
    }

    /// Fails with what the host raised after these records, if anything.
    pub fn check_failure(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    pub fn signs(&self) -> &[Sign] {
        &self.frames.signs
    }

    pub fn counted_in(&self) -> &'static str {
        match self.shape {
            Shape::JsonItems => "item",
            Shape::Table => "row",
            _ => "line",
        }
    }

    /// Fills the block with `rows` rows of `columns`, one column for each wanted field.
    pub fn set_table(
        &mut self,
        rows: usize,
        columns: &[ArrowColumn],
        names: Vec<String>,
    ) -> Result<()> {
        let frames = &mut self.frames;
        frames.column_names = names;
        frames.places = rows as u64;
        for row in 0..rows {
            frames.rows.push(Row::new(row as u64, 0..0));
            for column in columns {
                let (kind, bytes) = column.get(row).ok_or_else(bad_offsets)?;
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
        visit: &mut VisitRecord,
    ) -> u64 {
        scratch.0.keeps_nested = (0..reading.fields.len()).any(|it| reading.takes_nested(it));
        if self.shape == Shape::JsonLines {
            return self.for_each_line(reading, &mut scratch.0, visit);
        }
        let frames = &self.frames;
        let width = frames.cells.len() / frames.rows.len().max(1);
        for (index, row) in frames.rows.iter().enumerate() {
            let data = &self.data.filled()[row.range.clone()];
            let whole = [Cell {
                kind: Kind::Text,
                range: 0..data.len(),
            }];
            let record = |data, cells| Record {
                data,
                cells,
                json: None,
                block: self,
            };
            let record = match (&row.problem, self.shape) {
                (Some(problem), _) => Err(Fault::skippable(problem)),
                (None, Shape::Texts) => Ok(record(data, &whole)),
                (None, Shape::Cells | Shape::Table) => Ok(record(
                    frames.cell_data.filled(),
                    &frames.cells[index * width..][..width],
                )),
                (None, _) => self.parse(data, reading, &mut scratch.0, |at| {
                    let before = memchr::memchr_iter(b'\n', &data[..at]).count() as u64;
                    format!("on line {}", row.line + before)
                }),
            };
            if visit(row.place, record).is_break() {
                break;
            }
        }
        frames.places
    }

    fn for_each_line(
        &self,
        reading: &Reading,
        found: &mut json::Found,
        visit: &mut VisitRecord,
    ) -> u64 {
        let (mut rest, mut place) = (&self.data.filled()[self.start..], 0);
        while !rest.is_empty() {
            let end = memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
            // Files joined with `cat` carry their byte order marks along.
            let line = &rest[..end];
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            if !line.trim_ascii_start().is_empty() {
                let record = self.parse(line, reading, found, |at| format!("at byte {}", at + 1));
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

    /// `place_of` words where a byte of `json` is.
    fn parse<'a>(
        &'a self,
        json: &'a [u8],
        reading: &Reading,
        found: &'a mut json::Found,
        place_of: impl FnOnce(usize) -> String,
    ) -> Result<Record<'a>, Fault> {
        let fields = match &self.frames.item_fields[..] {
            [] => &reading.fields,
            item_fields => item_fields,
        };
        match within_memory(|| json::parse(json, fields, found))? {
            Ok(()) => Ok(Record {
                data: found.data.filled(),
                cells: &found.cells,
                json: Some(json),
                block: self,
            }),
            // In another encoding a character may hold a backslash, and seem a bad escape.
            Err(Problem { at, cause }) => Err(Fault::skippable(match str::from_utf8(json) {
                Err(error) if error.valid_up_to() <= at && error.error_len().is_some() => {
                    reading.undecodable(&place_of(error.valid_up_to()))
                }
                _ => format!("{cause} {}", place_of(at)),
            })),
        }
    }
}

pub(super) fn bad_offsets() -> Error {
    Error::Source("a column's offsets fall or overrun its data".into())
}

impl ArrowColumn<'_> {
    pub(super) fn is_null(&self, row: usize) -> bool {
        self.valid
            .is_some_and(|valid| valid.get(row) != Some(&true))
    }

    pub(super) fn bounds(&self, index: usize) -> Option<Range<usize>> {
        Some(*self.offsets.get(index)? as usize..*self.offsets.get(index + 1)? as usize)
    }

    pub(super) fn get(&self, row: usize) -> Option<(Kind, &[u8])> {
        if self.is_null(row) {
            return Some((Kind::Null, &[]));
        }
        // Lists and objects come with their JSON only where that is wanted.
        if !self.kind.is_comparable() && self.offsets.is_empty() {
            return Some((self.kind, &[]));
        }
        let index = match self.indices {
            Some(indices) => usize::try_from(*indices.get(row)?).ok()?,
            None => row,
        };
        Some((self.kind, self.data.get(self.bounds(index)?)?))
    }
}
