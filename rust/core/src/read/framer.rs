//! *Framing* finds where the records of a byte stream start and end. This is its contract, and
//! the framer of JSONL.

use super::block::{Frames, MAX_ROWS};

/// Finds the whole records at the start of `data`.
pub trait Framer: Send {
    /// Returns the bytes used. The rest comes again, with more behind it unless `at_end`. At the
    /// end all must be used, unless `out` is full.
    /// An error says why no more can be framed. It is never skipped: sound records may follow.
    fn frame(&mut self, data: &[u8], at_end: bool, out: &mut Frames) -> Result<usize, String>;
}

pub struct JsonLines;

impl Framer for JsonLines {
    fn frame(&mut self, data: &[u8], at_end: bool, out: &mut Frames) -> Result<usize, String> {
        // The shortest record is one byte and its line end.
        if data.len() > 2 * MAX_ROWS
            && !out.takes_all
            && let Some(end) = memchr::memchr_iter(b'\n', data).nth(MAX_ROWS)
        {
            return Ok(end + 1);
        }
        if at_end {
            return Ok(data.len());
        }
        // A last CR may be half of a CRLF.
        let settled = data.strip_suffix(b"\r").unwrap_or(data);
        Ok(memchr::memrchr2(b'\n', b'\r', settled).map_or(0, |end| end + 1))
    }
}

pub fn count_lines(data: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', data).count() as u64
}
