//! Reads one segment block by block.

use std::io;
use std::sync::Arc;

use encoding_rs::UTF_8;

use super::block::{Block, Shape};
use super::csv::Csv;
use super::framer::{Framer, JsonLines};
use super::json_list::{Expect, JsonList};
use super::local_file::{HEADROOM_BYTES, LocalFile};
use super::sniff::{self, Guess, HEAD_BYTES};
use super::stream::{self, ByteStream, Digest};
use super::transcode::UnixLines;
use super::wet::Wet;
use super::{
    Division, Extent, Fault, Format, MAX_RECORD_BYTES, Opener, Reading, Segment, Sign, TableReader,
    partition_values, refusal,
};
use crate::base::control::Control;
use crate::base::memory::{self, within_memory};
use crate::{Error, Result};

/// The kind of a host stream's error that would come at the same place on every reading.
pub const REPEATABLE: io::ErrorKind = io::ErrorKind::InvalidData;

const TOO_LARGE: &str = "one document is over the limit of 256 MB. \
    Divide plain text with --chunk-bytes, --separator or --lines, \
    and name a list under a JSON key as in --field data.text";

/// Enough for any signature.
const SIGNATURE_BYTES: usize = 64;

pub struct Reader<'a> {
    input: Input<'a>,
    partition: Vec<Option<String>>,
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
    /// Only for JSONL whose `stream` gives a local file's bytes as they are.
    plain_file: Option<Arc<LocalFile>>,
    /// How many bytes `stream` still holds of what was looked at for a guess.
    peeked_bytes: usize,
    framer: Box<dyn Framer>,
    shape: Shape,
    format: Format,
    /// The start of a record that the last block did not finish.
    carried: Vec<u8>,
    /// For the first block.
    sign: Option<Sign>,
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
        let opened = within_memory(|| open_input(segment, reading, opener, control, &digest));
        Ok(Self {
            input: opened.unwrap_or_else(|lack| Ok(Input::Refused(lack.into())))?,
            partition: partition_values(&segment.name, reading),
            digest,
            blocks: 0,
        })
    }

    /// Fills `block`. Its extent says whether it is the last.
    pub fn next(&mut self, block: &mut Block) -> Result<()> {
        block.clear();
        block.partition.clone_from(&self.partition);
        let complete = within_memory(|| self.fill(block)).unwrap_or_else(|lack| {
            // A block is large only for the sake of its first record.
            block.clear();
            block.fault = Some(lack.into());
            Ok(true)
        })?;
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

    /// Returns whether the segment has ended.
    fn fill(&mut self, block: &mut Block) -> Result<bool> {
        Ok(match &mut self.input {
            Input::Framed(framed) => framed.next(block, &self.digest)?,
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
        })
    }

    /// Reads on to where an earlier run stopped, and says whether it met the same bytes.
    pub fn catch_up(
        &mut self,
        known: &Extent,
        block: &mut Block,
        control: &Control,
    ) -> Result<bool> {
        Ok(self.read_up_to(known.blocks, block, control)? == *known)
    }

    fn read_up_to(&mut self, blocks: u64, block: &mut Block, control: &Control) -> Result<Extent> {
        loop {
            control.check()?;
            self.next(block)?;
            block.check_failure()?;
            if block.extent.complete || block.extent.blocks >= blocks {
                return Ok(block.extent);
            }
        }
    }
}

/// What `segment` holds now, within its first so many blocks.
pub fn extent_of(
    segment: &Segment,
    reading: &Reading,
    blocks: u64,
    opener: &dyn Opener,
    control: &Control,
) -> Result<Extent> {
    Reader::open(segment, reading, opener, control)?.read_up_to(
        blocks,
        &mut Block::default(),
        control,
    )
}

fn open_input<'a>(
    segment: &'a Segment,
    reading: &Reading,
    opener: &dyn Opener,
    control: &'a Control,
    digest: &Digest,
) -> Result<Input<'a>> {
    let refused = |cause: &str| Ok(Input::Refused(Fault::skippable(cause)));
    let table = |format| Ok(Input::Table(opener.open_table(segment)?, format));
    if let Some(format @ (Format::Parquet | Format::Arrow)) = segment.format {
        return table(format);
    }
    let file = LocalFile::open(segment)?;
    let (magic, raw) = stream::peek(
        stream::open_raw(segment, file.clone(), opener, control)?,
        stream::MAGIC_BYTES,
    );
    if magic.is_empty() && sniff::is_named_as_archive(&segment.name) && segment.path.is_some() {
        return refused("the archive is empty, so it is cut. Fetch it again");
    }
    // A cut falls between any two lines, so only the start of a file tells what it is.
    let magic = if segment.start == 0 { &magic[..] } else { &[] };
    if let Some(format) = refusal::table_format(magic) {
        return table(format);
    }
    let (content, is_archive) = stream::decompress(magic, raw).map_err(Error::io(&segment.name))?;
    let encoding = reading.encoding.filter(|_| !segment.is_decoded);
    let (start, content) = stream::peek(
        stream::digested(content, digest.clone()),
        encoding.map_or(SIGNATURE_BYTES, |_| HEAD_BYTES),
    );
    if let Some(cause) = refusal::by_signature(&start).filter(|_| segment.start == 0) {
        return refused(cause);
    }
    // WET is UTF-8, and gives its lengths in those bytes.
    let encoding = encoding.filter(|_| !sniff::starts_as_warc(&start));
    let (guess, head_bytes, mut stream) =
        guessed(segment, stream::decode(&start, content, encoding), reading);
    let json = |expect| Box::new(JsonList::new(expect, reading));
    let (framer, shape, format): (Box<dyn Framer>, _, _) = match guess {
        Guess::Refused(cause) => return refused(&cause),
        Guess::JsonLines | Guess::Undecided => {
            (Box::new(JsonLines), Shape::JsonLines, Format::Jsonl)
        }
        Guess::JsonList => (json(Expect::ListStart), Shape::JsonItems, Format::Json),
        Guess::JsonWrapper => (json(Expect::Wrapper), Shape::JsonItems, Format::Json),
        Guess::JsonValues => (json(Expect::Values), Shape::JsonValues, Format::Json),
        Guess::Delimited(format, header) => {
            (Box::new(Csv::new(header, reading)), Shape::Cells, format)
        }
        Guess::Wet => (Box::new(Wet::new(reading)), Shape::Cells, Format::Wet),
        Guess::Text => {
            let size = || Some(segment.path.as_ref()?.metadata().ok()?.len());
            // A short head is the whole file, which spares small files the question.
            let large = head_bytes >= HEAD_BYTES && size() > Some(MAX_RECORD_BYTES as u64);
            if large && reading.division == Division::File {
                return Ok(Input::Refused(Fault::fatal(TOO_LARGE)));
            }
            (
                Box::new(reading.division.clone()),
                Shape::Texts,
                Format::Text,
            )
        }
    };
    // JSONL minds its own line ends, on the threads that parse it. WET counts them.
    if !matches!(format, Format::Jsonl | Format::Wet) {
        stream = Box::new(UnixLines::new(stream));
    }
    let is_misread =
        encoding.is_some_and(|it| it.is_ascii_compatible()) && is_unmarked_utf8(&start);
    let is_plain = !is_archive && stream::encoding_of(&start, encoding).0 == UTF_8;
    Ok(Input::Framed(Framed {
        stream,
        plain_file: file.filter(|_| is_plain && format == Format::Jsonl),
        peeked_bytes: head_bytes,
        framer,
        shape,
        format,
        carried: Vec::new(),
        sign: is_misread.then_some(Sign::Utf8),
        block_bytes: reading.block_bytes,
        control,
    }))
}

