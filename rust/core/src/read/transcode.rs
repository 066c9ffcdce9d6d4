//! Stream adaptors that leave UTF-8 with LF line ends.

use std::io::{self, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

/// Reads CRLF and CR as LF.
pub struct UnixLines<R> {
    inner: R,
    after_cr: bool,
}

impl<R> UnixLines<R> {
    pub fn new(inner: R) -> Self {
        Self {
            inner,
            after_cr: false,
        }
    }
}

impl<R: Read> Read for UnixLines<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.inner.read(out)?;
            let (mut at, mut kept) = (0, 0);
            while at < count {
                at += usize::from(self.after_cr && out[at] == b'\n');
                let cr = memchr::memchr(b'\r', &out[at..count]);
                let end = cr.map_or(count, |length| at + length + 1);
                if at != kept {
                    out.copy_within(at..end, kept);
                }
                kept += end - at;
                at = end;
                self.after_cr = cr.is_some();
                if self.after_cr {
                    out[kept - 1] = b'\n';
                }
            }
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}

pub fn unix_lines(text: &[u8]) -> Vec<u8> {
    let mut converted = Vec::with_capacity(text.len());
    // Reading a slice cannot fail.
    let _ = UnixLines::new(text).read_to_end(&mut converted);
    converted
}

/// Reads another encoding as UTF-8. What is malformed becomes a byte that is not UTF-8, so the
/// record that holds it is reported with its line.
pub struct Transcoded<R> {
    inner: R,
    /// None once the input has ended.
    decoder: Option<Decoder>,
    decoded: io::Cursor<Vec<u8>>,
}

const NOT_UTF8: u8 = 0xff;
const REFILL_BYTES: usize = 1 << 16;

impl<R: Read> Transcoded<R> {
    pub fn new(inner: R, encoding: &'static Encoding) -> Self {
        Self {
            inner,
            decoder: Some(encoding.new_decoder_without_bom_handling()),
            decoded: io::Cursor::default(),
        }
    }

    /// Decodes some more. False if nothing was left to decode.
    fn refill(&mut self) -> io::Result<bool> {
        let Some(decoder) = &mut self.decoder else {
            return Ok(false);
        };
        let mut raw = Vec::with_capacity(REFILL_BYTES);
        let mut next = self.inner.by_ref().take(REFILL_BYTES as u64);
        let at_end = next.read_to_end(&mut raw)? == 0;

        self.decoded.set_position(0);
        let decoded = self.decoded.get_mut();
        decoded.clear();
        let (mut rest, mut step) = (&raw[..], [0; 1 << 12]);
        loop {
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(rest, &mut step, at_end);
            decoded.extend(&step[..written]);
            rest = &rest[read..];
            match result {
                DecoderResult::InputEmpty => break,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => decoded.push(NOT_UTF8),
            }
        }
        if at_end {
            self.decoder = None;
        }
        Ok(true)
    }
}

impl<R: Read> Read for Transcoded<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.decoded.read(out)?;
            if count > 0 || out.is_empty() || !self.refill()? {
                return Ok(count);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_in_steps(mut reader: impl Read, step: usize) -> Vec<u8> {
        let (mut all, mut buffer) = (Vec::new(), vec![0; step]);
        while let count @ 1.. = reader.read(&mut buffer).unwrap() {
            all.extend(&buffer[..count]);
        }
        all
    }

    #[test]
    fn line_ends_do_not_depend_on_read_sizes() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let text: String = (0..20)
                .map(|_| ['a', '\r', '\n'][random.usize(..3)])
                .collect();
            let found = read_in_steps(UnixLines::new(text.as_bytes()), random.usize(1..9));
            assert_eq!(
                found,
                text.replace("\r\n", "\n").replace('\r', "\n").as_bytes()
            );
        }
    }

    #[test]
    fn surrogate_pairs_survive_refills() {
        let text = "a".to_owned() + &"😀".repeat(40_000);
        let raw: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        let decoded = |raw: &[u8]| read_in_steps(Transcoded::new(raw, encoding_rs::UTF_16BE), 999);
        assert_eq!(decoded(&raw), text.as_bytes());
        assert_eq!(decoded(&raw[..5]), b"a\xff");
        assert_eq!(decoded(b"\0a\xd8\x3d\0b\xde\0\0c"), b"a\xffb\xffc");
    }
}
