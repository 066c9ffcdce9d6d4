//! A staged file that several threads write at once, in large aligned chunks.
//!
//! Linux lets only one thread at a time copy into a file's page cache, and finding pages for it
//! costs up to a tenth of a pack. A shard is synced in any case, so on a local disk its chunks go
//! there directly.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::staged::start_write_back;
use super::{Durability, Staged};
use crate::base::locking::lock;
use crate::{Error, Result};

/// How far space is reserved ahead: a quarter of the file's length, within these bounds.
const RESERVED_AHEAD: [u64; 2] = [4 << 20, 64 << 20];

pub struct ChunkFile {
    staged: Staged,
    is_direct: AtomicBool,
    /// Direct writes run side by side only within space that the file has already.
    reserved_bytes: Mutex<u64>,
}

impl ChunkFile {
    pub fn create(folder: &Path) -> Result<Self> {
        let staged = Staged::create(folder)?;
        Ok(Self {
            is_direct: system::start_direct(staged.file()).into(),
            staged,
            reserved_bytes: Mutex::new(0),
        })
    }

    /// The chunk's address, length and `offset` are to be multiples of the page size.
    pub fn write_chunk(&self, chunk: &[u8], offset: u64) -> Result<()> {
        if self.is_direct.load(Relaxed) {
            self.reserve(offset + chunk.len() as u64);
            match write_at(self.staged.file(), chunk, offset) {
                // The device wants another alignment.
                Err(error) if error.kind() == ErrorKind::InvalidInput => {}
                outcome => return outcome.map_err(Error::io(self.staged.path())),
            }
        }
        self.write_cached(chunk, offset)
    }

    fn reserve(&self, end: u64) {
        let mut reserved = lock(&self.reserved_bytes);
        if end > *reserved {
            let ahead = end + (end / 4).clamp(RESERVED_AHEAD[0], RESERVED_AHEAD[1]);
            system::reserve(self.staged.file(), *reserved, ahead - *reserved);
            *reserved = ahead;
        }
    }

    fn write_cached(&self, bytes: &[u8], offset: u64) -> Result<()> {
        let (file, path) = (self.staged.file(), self.staged.path());
        if self.is_direct.load(Relaxed) {
            system::stop_direct(file).map_err(Error::io(path))?;
            self.is_direct.store(false, Relaxed);
        }
        write_at(file, bytes, offset).map_err(Error::io(path))?;
        start_write_back(file, offset, bytes.len() as u64);
        Ok(())
    }

    /// Ends the file with the bytes that follow its last whole chunk, once all those are written.
    pub fn write_tail(&mut self, tail: &[u8], offset: u64) -> Result<()> {
        if offset > 0 {
            // This gives back what was reserved beyond the end.
            let outcome = self.staged.file().set_len(offset + tail.len() as u64);
            outcome.map_err(Error::io(self.staged.path()))?;
        }
        self.write_cached(tail, offset)
    }

    /// Syncs the file and moves it to `path`.
    pub fn finish(self, path: &Path) -> Result<()> {
        self.staged.finish(path, Durability::Synced)
    }
}

#[cfg(unix)]
fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(windows)]
fn write_at(file: &File, mut bytes: &[u8], mut offset: u64) -> io::Result<()> {
    while !bytes.is_empty() {
        let count = std::os::windows::fs::FileExt::seek_write(file, bytes, offset)?;
        if count == 0 {
            return Err(ErrorKind::WriteZero.into());
        }
        (bytes, offset) = (&bytes[count..], offset + count as u64);
    }
    Ok(())
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs::File;

    use rustix::fs::{FallocateFlags, OFlags, fallocate, fcntl_setfl, fstatfs};

    /// The numbers of ext4 and XFS. Over a network each direct write would wait for the server.
    const LOCAL_FILE_SYSTEMS: [rustix::fs::FsWord; 2] = [0xef53, 0x5846_5342];

    pub fn start_direct(file: &File) -> bool {
        fstatfs(file).is_ok_and(|system| LOCAL_FILE_SYSTEMS.contains(&system.f_type))
            && fcntl_setfl(file, OFlags::DIRECT).is_ok()
    }

    pub fn stop_direct(file: &File) -> std::io::Result<()> {
        Ok(fcntl_setfl(file, OFlags::empty())?)
    }

    /// It is only a hint: where the disk is too full for the bytes themselves, their write fails.
    pub fn reserve(file: &File, offset: u64, bytes: u64) {
        let _ = fallocate(file, FallocateFlags::empty(), offset, bytes);
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::fs::File;

    pub fn start_direct(_: &File) -> bool {
        false
    }

    pub fn stop_direct(_: &File) -> std::io::Result<()> {
        Ok(())
    }

    pub fn reserve(_: &File, _: u64, _: u64) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_that_cannot_go_directly_are_written_all_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = ChunkFile::create(folder.path()).unwrap();
        file.write_chunk(b"second ", 6).unwrap();
        file.write_chunk(b"first ", 0).unwrap();
        file.write_tail(b"last", 13).unwrap();
        let path = folder.path().join("file");
        file.finish(&path).unwrap();
        assert_eq!(std::fs::read(path).unwrap(), b"first second last");
    }
}
