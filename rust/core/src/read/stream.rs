//! A source's bytes: opened, decompressed, digested and decoded to UTF-8.

use std::io::{self, Cursor, Read};
use std::sync::{Arc, Mutex};

use encoding_rs::{Encoding, UTF_8};
use twox_hash::XxHash3_128;

use super::local_file::{InOrder, LocalFile};
use super::transcode::Transcoded;
use super::{Opener, Segment};
use crate::Result;
use crate::base::control::Control;
use crate::base::locking::lock;
use crate::base::memory;

pub type ByteStream<'a> = Box<dyn Read + Send + 'a>;

/// The count and hash of the bytes that have passed.
#[derive(Clone, Default)]
pub struct Digest(Arc<Mutex<(u64, XxHash3_128)>>);

impl Digest {
    pub fn update(&self, bytes: &[u8]) {
        let mut state = lock(&self.0);
        state.0 += bytes.len() as u64;
        state.1.write(bytes);
    }

    pub fn so_far(&self) -> (u64, u128) {
        let state = lock(&self.0);
        (state.0, state.1.finish_128())
    }
}

/// Fills each read to the brim, and shows it to `watch`. Pipes and networks give short reads at
/// whim; behind this, block cuts depend on the content alone.
struct Filled<R, F> {
    inner: R,
    watch: F,
    delayed: Option<io::Error>,
}

fn filled<'a>(
    inner: impl Read + Send + 'a,
    watch: impl FnMut(&[u8]) + Send + 'a,
) -> ByteStream<'a> {
    Box::new(Filled {
        inner,
        watch,
        delayed: None,
    })
}

impl<R: Read, F: FnMut(&[u8])> Read for Filled<R, F> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut count = 0;
        if self.delayed.is_none() {
            (count, self.delayed) = fill(&mut self.inner, out);
            (self.watch)(&out[..count]);
        }
        self.delayed.take_if(|_| count == 0).map_or(Ok(count), Err)
    }
}

/// Reads until `out` is full, the input ends, or it fails.
pub fn fill(reader: &mut impl Read, out: &mut [u8]) -> (usize, Option<io::Error>) {
    let mut count = 0;
    while count < out.len() {
        match reader.read(&mut out[count..]) {
            Ok(0) => break,
            Ok(more) => count += more,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return (count, Some(error)),
        }
    }
    (count, None)
}

struct Failed(Option<io::Error>);

impl Read for Failed {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

/// The first `count` bytes, and the stream with them put back. An error waits for its turn.
pub fn peek(mut stream: ByteStream<'_>, count: usize) -> (Vec<u8>, ByteStream<'_>) {
    let mut head = Vec::new();
    memory::reserve(&mut head, count);
    head.resize(count, 0);
    let (found, error) = fill(&mut stream, &mut head);
    head.truncate(found);
    let again = PutBack(Cursor::new(memory::copy_of(&head)));
    match found < count {
        true => (head, Box::new(again.chain(Failed(error)))),
        false => (head, Box::new(again.chain(stream))),
    }
}

/// Bytes to be read again, which give up their memory once they have been.
struct PutBack(Cursor<Vec<u8>>);

impl Read for PutBack {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(out)?;
        if self.0.position() == self.0.get_ref().len() as u64 {
            self.0 = Cursor::default();
        }
        Ok(count)
    }
}

pub fn open_raw<'a>(
    segment: &Segment,
    file: Option<Arc<LocalFile>>,
    opener: &dyn Opener,
    control: &'a Control,
) -> Result<ByteStream<'a>> {
    let watch = |bytes: &[u8]| control.advance(bytes.len() as u64, 0);
    Ok(match file {
        Some(file) => filled(InOrder(file), watch),
        None => filled(opener.open_stream(segment.source)?, watch),
    })
}

pub const MAGIC_BYTES: usize = 10;

/// Every member or frame of the archive that starts with `magic`, or the stream as it is.
/// Also returns whether it is an archive.
pub fn decompress<'a>(magic: &[u8], stream: ByteStream<'a>) -> io::Result<(ByteStream<'a>, bool)> {
    let buffered = |stream| io::BufReader::with_capacity(1 << 17, stream);
    let content: ByteStream = match magic {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(stream))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(buffered(stream))?;
            // Dumps made with `--long=31` are common.
            decoder.window_log_max(31)?;
            Box::new(decoder)
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Box::new(
            liblzma::bufread::XzDecoder::new_multi_decoder(buffered(stream)),
        ),
        [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..]
            if rest == b"1AY&SY" || rest == b"\x17rE8P\x90" =>
        {
            Box::new(bzip2::bufread::MultiBzDecoder::new(buffered(stream)))
        }
        _ => return Ok((stream, false)),
    };
    Ok((content, true))
}

pub fn digested(stream: ByteStream<'_>, digest: Digest) -> ByteStream<'_> {
    filled(stream, move |bytes| digest.update(bytes))
}

/// That of a stream that starts with `start`, and the length of its byte order mark.
pub fn encoding_of(
    start: &[u8],
    unmarked: Option<&'static Encoding>,
) -> (&'static Encoding, usize) {
    Encoding::for_bom(start).unwrap_or((unmarked.unwrap_or(UTF_8), 0))
}

/// `stream`, which starts with `start`, as UTF-8 with no byte order mark.
pub fn decode<'a>(
    start: &[u8],
    mut stream: ByteStream<'a>,
    unmarked: Option<&'static Encoding>,
) -> ByteStream<'a> {
    let (encoding, mark_bytes) = encoding_of(start, unmarked);
    fill(&mut stream, &mut [0; 3][..mark_bytes]);
    if encoding == UTF_8 {
        stream
    } else {
        Box::new(Transcoded::new(stream, encoding))
    }
}
