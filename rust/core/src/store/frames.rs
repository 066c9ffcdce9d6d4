//! Work files that are written and read one value at a time. Each value has its length and its
//! XXH3-128 before it, so a reader finds damage before it uses any.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use twox_hash::XxHash3_128;

use crate::base::memory;
use crate::{Error, Result};

const HEAD_BYTES: usize = size_of::<u64>() + size_of::<u128>();

fn head_of(content: &[u8]) -> Vec<u8> {
    let (length, hash) = (content.len() as u64, XxHash3_128::oneshot(content));
    [&length.to_le_bytes()[..], &hash.to_le_bytes()].concat()
}

/// The frame of `value`, for whose content `expected_bytes` are reserved.
pub fn framed(value: &impl Serialize, expected_bytes: usize) -> Result<Vec<u8>> {
    let mut frame = Vec::new();
    memory::reserve(&mut frame, HEAD_BYTES + expected_bytes);
    frame.resize(HEAD_BYTES, 0);
    postcard::to_io(value, &mut frame).map_err(Error::internal)?;
    let (head, content) = frame.split_at_mut(HEAD_BYTES);
    head.copy_from_slice(&head_of(content));
    Ok(frame)
}

pub struct FrameReader {
    file: BufReader<File>,
    path: PathBuf,
    frame: Vec<u8>,
}

impl FrameReader {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            file: BufReader::new(File::open(path).map_err(Error::io(path))?),
            path: path.into(),
            frame: Vec::new(),
        })
    }

    pub fn is_at_end(&mut self) -> Result<bool> {
        let coming = self.file.fill_buf().map_err(Error::io(&self.path))?;
        Ok(coming.is_empty())
    }

    pub fn read<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.frame.clear();
        self.read_more(HEAD_BYTES as u64)?;
        let length = self.frame.first_chunk().copied().unwrap_or_default();
        self.read_more(u64::from_le_bytes(length))?;
        let parts = self.frame.split_at_checked(HEAD_BYTES);
        let sound = parts.filter(|&(head, content)| head == head_of(content));
        let value = sound.and_then(|(_, content)| postcard::from_bytes(content).ok());
        let cause = "it is damaged. Run the same pack again";
        value.ok_or_else(|| Error::io(&self.path)(std::io::Error::other(cause)))
    }

    /// Up to so many bytes. A damaged length thus takes no more memory than the file has bytes.
    fn read_more(&mut self, bytes: u64) -> Result<usize> {
        let outcome = (&mut self.file).take(bytes).read_to_end(&mut self.frame);
        outcome.map_err(Error::io(&self.path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_come_back_unless_a_bit_is_flipped_or_the_file_is_cut() {
        let folder = tempfile::tempdir().unwrap();
        let values = ["first", "", "third"].map(String::from);
        let read_back = |content: &[u8]| -> Result<Vec<String>> {
            let path = folder.path().join("file");
            std::fs::write(&path, content).unwrap();
            let mut reader = FrameReader::open(&path)?;
            let read = values
                .iter()
                .map(|_| reader.read())
                .collect::<Result<_>>()?;
            assert!(reader.is_at_end()?);
            Ok(read)
        };
        let sound = values.clone().map(|it| framed(&it, 0).unwrap()).concat();
        assert_eq!(read_back(&sound).unwrap(), values);
        for at in 0..sound.len() {
            let mut flipped = sound.clone();
            flipped[at] ^= 1 << (at % 8);
            assert!(read_back(&flipped).is_err() && read_back(&sound[..at]).is_err());
        }
    }
}
