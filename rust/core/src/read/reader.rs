//! Reads one segment block by block.

use std::io;

use super::block::{Block, Fault, Shape};
use super::csv::Csv;
use super::frame::{Framer, JsonLines};
use super::json_list::JsonList;
use super::stream::{self, ByteStream, Digest};
use super::transcode::UnixLines;
use super::{
    Division, Extent, Format, MAX_RECORD_BYTES, Opener, Reading, Segment, TableReader, sniff,
};
use crate::base::control::Control;
use crate::{Error, Result};

/// The kind of a host stream's error that would come at the same place on every reading.
pub const REPEATABLE: io::ErrorKind = io::ErrorKind::InvalidData;

const TOO_LARGE: &str = "one document is over the limit of 256 MB. \
    Divide plain text with --chunk-bytes, --separator or --lines";

pub struct Reader<'a> {
    input: Input<'a>,
    digest: Digest,
    blocks: u64,
}

enum Input<'a> {
    Framed(Framed<'a>),
    Table(Box<dyn TableReader>, Format),
    Refused(Fault),
}

struct Framed<'a> {
    stream: ByteStream<'a>,
    framer: Box<dyn Framer>,
    shape: Shape,
    format: Format,
    /// The start of a record that the last block did not finish.
    carried: Vec<u8>,
    block_bytes: usize,
    control: &'a Control,
}

impl<'a> Reader<'a> {
    pub fn open(
        segment: &'a Segment,
        reading: &Reading,
        opener: &dyn Opener,
        control: &'a Control,
    ) -> Result<Self> {
        let digest = Digest::default();
        let input = open_input(segment, reading, opener, control, digest.clone())?;
        Ok(Self {
            input,
            digest,
            blocks: 0,
        })
    }

    /// Fills `block`. Its extent says whether it is the last.
    pub fn next(&mut self, block: &mut Block) -> Result<()> {
        block.clear();
        let complete = match &mut self.input {
            Input::Framed(framed) => framed.next(block)?,
            Input::Table(table, format) => {
                (block.shape, block.format) = (Shape::Table, Some(*format));
                let more = table.next(block)?;
                let cells = block.frames.cells.iter();
                let layout: Vec<u64> = cells
                    .map(|cell| (cell.range.len() as u64) << 8 | cell.kind as u64)
                    .collect();
                self.digest.update(bytemuck::cast_slice(&layout));
                self.digest.update(block.frames.cell_data.filled());
                !more
            }
            Input::Refused(fault) => {
                (block.shape, block.format) = (Shape::Texts, None);
                block.fault = Some(fault.clone());
                true
            }
        };
        self.blocks += 1;
        let (bytes, xxh128) = self.digest.so_far();
        block.extent = Extent {
            blocks: self.blocks,
            bytes,
            xxh128,
            complete,
        };
        Ok(())
    }

    /// Reads on to where an earlier run stopped, and says whether it met the same bytes.
    pub fn catch_up(
        &mut self,
        known: &Extent,
        block: &mut Block,
        control: &Control,
    ) -> Result<bool> {
        loop {
            control.check()?;
            self.next(block)?;
            block.failure.take().map_or(Ok(()), Err)?;
            if block.extent.complete || block.extent.blocks >= known.blocks {
                return Ok(block.extent == *known);
            }
        }
    }
}

/// Whether `segment` still has the bytes that an earlier run read.
pub fn is_unchanged(
    segment: &Segment,
    reading: &Reading,
    known: &Extent,
    opener: &dyn Opener,
    control: &Control,
) -> Result<bool> {
    Reader::open(segment, reading, opener, control)?.catch_up(known, &mut Block::default(), control)
}

