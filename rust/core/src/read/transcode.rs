//! Stream adaptors that leave UTF-8 with LF line ends.

use std::io::{self, Read};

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

/// Reads UTF-16 as UTF-8. What is not UTF-16 becomes a byte that is not UTF-8, so the record that
/// holds it is reported with its line.
pub struct Utf16<R> {
    inner: R,
    big_endian: bool,
    raw: Vec<u8>,
    decoded: io::Cursor<Vec<u8>>,
}

const NOT_UTF8: u8 = 0xff;

impl<R: Read> Utf16<R> {
    pub fn new(inner: R, big_endian: bool) -> Self {
        Self {
            inner,
            big_endian,
            raw: Vec::new(),
            decoded: io::Cursor::default(),
        }
    }

    /// Decodes some more. False at the end of the input.
    fn refill(&mut self) -> io::Result<bool> {
        let at_end = self
            .inner
            .by_ref()
            .take(1 << 16)
            .read_to_end(&mut self.raw)?
            == 0;
        let unit = if self.big_endian {
            u16::from_be_bytes
        } else {
            u16::from_le_bytes
        };
        let mut pairs = self.raw.as_chunks().0;
        if let [whole @ .., last] = pairs
            && !at_end
            && (0xd800..0xdc00).contains(&unit(*last))
        {
            pairs = whole;
        }
        self.decoded.set_position(0);
        let decoded = self.decoded.get_mut();
        decoded.clear();
        for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
            match character {
                Ok(character) => decoded.extend(character.encode_utf8(&mut [0; 4]).bytes()),
                Err(_) => decoded.push(NOT_UTF8),
            }
        }
        self.raw.drain(..pairs.len() * 2);
        if at_end && self.raw.pop().is_some() {
            decoded.push(NOT_UTF8);
        }
        Ok(!at_end || !decoded.is_empty())
    }
}

impl<R: Read> Read for Utf16<R> {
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
        assert_eq!(
            read_in_steps(Utf16::new(&raw[..], true), 999),
            text.as_bytes()
        );
        assert_eq!(read_in_steps(Utf16::new(&raw[..5], true), 9), b"a\xff\xff");
    }
}
