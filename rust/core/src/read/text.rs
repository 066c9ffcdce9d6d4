//! Divides plain text, whose line ends are already LF, into documents.

use super::block::{Frames, Row};
use super::framer::{Framer, count_lines};
use super::{Division, Sign};

impl Framer for Division {
    fn frame(&mut self, data: &[u8], at_end: bool, out: &mut Frames) -> Result<usize, String> {
        let separator = match &*self {
            Self::Separator(separator) => separator.as_bytes(),
            _ => b"\n",
        };
        let finder = memchr::memmem::Finder::new(separator);
        let mut at = 0;
        while at < data.len() && !out.is_full() {
            let rest = &data[at..];
            // The document's length, and that of what follows it.
            let found = match *self {
                Self::File => None,
                Self::Lines | Self::Separator(_) => {
                    finder.find(rest).map(|end| (end, separator.len()))
                }
                Self::ChunkBytes(most) => chunk_length(rest, most).map(|end| (end, 0)),
            };
            let Some((length, gap)) = found.or(at_end.then_some((rest.len(), 0))) else {
                break;
            };
            // After a separator on a line of its own, the document is on the next line.
            let blank_lines = match &*self {
                Self::Separator(_) => rest[..length].iter().take_while(|&&b| b == b'\n').count(),
                _ => 0,
            };
            if found.is_some() && matches!(self, Self::Separator(_)) {
                out.note(Sign::Separator);
            }
            out.push_row(Row::new(out.places + blank_lines as u64, at..at + length));
            out.places += count_lines(&rest[..length + gap]);
            at += length + gap;
        }
        Ok(at)
    }
}

fn chunk_length(text: &[u8], most: usize) -> Option<usize> {
    if text.len() <= most {
        return None;
    }
    let end = memchr::memrchr(b'\n', &text[..most]).or_else(|| memchr::memchr(b'\n', text))?;
    Some(end + 1)
}
