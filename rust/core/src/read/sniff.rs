//! Tells a source's format from its name and its first bytes. Content wins where it is plain.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use super::csv::Csv;
use super::json_problem::ENDS_EARLY;
use super::{Division, Format, Kind, Reading, Segment, json};
use crate::{Error, Result};

pub const HEAD_BYTES: usize = 1 << 16;

/// Parquet or Arrow, if the content starts as one of them does.
pub fn table_format(magic: &[u8]) -> Option<Format> {
    // A page header or the footer follows Parquet's magic, so text that starts "PAR1" is no match.
    if magic.starts_with(b"PAR1\x15") {
        Some(Format::Parquet)
    } else if magic.starts_with(b"ARROW1\0\0") || magic.starts_with(&[0xff; 4]) {
        Some(Format::Arrow)
    } else {
        None
    }
}

const COMPRESSIONS: [&str; 6] = ["gz", "gzip", "zst", "zstd", "xz", "bz2"];

pub fn is_named_as_archive(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, last)| COMPRESSIONS.contains(&&*last.to_lowercase()))
}

/// The lower-case extension, under any that is a number or names a compression.
fn extension(name: &str) -> Option<String> {
    let name = name.rsplit(['/', '\\']).next()?.to_lowercase();
    let mut extensions = name.rsplit('.').take(name.matches('.').count());
    let is_number = |found: &str| found.bytes().all(|byte| byte.is_ascii_digit());
    extensions
        .find(|found| !COMPRESSIONS.contains(found) && !is_number(found))
        .map(String::from)
}

/// Why content that starts with `head` cannot be text of any kind.
pub fn refusal(head: &[u8]) -> Option<&'static str> {
    let nuls = head.iter().filter(|&&byte| byte == 0).count();
    if head.starts_with(b"version https://git-lfs.github.com/spec/") {
        Some("this is a Git LFS pointer, not the data. Run `git lfs pull`")
    } else if head.starts_with(b"PK\x03\x04") || head.get(257..262) == Some(b"ustar") && nuls > 0 {
        Some("this is a zip or tar archive. Unpack it first")
    } else if table_format(head).is_some() {
        Some("this is Parquet or Arrow inside an archive. Decompress it first")
    } else if nuls >= 2 && nuls * 5 > head.len() {
        Some("this is binary data, or UTF-16 without a byte order mark. Convert it to UTF-8")
    } else {
        None
    }
}

pub fn format(name: &str, head: &[u8], reading: &Reading) -> Result<Format, &'static str> {
    let extension = extension(name);
    let (content, evidence) = json_format(head, reading);
    let is_undivided = reading.division == Division::File;
    Ok(match extension.as_deref() {
        Some("json") => content,
        // Else one broken first line would take the whole file with it.
        Some("jsonl" | "ndjson" | "jsonlines" | "jl") if evidence == Evidence::Start => {
            Format::Jsonl
        }
        Some("jsonl" | "ndjson" | "jsonlines" | "jl") => content,
        _ if evidence == Evidence::TextField || evidence == Evidence::Records && is_undivided => {
            content
        }
        Some("csv") => Format::Csv,
        Some("tsv" | "tab") => Format::Tsv,
        Some("parquet" | "arrow" | "feather") => {
            return Err("the file does not start as Parquet or Arrow does. Fetch it again");
        }
        None if head.starts_with(b"{\"") && is_undivided => content,
        _ if is_undivided && Csv::starts_with_header(head, reading) => Format::Csv,
        _ => Format::Text,
    })
}

/// How sure it is that content is JSON.
#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    /// At most it starts like JSON.
    Start,
    /// Its first value is sound.
    Value,
    /// It is a list of records, or one object follows another.
    Records,
    /// Its first record has a text field.
    TextField,
}

/// The format if `head` is JSON.
fn json_format(head: &[u8], reading: &Reading) -> (Format, Evidence) {
    let cut_short = head.len() == HEAD_BYTES;
    let head = head.trim_ascii_start();
    let (value, rest) = match json::value_end(head) {
        Ok(end) => (&head[..end], head[end..].trim_ascii_start()),
        Err(problem) if cut_short && problem.cause == ENDS_EARLY => (head, &[][..]),
        Err(_) if matches!(head, [b'[', ..] | [b'{', b'\n' | b'\r', ..]) => {
            return (Format::Json, Evidence::Start);
        }
        Err(_) => return (Format::Jsonl, Evidence::Start),
    };
    let spans_lines = memchr::memchr2(b'\n', b'\r', value).is_some();
    match head {
        [b'[', items @ ..] if rest.is_empty() || spans_lines => {
            let of_records =
                rest.is_empty() && matches!(items.trim_ascii_start(), [b'{' | b'"', ..]);
            (
                Format::Json,
                if of_records {
                    Evidence::Records
                } else {
                    Evidence::Value
                },
            )
        }
        [b'{', ..] => {
            let mut found = json::Found::default();
            let is_cut = json::parse(value, &reading.fields, &mut found).is_err();
            let has_text = found.cells[..reading.text_fields]
                .iter()
                .any(|cell| cell.kind != Kind::Missing);
            let evidence = match rest.first() {
                None | Some(b'{') if has_text || is_cut => Evidence::TextField,
                Some(b'{') => Evidence::Records,
                _ => Evidence::Value,
            };
            (
                if spans_lines {
                    Format::Json
                } else {
                    Format::Jsonl
                },
                evidence,
            )
        }
        _ => (Format::Jsonl, Evidence::Value),
    }
}

/// Where to cut a local file into `pieces` runs of whole lines. Empty unless it is plain JSONL.
pub fn line_starts(segment: &Segment, reading: &Reading, pieces: u64) -> Result<Vec<u64>> {
    let Some(path) = &segment.path else {
        return Ok(Vec::new());
    };
    let search = || {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let (mut file, mut head, mut starts) = (BufReader::new(file), Vec::new(), Vec::new());
        file.by_ref()
            .take(HEAD_BYTES as u64)
            .read_to_end(&mut head)?;
        let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head);
        let found = segment
            .format
            .or_else(|| format(&segment.name, text, reading).ok());
        // Archives and UTF-16 start otherwise.
        if found == Some(Format::Jsonl) && matches!(text.trim_ascii_start(), [b'{' | b'"', ..]) {
            for aim in (1..pieces).map(|piece| size / pieces * piece) {
                if starts.last().is_none_or(|&last| last < aim) {
                    file.seek(SeekFrom::Start(aim))?;
                    starts.push(aim + file.skip_until(b'\n')? as u64);
                }
            }
        }
        starts.retain(|&start| start < size);
        Ok(starts)
    };
    search().map_err(Error::io(&segment.name))
}
