//! A file that is written under a name of its own, and renamed when it is whole.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use tempfile::TempPath;

use crate::{Error, Result};

/// How the name of a file ends until it is whole.
pub const PARTIAL_SUFFIX: &str = ".partial";

/// The disk is set to work after this many bytes, so that little is left for the final sync.
const WRITE_BACK_BYTES: u64 = 2 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// It is on the disk before it has its name.
    Synced,
    /// Its loss only costs work, and its reader can tell if it is torn.
    Expendable,
}

/// Dropping it removes the file.
pub struct Staged {
    file: BufWriter<File>,
    path: TempPath,
    bytes: u64,
    written_back: u64,
}

pub fn write_whole(path: &Path, content: &[u8], durability: Durability) -> Result<()> {
    let mut file = Staged::beside(path)?;
    file.write(content)?;
    file.finish(path, durability)
}

impl Staged {
    pub fn create(folder: &Path) -> Result<Self> {
        // The name is random, since two attempts at one unit may run at once on different machines.
        // The file is opened here so that it gets the usual permissions, and not private ones.
        let (file, path) = tempfile::Builder::new()
            .prefix("")
            .rand_bytes(16)
            .suffix(PARTIAL_SUFFIX)
            .make_in(folder, |path| File::create_new(path))
            .map_err(Error::io(folder))?
            .into_parts();
        Ok(Self {
            file: BufWriter::with_capacity(1 << 16, file),
            path,
            bytes: 0,
            written_back: 0,
        })
    }

    pub fn beside(path: &Path) -> Result<Self> {
        Self::create(path.parent().unwrap_or(path))
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// For a writer that places its bytes itself, and never calls `write`.
    pub(super) fn file(&self) -> &File {
        self.file.get_ref()
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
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

    /// Moves the file to `path`, in place of any that is there.
    pub fn finish(mut self, path: &Path, durability: Durability) -> Result<()> {
        self.file.flush().map_err(Error::io(&self.path))?;
        if durability == Durability::Synced {
            let file = self.file.get_ref();
            file.sync_all().map_err(Error::io(&self.path))?;
        }
        drop(self.file);
        // On Windows, `TempPath::persist` takes no long path, and replaces no file that is open.
        std::fs::rename(&self.path, path).map_err(Error::io(path))?;
        self.path.disable_cleanup(true);
        Ok(())
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(super) fn start_write_back(file: &File, offset: u64, bytes: u64) {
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
pub(super) fn start_write_back(_: &File, _: u64, _: u64) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_old_file_stands_until_the_new_is_whole_and_no_partial_file_stays() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let file_count = || folder.path().read_dir().unwrap().count();
        write_whole(&path, b"old", Durability::Synced).unwrap();

        let [mut kept, mut abandoned] = [(); 2].map(|()| Staged::beside(&path).unwrap());
        let large = vec![7; 5 << 20];
        kept.write(&large).unwrap();
        abandoned.write(b"never finished").unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"old");
        assert_eq!(file_count(), 3);

        drop(abandoned);
        kept.finish(&path, Durability::Expendable).unwrap();
        assert!(std::fs::read(&path).unwrap() == large);
        assert_eq!(file_count(), 1);
    }

    #[test]
    fn a_finished_file_has_the_permissions_of_any_other() {
        let folder = tempfile::tempdir().unwrap();
        let [staged, plain] = ["staged", "plain"].map(|name| folder.path().join(name));
        write_whole(&staged, b"", Durability::Synced).unwrap();
        std::fs::write(&plain, b"").unwrap();
        let permissions = |path: &Path| path.metadata().unwrap().permissions();
        assert_eq!(permissions(&staged), permissions(&plain));
    }
}
