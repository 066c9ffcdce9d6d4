//! WET files: the text that Common Crawl takes from pages, as WARC records (ISO 28500). A record
//! is a version line, headers, a blank line, `Content-Length` bytes, and two line ends.

use super::block::{Frames, Row};
use super::framer::{Framer, count_lines};
use super::name::position_of;
use super::{Cell, Kind, Reading};

pub const VERSION_LINE_STARTS: &[u8] = b"WARC/";
/// With the version line. Common Crawl's records have about ten.
const MAX_HEADER_LINES: usize = 1000;
const MAX_HEADER_BYTES: usize = 1 << 20;

pub struct Wet {
    fields: Vec<String>,
}

struct WarcRecord<'a> {
    names: Vec<&'a str>,
    values: Vec<&'a [u8]>,
    content: &'a [u8],
    /// All of the record, with the line ends after it.
    length: usize,
}

impl Wet {
    pub fn new(reading: &Reading) -> Self {
        Self {
            fields: reading.fields.clone(),
        }
    }

    fn push(&self, record: &WarcRecord, out: &mut Frames) {
        let problem = match record.header("WARC-Type").unwrap_or_default() {
            // It describes the file, as a header row does.
            b"warcinfo" => return,
            b"conversion" => None,
            other => Some(format!(
                "this WARC record is of the type \"{}\", not extracted text. \
                 Use the crawl's WET files, or extract the text first",
                other.escape_ascii()
            )),
        };
        self.push_row(Some(record), problem, out);
    }

    fn push_row(&self, record: Option<&WarcRecord>, problem: Option<String>, out: &mut Frames) {
        let mut row = Row::new(out.places, 0..0);
        row.problem = problem;
        out.push_row(row);
        for (index, field) in self.fields.iter().enumerate() {
            let cell = match record.and_then(|record| record.field(field, index == 0)) {
                Some(value) => Cell {
                    kind: Kind::Text,
                    range: out.cell_data.push(value),
                },
                None => Cell::default(),
            };
            out.cells.push(cell);
        }
    }
}

impl<'a> WarcRecord<'a> {
    /// The record at the start of `data`, or None until all of it is there.
    fn parse(data: &'a [u8], at_end: bool) -> Result<Option<Self>, &'static str> {
        let shared = data.len().min(VERSION_LINE_STARTS.len());
        if data[..shared] != VERSION_LINE_STARTS[..shared] {
            return Err("broken WET: a record must start with `WARC/`");
        }
        let Some(mut record) = Self::with_headers(data)? else {
            return Ok(None);
        };
        let length = record
            .header("Content-Length")
            .and_then(|value| str::from_utf8(value).ok()?.parse::<usize>().ok())
            .ok_or("broken WET: the record has no Content-Length")?;
        let Some((content, after)) = data[record.length..].split_at_checked(length) else {
            return Ok(None);
        };
        let closing = match after {
            [b'\r', b'\n', b'\r', b'\n', ..] => 4,
            [b'\n', b'\n', ..] => 2,
            b"" | b"\n" | b"\r" | b"\r\n" | b"\r\n\r" if at_end => after.len(),
            b"" | b"\n" | b"\r" | b"\r\n" | b"\r\n\r" => return Ok(None),
            _ => {
                return Err(
                    "broken WET: the record does not end where its Content-Length says. \
                    Its line ends may have been converted",
                );
            }
        };
        record.content = content;
        record.length += length + closing;
        Ok(Some(record))
    }

    /// The record as far as the blank line after its headers.
    fn with_headers(data: &'a [u8]) -> Result<Option<Self>, &'static str> {
        const ENDLESS: &str = "broken WET: the record's headers do not end";
        let (mut names, mut values, mut at) = (Vec::new(), Vec::new(), 0);
        let within_reach = &data[..data.len().min(MAX_HEADER_BYTES)];
        for end in memchr::memchr_iter(b'\n', within_reach).take(MAX_HEADER_LINES) {
            let line = &data[at..end];
            at = end + 1;
            if line.is_empty() || line == b"\r" {
                return Ok(Some(Self {
                    names,
                    values,
                    content: &[],
                    length: at,
                }));
            }
            if let Some(colon) = memchr::memchr(b':', line)
                && let Ok(name) = str::from_utf8(&line[..colon])
            {
                names.push(name);
                values.push(line[colon + 1..].trim_ascii());
            }
        }
        let may_end = data.len() < MAX_HEADER_BYTES && memchr::memchr(b'\n', &data[at..]).is_none();
        if may_end { Ok(None) } else { Err(ENDLESS) }
    }

    fn header(&self, name: &str) -> Option<&'a [u8]> {
        position_of(name, &self.names).map(|index| self.values[index])
    }

    /// A header by its name, the page's address as `url`, or the content as `text`. As in plain
    /// text, the first field stands for the content whatever it is called.
    fn field(&self, name: &str, is_first: bool) -> Option<&'a [u8]> {
        match position_of(name, &["url", "text"]) {
            Some(0) => self.header("WARC-Target-URI"),
            Some(_) => Some(self.content),
            None => self.header(name).or(is_first.then_some(self.content)),
        }
    }
}

impl Framer for Wet {
    fn frame(&mut self, data: &[u8], at_end: bool, out: &mut Frames) -> Result<usize, String> {
        let mut at = 0;
        while at < data.len() && !out.is_full() {
            let rest = &data[at..];
            let length = if matches!(rest[0], b'\r' | b'\n') {
                1
            } else if let Some(record) = WarcRecord::parse(rest, at_end)? {
                self.push(&record, out);
                record.length
            } else if !at_end {
                break;
            } else if memchr::memmem::find(rest, b"\nWARC/1.").is_some() {
                // Sound records would be lost with this one.
                return Err("broken WET: the record's Content-Length overruns the file".into());
            } else {
                let cause = "the file is cut in this record. Fetch it again";
                self.push_row(None, Some(cause.into()), out);
                rest.len()
            };
            out.places += count_lines(&rest[..length]);
            at += length;
        }
        Ok(at)
    }
}
