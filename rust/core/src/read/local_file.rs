//! A run of a local file's bytes, of which any thread can fetch the next block ahead of its reader.
//!
//! Copying out of the page cache is most of what reading plain JSONL costs, and a unit has only one
//! reader at a time. So a thread that is done with a block fills its buffer again, and the reader
//! takes that buffer as it is.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use super::Segment;
use crate::base::buffer::Buffer;
use crate::base::locking::lock;
use crate::base::memory::within_memory;
use crate::{Error, Result};

/// A fetched block has this much room before it, for the unfinished line of the block before.
pub const HEADROOM_BYTES: usize = 64 << 10;

pub struct LocalFile {
    file: File,
    name: String,
    end: u64,
    cursor: Mutex<ReaderPlace>,
}

struct ReaderPlace {
    /// Where the reader is.
    position: u64,
    /// The blocks from there on. Each is locked while it is filled, and None if that fell short.
    fetched: VecDeque<Arc<Mutex<Option<Buffer>>>>,
}

impl LocalFile {
    /// None if the segment has no path.
    pub fn open(segment: &Segment) -> Result<Option<Arc<Self>>> {
        let Some(path) = &segment.path else {
            return Ok(None);
        };
        Ok(Some(Arc::new(Self {
            file: File::open(path).map_err(Error::io(&segment.name))?,
            name: segment.name.clone(),
            end: segment.end.unwrap_or(u64::MAX),
            cursor: Mutex::new(ReaderPlace {
                position: segment.start,
                fetched: VecDeque::new(),
            }),
        })))
    }

    /// Fetches the first block that nobody has yet, into `buffer`, which it keeps if that works.
    /// A failure, or the end, is left for the reader to meet.
    pub fn fetch(&self, buffer: &mut Buffer, block_bytes: usize) {
        let slot = Arc::new(Mutex::new(None));
        let mut filled = lock(&slot);
        let mut cursor = lock(&self.cursor);
        let offset = cursor.position + (cursor.fetched.len() * block_bytes) as u64;
        cursor.fetched.push_back(slot.clone());
        drop(cursor);

        buffer.clear();
        let read = || {
            let room = &mut buffer.spare(HEADROOM_BYTES + block_bytes)[HEADROOM_BYTES..];
            At(self, offset).read_exact(room)
        };
        if within_memory(read).is_ok_and(|outcome| outcome.is_ok()) {
            buffer.len = HEADROOM_BYTES + block_bytes;
            *filled = Some(std::mem::take(buffer));
        }
    }

    /// The next block behind its headroom, if one has been fetched. The reader is then past it.
    pub fn take_fetched(&self) -> Option<Buffer> {
        // It stays in the queue meanwhile, so that other threads fetch what follows it.
        let slot = lock(&self.cursor).fetched.front()?.clone();
        let buffer = lock(&slot).take()?;
        let mut cursor = lock(&self.cursor);
        cursor.fetched.pop_front();
        cursor.position += (buffer.len - HEADROOM_BYTES) as u64;
        Some(buffer)
    }
}

/// Reads from an offset, whatever other threads do with the file.
struct At<'a>(&'a LocalFile, u64);

impl Read for At<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Self(local, offset) = self;
        let most = local.end.saturating_sub(*offset).min(out.len() as u64);
        let out = &mut out[..most as usize];
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(&local.file, out, *offset)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(&local.file, out, *offset)?;
        *offset += count as u64;
        Ok(count)
    }
}

/// The reader's ordinary way through the file, which gives up whatever has been fetched.
pub struct InOrder(pub Arc<LocalFile>);

impl Read for InOrder {
    /// Its errors are wrapped in ours, which tells them from a decompressor's complaints about data.
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut cursor = lock(&self.0.cursor);
        cursor.fetched.clear();
        let count = At(&self.0, cursor.position)
            .read(out)
            .map_err(|error| io::Error::new(error.kind(), Error::io(&self.0.name)(error)))?;
        cursor.position += count as u64;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use std::ops::ControlFlow;

    use super::*;
    use crate::base::control::Control;
    use crate::base::settings::PackSettings;
    use crate::read::{Block, Extent, Opener, ParseScratch, Reader, Reading, TableReader};

    type Texts = Vec<Vec<u8>>;

    struct NoHost;

    impl Opener for NoHost {
        fn open_stream(&self, _: u64) -> Result<Box<dyn Read + Send>> {
            unreachable!()
        }

        fn open_table(&self, _: &Segment) -> Result<Box<dyn TableReader>> {
            unreachable!()
        }
    }

    /// Each block's extent and texts, and how many blocks had been fetched. Up to `held` blocks
    /// wait, as with threads, until they are given up.
    fn blocks_of(segment: &Segment, held: Option<usize>) -> (Vec<(Extent, Texts)>, usize) {
        let settings = PackSettings {
            field: vec!["text".into()],
            ..PackSettings::default()
        };
        let mut reading = Reading::new(&settings).unwrap();
        reading.block_bytes = 30_000;
        let control = Control::default();
        let mut reader = Reader::open(segment, &reading, &NoHost, &control).unwrap();
        let (mut found, mut waiting, mut fetched) = (Vec::new(), Vec::new(), 0);
        loop {
            let (mut block, mut texts) = (Block::default(), Vec::new());
            reader.next(&mut block).unwrap();
            block.for_each(&reading, &mut ParseScratch::default(), &mut |_, record| {
                texts.push(record.ok().unwrap().field(0).1.to_vec());
                ControlFlow::Continue(())
            });
            found.push((block.extent, texts));
            fetched += usize::from(block.start > 0);
            if block.extent.complete {
                assert_eq!(control.progress().0, block.extent.bytes);
                return (found, fetched);
            }
            waiting.push(block);
            if held.is_some_and(|held| waiting.len() > held) {
                waiting
                    .drain(..)
                    .for_each(|mut it| it.fetch_ahead(&reading));
            }
        }
    }

    #[test]
    fn fetching_ahead_changes_no_block() {
        let (mut random, folder) = (fastrand::Rng::with_seed(22), tempfile::tempdir().unwrap());
        let (path, mut fetched) = (folder.path().join("a.jsonl"), 0);
        for round in 0..24 {
            let longest = [100, 20_000, 3 * HEADROOM_BYTES][round % 3];
            let (mut content, mut starts) = (["", "\u{feff}"][round % 2].to_owned(), vec![0]);
            while content.len() < 1 << 20 {
                let most = random.usize(1..longest);
                let text = random.alphabetic().to_string().repeat(random.usize(..most));
                content += &format!("{{\"text\":\"{text}\"}}\r\n");
                starts.push(content.len() as u64);
            }
            std::fs::write(&path, content).unwrap();
            let is_cut = random.bool();
            let segment = Segment {
                name: "a.jsonl".into(),
                path: Some(path.clone()),
                start: starts[usize::from(is_cut)],
                end: is_cut.then(|| starts[starts.len() - 2]),
                ..Segment::default()
            };
            let (found, count) = blocks_of(&segment, Some(random.usize(..5)));
            assert!(found == blocks_of(&segment, None).0, "round {round}");
            fetched += count;
        }
        assert!(fetched > 200, "{fetched}");
    }
}
