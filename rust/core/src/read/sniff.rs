//! Tells a source's format from its name and its first bytes. Content wins where it is plain.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use super::block::Kind;
use super::json::{self, ENDS_EARLY};
use super::{Division, Format, Reading, Segment};
use crate::{Error, Result};

pub const HEAD_BYTES: usize = 1 << 16;

pub fn is_table(magic: &[u8]) -> bool {
    // A page header or the footer follows Parquet's magic, so text that starts "PAR1" is no match.
    matches!(magic, [b'P', b'A', b'R', b'1', 0..=0x1f, ..] if magic[4] != b'\n')
        || magic.starts_with(b"ARROW1\0\0")
        || magic.starts_with(&[0xff; 4])
}

/// The lower-case extension, under any that names a compression.
fn extension(name: &str) -> Option<String> {
    let name = name.rsplit(['/', '\\']).next()?.to_lowercase();
    let mut extensions = name.rsplit('.').take(name.matches('.').count());
    let compressions = ["gz", "gzip", "zst", "zstd", "xz", "bz2"];
    extensions
        .find(|found| !compressions.contains(found))
        .map(String::from)
}

/// Why content that starts with `head` cannot be text of any kind.
pub fn refusal(head: &[u8]) -> Option<&'static str> {
    let nuls = head.iter().filter(|&&byte| byte == 0).count();
    if head.starts_with(b"version https://git-lfs.github.com/spec/") {
        Some("this is a Git LFS pointer, not the data. Run `git lfs pull`")
    } else if head.starts_with(b"PK\x03\x04") || head.get(257..262) == Some(b"ustar") && nuls > 0 {
        Some("this is a zip or tar archive. Unpack it first")
    } else if is_table(head) {
        Some("this is Parquet or Arrow inside an archive. Decompress it first")
    } else if nuls >= 2 && nuls * 5 > head.len() {
        Some("this is binary data, or UTF-16 without a byte order mark. Convert it to UTF-8")
    } else {
        None
    }
}

pub fn format(name: &str, head: &[u8], reading: &Reading) -> Result<Format, &'static str> {
    let extension = extension(name);
    let (content, unmistakable) = json_format(head, reading);
    Ok(match extension.as_deref() {
        Some("json" | "jsonl" | "ndjson" | "jsonlines" | "jl") => content,
        _ if unmistakable && reading.division == Division::File => content,
        Some("csv") => Format::Csv,
        Some("tsv" | "tab") => Format::Tsv,
        Some("parquet" | "arrow" | "feather") => {
            return Err("the file does not start as Parquet or Arrow does. Fetch it again");
        }
        None if head.starts_with(b"{\"") && reading.division == Division::File => content,
        _ => Format::Text,
    })
}

/// The format if `head` is JSON, and whether it surely is.
fn json_format(head: &[u8], reading: &Reading) -> (Format, bool) {
    let cut_short = head.len() == HEAD_BYTES;
    let head = head.trim_ascii_start();
    let (value, rest) = match json::value_end(head) {
        Ok(end) => (Some(&head[..end]), head[end..].trim_ascii_start()),
        Err(problem) => (
            (cut_short && problem.cause == ENDS_EARLY).then_some(head),
            &[][..],
        ),
    };
    let spans_lines = value.is_some_and(|value| memchr::memchr2(b'\n', b'\r', value).is_some());
    match head {
        [b'[', ..] if value.is_some() && !spans_lines && rest.starts_with(b"[") => {
            (Format::Jsonl, false)
        }
        [b'[', items @ ..] => {
            let of_records = matches!(items.trim_ascii_start(), [b'{' | b'"', ..]);
            (
                Format::Json,
                value.is_some() && rest.is_empty() && of_records,
            )
        }
        [b'{', after @ ..] => {
            let alone = matches!(after, [b'\n' | b'\r', ..]);
            let has_text = value.is_some_and(|value| {
                let mut found = json::Found::default();
                let cut = json::parse(value, &reading.fields, &mut found).is_err();
                cut || found.cells[..reading.text_fields]
                    .iter()
                    .any(|cell| cell.kind != Kind::Missing)
            });
            let sure = rest.starts_with(b"{") || has_text && rest.is_empty();
            (
                if spans_lines || alone {
                    Format::Json
                } else {
                    Format::Jsonl
                },
                sure,
            )
        }
        _ => (Format::Jsonl, false),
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
