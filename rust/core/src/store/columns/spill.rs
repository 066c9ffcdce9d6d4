//! Runs of bytes that grow side by side and are read back one after another, in bounded memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::base::memory;
use crate::{Error, Result};

/// A lane that holds more goes on in the file.
const HELD_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct SpillLane {
    /// The start and length of each earlier piece in the spill file.
    spilled: Vec<(u64, usize)>,
    pub held: Vec<u8>,
}

/// All lanes share one file, which has no name and is made only if it is needed.
pub struct Spill {
    folder: PathBuf,
    file: Option<File>,
}

impl Spill {
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.into(),
            file: None,
        }
    }

    /// Moves what `lane` holds to the file, if that is too much.
    pub fn relieve(&mut self, lane: &mut SpillLane) -> Result<()> {
        if lane.held.len() >= HELD_BYTES {
            let start = self.append(&lane.held).map_err(Error::io(&self.folder))?;
            lane.spilled.push((start, lane.held.len()));
            lane.held.clear();
        }
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<u64> {
        let file = self.file()?;
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(bytes)?;
        Ok(start)
    }

    fn read(&mut self, start: u64, into: &mut [u8]) -> io::Result<()> {
        let file = self.file()?;
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(into)
    }

    fn file(&mut self) -> io::Result<&mut File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => tempfile::tempfile_in(&self.folder)?,
        };
        Ok(self.file.insert(file))
    }

    /// Hands on all of `lane`, in order.
    pub fn drain(
        &mut self,
        lane: SpillLane,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut piece = Vec::new();
        for (start, length) in lane.spilled {
            piece.clear();
            memory::reserve(&mut piece, length);
            piece.resize(length, 0);
            self.read(start, &mut piece)
                .map_err(Error::io(&self.folder))?;
            take(&piece)?;
        }
        take(&lane.held)
    }
}
