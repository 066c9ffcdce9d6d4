//! A file that is written under a name of its own, hashed on the way, and renamed when whole.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::{Error, Result};

/// The disk is set to work after this many bytes, so that little is left for the final sync.
const WRITE_BACK_BYTES: u64 = 2 << 20;

#[derive(Clone, Debug, Serialize)]
pub struct FileRecord {
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
}

pub struct Staged {
    path: PathBuf,
    file: BufWriter<File>,
    hasher: Sha256,
    bytes: u64,
    written_back: u64,
}

pub fn to_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Staged {
    pub fn create(folder: &Path) -> Result<Self> {
        // Two attempts at one unit may run at once, on different machines.
        let path = folder.join(format!(
            "{:016x}.partial",
            RandomState::new().hash_one(std::process::id())
        ));
        let file = File::create_new(&path).map_err(Error::io(&path))?;
        let file = BufWriter::with_capacity(1 << 16, file);
        Ok(Self {
            path,
            file,
            hasher: Sha256::new(),
            bytes: 0,
            written_back: 0,
        })
    }

    pub fn beside(path: &Path) -> Result<Self> {
        Self::create(path.parent().unwrap_or(path))
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.file.write_all(bytes).map_err(Error::io(&self.path))?;
        self.bytes += bytes.len() as u64;
        if self.bytes - self.written_back >= WRITE_BACK_BYTES {
            // The page still being filled is left alone, or the next write could wait for it.
            let end = (self.bytes - self.file.buffer().len() as u64) & !(WRITE_BACK_BYTES - 1);
            start_write_back(
                self.file.get_ref(),
                self.written_back,
                end - self.written_back,
            );
            self.written_back = end;
        }
        Ok(())
    }

    /// Hands all bytes to the system and starts their way to the disk.
    pub fn flush(&mut self) -> Result<()> {
        self.file.flush().map_err(Error::io(&self.path))?;
        start_write_back(
            self.file.get_ref(),
            self.written_back,
            self.bytes - self.written_back,
        );
        Ok(())
    }

    /// Syncs the file and gives it its name, within its folder.
    pub fn commit(mut self, name: impl AsRef<Path>) -> Result<FileRecord> {
        self.flush()?;
        self.file
            .get_ref()
            .sync_all()
            .map_err(Error::io(&self.path))?;
        self.rename(name)
    }

    /// Like `commit` without the sync, for a file whose loss only costs work.
    pub fn rename(mut self, name: impl AsRef<Path>) -> Result<FileRecord> {
        let name: String = name
            .as_ref()
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into();
        self.file.flush().map_err(Error::io(&self.path))?;
        std::fs::rename(&self.path, self.path.with_file_name(&name))
            .map_err(Error::io(&self.path))?;
        Ok(FileRecord {
            name,
            bytes: self.bytes,
            sha256: to_hex(&self.hasher.finalize_reset()),
        })
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // Nothing is there after a rename, and a later run clears what cannot be removed now.
        let _ = std::fs::remove_file(&self.path);
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn start_write_back(file: &File, offset: u64, bytes: u64) {
    use std::os::fd::AsRawFd;
    if bytes > 0 {
        // SAFETY: the call takes an open descriptor and numbers, and touches none of our memory.
        // It is only a hint: the sync that follows reports any failure.
        unsafe {
            libc::sync_file_range(
                file.as_raw_fd(),
                offset as _,
                bytes as _,
                libc::SYNC_FILE_RANGE_WRITE,
            )
        };
    }
}

#[cfg(not(target_os = "linux"))]
fn start_write_back(_: &File, _: u64, _: u64) {}