fn open_input<'a>(
    segment: &'a Segment,
    reading: &Reading,
    opener: &dyn Opener,
    control: &'a Control,
    digest: Digest,
) -> Result<Input<'a>> {
    let refused = |cause: &str, skippable| {
        Ok(Input::Refused(Fault {
            cause: cause.into(),
            skippable,
        }))
    };
    let table = |format| Ok(Input::Table(opener.open_table(segment.source)?, format));
    if let Some(format @ (Format::Parquet | Format::Arrow)) = segment.format {
        return table(format);
    }
    let (magic, raw) = stream::peek(
        stream::open_raw(segment, opener, control)?,
        stream::MAGIC_BYTES,
    );
    if magic.is_empty() && sniff::is_named_as_archive(&segment.name) && segment.path.is_some() {
        return refused("the archive is empty, so it is cut. Fetch it again", true);
    }
    // A cut falls between any two lines, so only the start of a file tells what it is.
    let magic = if segment.start == 0 { &magic[..] } else { &[] };
    if let Some(format) = sniff::table_format(magic) {
        return table(format);
    }
    let content = stream::decompress(magic, raw).map_err(Error::io(&segment.name))?;
    let (head, mut stream) =
        stream::peek(stream::decode(content, digest.clone()), sniff::HEAD_BYTES);
    let format = match (
        sniff::refusal(&head).filter(|_| segment.start == 0),
        segment.format,
    ) {
        (Some(cause), _) => Err(cause),
        (None, Some(format)) => Ok(format),
        (None, None) => sniff::format(&segment.name, &head, reading),
    };
    let format = match format {
        Ok(format) => format,
        Err(cause) => return refused(cause, true),
    };
    let (framer, shape): (Box<dyn Framer>, _) = match format {
        Format::Parquet | Format::Arrow => return table(format),
        _ if head.is_empty() => (Box::new(JsonLines), Shape::JsonLines),
        Format::Jsonl => (Box::new(JsonLines), Shape::JsonLines),
        Format::Json if head.trim_ascii_start().starts_with(b"[") => {
            (Box::new(JsonList::new(true)), Shape::JsonItems)
        }
        Format::Json => (Box::new(JsonList::new(false)), Shape::JsonValues),
        Format::Text => {
            let size = || Some(segment.path.as_ref()?.metadata().ok()?.len());
            // A short head is the whole file, which spares small files the question.
            let large = head.len() == sniff::HEAD_BYTES && size() > Some(MAX_RECORD_BYTES as u64);
            if large && reading.division == Division::File {
                return refused(TOO_LARGE, false);
            }
            (Box::new(reading.division.clone()), Shape::Texts)
        }
        Format::Csv | Format::Tsv => {
            let (head, _) = stream::peek(Box::new(UnixLines::new(&head[..])), head.len());
            match Csv::new(&head, format == Format::Tsv, reading) {
                Ok(csv) => (Box::new(csv), Shape::Csv),
                Err(cause) => return refused(&cause, true),
            }
        }
    };
    // JSONL minds its own line ends, on the threads that parse it.
    if shape != Shape::JsonLines {
        stream = Box::new(UnixLines::new(stream));
    }
    Ok(Input::Framed(Framed {
        stream,
        framer,
        shape,
        format,
        carried: Vec::new(),
        block_bytes: reading.block_bytes,
        control,
    }))
}

impl Framed<'_> {
    /// Returns whether the stream has ended.
    fn next(&mut self, block: &mut Block) -> Result<bool> {
        (block.shape, block.format) = (self.shape, Some(self.format));
        block.data.push(&std::mem::take(&mut self.carried));
        let mut wanted = self.block_bytes;
        loop {
            self.control.check()?;
            let (count, error) = stream::fill(&mut self.stream, block.data.spare(wanted));
            block.data.len += count;
            let at_end = count < wanted && error.is_none();
            if let Some(error) = error {
                note_error(error, block)?;
            }
            let data = block.data.filled();
            let used = self
                .framer
                .frame(data, at_end, &mut block.frames)
                .unwrap_or_else(|cause| {
                    block.fault.get_or_insert(Fault {
                        cause,
                        skippable: false,
                    });
                    data.len()
                });
            if used == 0 && data.len() > MAX_RECORD_BYTES {
                block.fault = Some(Fault {
                    cause: TOO_LARGE.into(),
                    skippable: false,
                });
            }
            let ended = at_end || block.fault.is_some();
            if ended || used > 0 || block.failure.is_some() {
                if !ended {
                    self.carried = data[used..].to_vec();
                }
                block.data.len = used;
                return Ok(ended);
            }
            // Doubling keeps the repeated scans of one long record linear.
            wanted = data.len().min(MAX_RECORD_BYTES + 2 - data.len());
        }
    }
}

/// Errors of ours are a failing disk, network or generator. Any other comes from a decompressor.
fn note_error(error: io::Error, block: &mut Block) -> Result<()> {
    let kind = error.kind();
    match error.downcast::<Error>() {
        Ok(error) if kind == REPEATABLE => block.failure = Some(error),
        // Where a disk or network fails is chance, so no block may end there.
        Ok(error) => return Err(error),
        Err(error) => {
            // A cut leaves what came before it sound. A wrong checksum does not.
            let skippable = kind == io::ErrorKind::UnexpectedEof;
            let what = if skippable {
                "is cut here"
            } else {
                "is damaged, here or before"
            };
            let cause = format!("the archive {what} ({error}). Fetch it again");
            block.fault = Some(Fault { cause, skippable });
        }
    }
    Ok(())
}
