//! A lock between processes, on a file that is there only while it is held. The system ends the
//! lock when its holder dies.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use same_file::Handle;

use crate::{Error, Result};

pub struct Lock {
    file: Handle,
    path: PathBuf,
    /// Why it keeps nobody out, on a file system that has no locks.
    pub failure: Option<io::Error>,
}

impl Lock {
    /// None if another holds it.
    pub fn take(path: &Path) -> Result<Option<Self>> {
        let file = open(path)?;
        match file.try_lock() {
            Ok(()) => Self::holding(file, path, None),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(failure)) => Self::holding(file, path, Some(failure)),
        }
    }

    pub fn wait(path: &Path) -> Result<Self> {
        loop {
            let file = open(path)?;
            let failure = file.lock().err();
            if let Some(lock) = Self::holding(file, path, failure)? {
                return Ok(lock);
            }
        }
    }

    /// None if the holder before removed the file between our opening and locking it.
    fn holding(file: File, path: &Path, failure: Option<io::Error>) -> Result<Option<Self>> {
        let file = Handle::from_file(file).map_err(Error::io(path))?;
        let is_current = match Handle::from_path(path) {
            Ok(current) => current == file,
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            Err(error) => return Err(Error::io(path)(error)),
        };
        Ok(is_current.then(|| Self {
            file,
            path: path.into(),
            failure,
        }))
    }

    /// This is not left to `Drop`, which would also run in a forked child.
    pub fn release(self) {
        // A file that stays does no harm: the next holder takes it over.
        let _ = std::fs::remove_file(&self.path);
        // Closing is not enough, since a process that was forked meanwhile has it open too.
        let _ = self.file.as_file().unlock();
    }
}

fn open(path: &Path) -> Result<File> {
    let mut options = File::options();
    let opened = options.read(true).append(true).create(true).open(path);
    opened.map_err(Error::io(path))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;

    #[test]
    fn it_has_one_holder_and_leaves_no_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        let lock = Lock::take(&path).unwrap().unwrap();
        assert!(Lock::take(&path).unwrap().is_none());
        lock.release();
        assert!(!path.exists());

        // A holder that dies leaves its file.
        drop(Lock::take(&path).unwrap().unwrap());
        assert!(path.exists());
        assert!(Lock::take(&path).unwrap().is_some());
    }

    #[test]
    fn those_that_wait_hold_it_in_turn() {
        let folder = tempfile::tempdir().unwrap();
        let (path, is_held) = (folder.path().join("lock"), AtomicBool::new(false));
        let take_turns = || {
            for _ in 0..200 {
                let lock = Lock::wait(&path).unwrap();
                assert!(!is_held.swap(true, SeqCst));
                std::thread::yield_now();
                is_held.store(false, SeqCst);
                lock.release();
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(take_turns);
            }
        });
    }
}
