//! Blocks from a file system. They are copied before they are checked, so a file that changes or
//! shrinks can only give an error.

use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;

use super::file::CheckedFile;
use crate::base::control::Control;
use crate::base::error::Damage;
use crate::store::BlockHash;
use crate::store::blocks::first_unsound;
use crate::store::mapped::open_sized;
use crate::{Error, Result};

/// `hashes` are those of `blocks`.
pub fn read(file: &CheckedFile, blocks: Range<u64>, hashes: &[BlockHash]) -> Result<Vec<u8>> {
    let (path, bytes) = (&file.path, file.listed.bytes_of(blocks.clone()));
    let mut opened = open_sized(path, file.listed.bytes)?;
    let mut content = vec![0; (bytes.end - bytes.start) as usize];
    let outcome = opened.seek(SeekFrom::Start(bytes.start));
    (outcome.and_then(|_| opened.read_exact(&mut content))).map_err(|error| {
        match error.kind() {
            ErrorKind::UnexpectedEof => Error::damaged(path, Damage::Length),
            _ => Error::io(path)(error),
        }
    })?;
    match first_unsound(&content, blocks.start, file.listed.blocks(), hashes) {
        Some(block) => Err(Error::damaged(path, Damage::block(block))),
        None => Ok(content),
    }
}

/// For a file whose shard lists none. The first call reads and checks all of it.
pub fn own_hashes(file: &CheckedFile) -> Result<&[BlockHash]> {
    let hashes = file.own_hashes.get_or_try_init(|| {
        let hashes = file.listed.block_hashes(&file.path, &Control::default())?;
        Result::Ok(Box::new(hashes))
    });
    Ok(hashes?)
}
