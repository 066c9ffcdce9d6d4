//! Opens the files of a bale, whose sizes the manifest knows.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use memmap2::Mmap;

use crate::base::error::Damage;
use crate::{Error, Result};

pub fn open_sized(path: &Path, expected: u64) -> Result<File> {
    let file = File::open(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::damaged(path, Damage::Missing),
        _ => Error::io(path)(error),
    })?;
    match file.metadata().map_err(Error::io(path))?.len() {
        found if found == expected => Ok(file),
        found => Err(Error::damaged(path, Damage::Size { found, expected })),
    }
}

/// The map holds no file handle.
#[allow(unsafe_code)]
pub fn map(path: &Path, expected: u64) -> Result<Mmap> {
    let file = open_sized(path, expected)?;
    // SAFETY: a map is sound while nobody changes the file, and tokbale never changes a finished
    // one: it writes beside and renames. Every offset read from a map is bounds-checked.
    unsafe { Mmap::map(&file) }.map_err(Error::io(path))
}
