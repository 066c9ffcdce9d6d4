//! Keeps the cache's folder within its size, among all the processes that fill it.
//!
//! A ledger holds the sum of the files' sizes. Whoever has its lock may add files, at their full
//! size. A crash or a deletion can only leave the sum too high, and making room counts afresh.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

const LEDGER: &str = "ledger";
const EXTENSION: &str = "blocks";
const DISK_BLOCK_BYTES: u64 = 4096;
/// Making room lists the whole folder, so it frees one part in so many.
const PARTS: u64 = 16;
/// A process that has had the ledger for longer may be suspended.
const PATIENCE: Duration = Duration::from_secs(30);
const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

pub struct Room {
    folder: PathBuf,
    pub limit: u64,
}

impl Room {
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self { folder, limit }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, stem: &str) -> PathBuf {
        self.folder.join(format!("{stem}.{EXTENSION}"))
    }

    /// Opens a file for writing. If it is new, the oldest others make room for it.
    pub fn open(&self, path: &Path, bytes: u64) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(true);
        if let Ok(file) = options.open(path) {
            return Ok(file);
        }
        self.with_ledger(|ledger| {
            if let Ok(file) = options.open(path) {
                return Ok(file);
            }
            // The ledger takes room too.
            let allowed = self.limit.saturating_sub(charge(bytes) + DISK_BLOCK_BYTES);
            let used = match read_sum(ledger) {
                Some(used) if used <= allowed => used,
                _ => self.shrink(|used| match used <= allowed {
                    true => used,
                    false => allowed - allowed / PARTS,
                })?,
            };
            write_sum(ledger, used + charge(bytes))?;
            let file = options.create(true).open(path)?;
            file.set_len(bytes)?;
            Ok(file)
        })
    }

    /// Gives some of its files back to a disk that is full.
    pub fn give_way(&self) -> io::Result<()> {
        self.with_ledger(|ledger| write_sum(ledger, self.shrink(|used| used - used / 4)?))
    }

    fn with_ledger<T>(&self, change: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
        let mut ledger = self.locked_ledger(PATIENCE)?;
        let outcome = change(&mut ledger);
        // Closing is not enough, since a process that was forked meanwhile has it open too.
        let _ = ledger.unlock();
        outcome
    }

    /// One that stays locked for longer than `patience` is given up for a new one.
    fn locked_ledger(&self, patience: Duration) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(true).create(true);
        let path = self.folder.join(LEDGER);
        let (mut since, mut pause) = (Instant::now(), SHORTEST_PAUSE);
        loop {
            let ledger = options.open(&path).or_else(|_| {
                fs::create_dir_all(&self.folder)?;
                options.open(&path)
            })?;
            // Where there are no locks, the sum is only near the truth until it is next counted.
            if !matches!(ledger.try_lock(), Err(TryLockError::WouldBlock)) {
                return Ok(ledger);
            }
            if since.elapsed() > patience {
                remove_if_there(&path)?;
                since = Instant::now();
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// Removes the oldest files down to the size that `goal` gives for the present one, and
    /// returns what is left.
    fn shrink(&self, goal: impl FnOnce(u64) -> u64) -> io::Result<u64> {
        let mut files: Vec<(SystemTime, u64, PathBuf)> = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let path = entry.path();
            if path.extension().is_some_and(|it| it == EXTENSION)
                && let Ok(status) = entry.metadata()
            {
                files.push((status.modified()?, charge(status.len()), path));
            }
        }
        files.sort_unstable();
        let mut used = files.iter().map(|(_, bytes, _)| bytes).sum();
        let goal = goal(used);
        for (_, bytes, path) in files {
            if used <= goal {
                break;
            }
            remove_if_there(&path)?;
            used -= bytes;
        }
        Ok(used)
    }
}

fn remove_if_there(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

fn charge(bytes: u64) -> u64 {
    bytes.next_multiple_of(DISK_BLOCK_BYTES)
}

fn read_sum(ledger: &mut File) -> Option<u64> {
    let mut bytes = [0; 8];
    ledger.read_exact(&mut bytes).ok()?;
    Some(u64::from_le_bytes(bytes))
}

fn write_sum(ledger: &mut File, sum: u64) -> io::Result<()> {
    ledger.rewind()?;
    ledger.write_all(&sum.to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ledger_that_stays_locked_is_counted_afresh() {
        let folder = tempfile::tempdir().unwrap();
        let room = Room::new(folder.path().into(), 1 << 20);
        room.open(&room.path("first"), 5000).unwrap();
        let mut suspended = room.locked_ledger(PATIENCE).unwrap();
        write_sum(&mut suspended, 1).unwrap();

        drop(room.locked_ledger(Duration::from_millis(5)).unwrap());
        room.open(&room.path("second"), 100).unwrap();
        let sum = room.with_ledger(|ledger| Ok(read_sum(ledger))).unwrap();
        assert_eq!(sum, Some(3 * DISK_BLOCK_BYTES));
    }
}
