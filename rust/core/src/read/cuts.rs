//! Where a large JSONL file can be cut, for several units to read it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use super::sniff::{self, Guess, HEAD_BYTES};
use super::{MAX_RECORD_BYTES, Reading, Segment};
use crate::{Error, Result};

/// Where to cut a local file into `pieces` runs of whole lines. Empty unless it is plain JSONL.
pub fn line_starts(segment: &Segment, reading: &Reading, pieces: u64) -> Result<Vec<u64>> {
    let Some(path) = segment.path.as_ref().filter(|_| reading.encoding.is_none()) else {
        return Ok(Vec::new());
    };
    let search = || {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let (mut file, mut starts) = (BufReader::new(file), Vec::new());
        if is_plain_jsonl(&mut file, segment, reading)? {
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

fn is_plain_jsonl(
    file: &mut impl Read,
    segment: &Segment,
    reading: &Reading,
) -> std::io::Result<bool> {
    let (mut head, mut wanted) = (Vec::new(), HEAD_BYTES);
    loop {
        let is_full = file.take(wanted as u64).read_to_end(&mut head)? == wanted;
        let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head);
        // Archives and UTF-16 start otherwise.
        if !matches!(text.trim_ascii_start(), [b'{' | b'"', ..]) {
            return Ok(false);
        }
        let has_more = is_full && head.len() < MAX_RECORD_BYTES;
        match sniff::guess(segment, text, has_more, reading) {
            Guess::Undecided => wanted = head.len(),
            guess => return Ok(guess == Guess::JsonLines),
        }
    }
}