/// Looks ever further into `stream` until a guess is made. Also returns how far that was.
fn guessed<'a>(
    segment: &Segment,
    mut stream: ByteStream<'a>,
    reading: &Reading,
) -> (Guess, usize, ByteStream<'a>) {
    let mut wanted = HEAD_BYTES;
    loop {
        let head;
        (head, stream) = stream::peek(stream, wanted);
        let has_more = head.len() == wanted && wanted < MAX_RECORD_BYTES;
        match sniff::guess(segment, &head, has_more, reading) {
            Guess::Undecided => wanted *= 2,
            guess => return (guess, head.len(), stream),
        }
    }
}

/// Text in another encoding is hardly ever valid UTF-8, unless it is all ASCII.
fn is_unmarked_utf8(start: &[u8]) -> bool {
    let first = start.utf8_chunks().next();
    let valid = first.map_or("", |chunk| chunk.valid());
    // A long start may end within a character.
    let is_valid = valid.len() == start.len() || valid.len() + 3 >= HEAD_BYTES;
    is_valid && !valid.is_ascii() && !valid.starts_with('\u{feff}')
}

impl Framed<'_> {
    /// Starts `block` with what was carried over, and says whether a fetched block follows that.
    fn begin(&mut self, block: &mut Block, digest: &Digest) -> bool {
        let carried = std::mem::take(&mut self.carried);
        let file = self.plain_file.as_ref();
        let fetched = file
            .filter(|_| carried.len() <= HEADROOM_BYTES)
            .and_then(|file| file.take_fetched());
        let Some(fetched) = fetched else {
            block.data.push(&carried);
            return false;
        };
        digest.update(&fetched.filled()[HEADROOM_BYTES..]);
        self.control.advance(self.block_bytes as u64, 0);
        (block.data, block.start) = (fetched, HEADROOM_BYTES - carried.len());
        let end = std::mem::replace(&mut block.data.len, block.start);
        block.data.push(&carried);
        block.data.len = end;
        true
    }

    /// Adds `wanted` bytes to `block`. Returns whether the stream ended first.
    fn read(&mut self, block: &mut Block, wanted: usize) -> Result<bool> {
        let (count, error) = stream::fill(&mut self.stream, block.data.spare(wanted));
        block.data.len += count;
        self.peeked_bytes = self.peeked_bytes.saturating_sub(count);
        let Some(error) = error else {
            return Ok(count < wanted);
        };
        note_error(error, block)?;
        block.frames.takes_all = true;
        Ok(false)
    }

    /// Returns whether the stream has ended.
    fn next(&mut self, block: &mut Block, digest: &Digest) -> Result<bool> {
        (block.shape, block.format) = (self.shape, Some(self.format));
        block.frames.signs.extend(self.sign.take());
        let mut wanted = match self.begin(block, digest) {
            true => 0,
            false => self.block_bytes,
        };
        loop {
            self.control.check()?;
            let at_end = self.read(block, wanted)?;
            let data = &block.data.filled()[block.start..];
            let used = self
                .framer
                .frame(data, at_end, &mut block.frames)
                .unwrap_or_else(|cause| {
                    block.fault.get_or_insert(Fault::fatal(cause));
                    data.len()
                });
            if used == 0 && data.len() > MAX_RECORD_BYTES {
                block.fault = Some(Fault::fatal(TOO_LARGE));
            }
            let ended = at_end && used == data.len() || block.fault.is_some();
            if ended || used > 0 || block.failure.is_some() {
                if !ended {
                    self.carried = memory::copy_of(&data[used..]);
                }
                block.data.len = block.start + used;
                block.file = (self.plain_file.clone()).filter(|_| !ended && self.peeked_bytes == 0);
                return Ok(ended);
            }
            if at_end {
                return Err(Error::internal("the end of a source was not framed"));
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
