//! A file that any thread writes and hashes, and that can then be listed.
//!
//! Only giving out its bytes, as spans, is done in order. Spans are filled in any order, into the
//! chunks that they overlap. Whoever completes a chunk hashes it and sends it to the disk.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use super::blocks::{BlockHash, HASH_BLOCK_BYTES, block_hashes, file_hash};
use super::chunk_file::ChunkFile;
use super::disk::CHUNK_BYTES;
use super::{Algorithm, Disk, ListedFile};
use crate::base::control::Control;
use crate::base::locking::lock;
use crate::base::table::Table;
use crate::{Error, Result};

const BLOCKS_IN_CHUNK: usize = CHUNK_BYTES / HASH_BLOCK_BYTES;

#[derive(Default)]
struct Chunk {
    number: usize,
    /// None until the first bytes come.
    memory: Option<Table<u8>>,
    filled_bytes: usize,
}

/// A chunk that the system has taken.
struct WrittenChunk {
    number: usize,
    hashes: Vec<BlockHash>,
}

/// What whoever works on the file holds. The file is at rest when no copy is left.
#[derive(Clone)]
struct FileAccess {
    disk: Disk,
    file: Arc<ChunkFile>,
    /// It is dropped last, so `file` is free once the channel has closed.
    reports: Sender<Result<WrittenChunk>>,
}

pub struct HashedFile {
    folder: PathBuf,
    access: FileAccess,
    reports: Receiver<Result<WrittenChunk>>,
    written: Vec<WrittenChunk>,
    /// The chunk in which the next span starts.
    open: Arc<Mutex<Chunk>>,
    bytes: u64,
}

/// A run of a file's bytes, which is yet to be filled.
pub struct FileSpan {
    access: FileAccess,
    shares: Vec<(Arc<Mutex<Chunk>>, Range<usize>)>,
}

/// A file with all its bytes on their way to the disk.
pub struct WholeFile {
    folder: PathBuf,
    file: ChunkFile,
    bytes: u64,
    pub blocks: Vec<BlockHash>,
}

impl HashedFile {
    pub fn create(folder: &Path, disk: &Disk) -> Result<Self> {
        let (sender, reports) = channel();
        Ok(Self {
            folder: folder.into(),
            access: FileAccess {
                disk: disk.clone(),
                file: Arc::new(ChunkFile::create(folder)?),
                reports: sender,
            },
            reports,
            written: Vec::new(),
            open: Arc::default(),
            bytes: 0,
        })
    }

    /// Gives out the next so many bytes. Fails if an earlier span could not be written.
    pub fn extend(&mut self, bytes: u64) -> Result<FileSpan> {
        for report in self.reports.try_iter() {
            self.written.push(report?);
        }
        let (end, mut shares) = (self.bytes + bytes, Vec::new());
        while self.bytes < end {
            let start = (self.bytes % CHUNK_BYTES as u64) as usize;
            let length = (end - self.bytes).min((CHUNK_BYTES - start) as u64);
            let range = start..start + length as usize;
            self.bytes += length;
            shares.push((self.open.clone(), range.clone()));
            if range.end == CHUNK_BYTES {
                self.open = Arc::new(Mutex::new(Chunk {
                    number: (self.bytes / CHUNK_BYTES as u64) as usize,
                    ..Chunk::default()
                }));
            }
        }
        let access = self.access.clone();
        Ok(FileSpan { access, shares })
    }

    /// Gives out the next bytes, and fills them.
    pub fn append(&mut self, bytes: &[u8], control: &Control) -> Result<()> {
        self.extend(bytes.len() as u64)?.fill([bytes], control);
        Ok(())
    }

    /// Waits until every span has been filled and written.
    pub fn close(mut self) -> Result<WholeFile> {
        let FileAccess {
            disk,
            file,
            reports,
        } = self.access;
        drop(reports);
        for report in self.reports {
            self.written.push(report?);
        }
        let mut last = lock(&self.open);
        let tail = &last.memory.as_deref().unwrap_or_default()[..last.filled_bytes];
        let offset = self.written.len() as u64 * CHUNK_BYTES as u64;
        let is_whole = offset + tail.len() as u64 == self.bytes;
        let Some(mut file) = Arc::into_inner(file).filter(|_| is_whole) else {
            return Err(Error::internal("a part of a file was never filled"));
        };
        file.write_tail(tail, offset)?;

        self.written.sort_unstable_by_key(|chunk| chunk.number);
        let mut blocks: Vec<_> = self.written.into_iter().flat_map(|it| it.hashes).collect();
        blocks.extend(block_hashes(blocks.len(), tail, true));
        if let Some(memory) = last.memory.take() {
            disk.take_back(memory);
        }
        Ok(WholeFile {
            folder: self.folder,
            file,
            bytes: self.bytes,
            blocks,
        })
    }
}

impl FileSpan {
    /// The pieces must add up to the span. A failure is for the file's owner to find.
    pub fn fill<'p>(self, pieces: impl IntoIterator<Item = &'p [u8]>, control: &Control) {
        let Self { access, shares } = self;
        let mut pieces = pieces.into_iter();
        let mut piece: &[u8] = &[];
        let outcome = shares.into_iter().try_for_each(|(shared, range)| {
            control.check()?;
            let mut chunk = lock(&shared);
            let memory = match &mut chunk.memory {
                Some(memory) => memory,
                none => none.insert(access.disk.memory()?),
            };
            let count = copy_pieces(&mut piece, &mut pieces, &mut memory[range]);
            chunk.filled_bytes += count;
            if chunk.filled_bytes == CHUNK_BYTES
                && let Some(memory) = chunk.memory.take()
            {
                access.clone().store(chunk.number, memory);
            }
            Ok(())
        });
        if let Err(error) = outcome {
            access.report(Err(error));
        }
    }
}

/// Fills `out` from the rest of `piece` and then from `following`. Returns the bytes copied.
fn copy_pieces<'p>(
    piece: &mut &'p [u8],
    following: &mut impl Iterator<Item = &'p [u8]>,
    out: &mut [u8],
) -> usize {
    let mut copied = 0;
    loop {
        let (taken, rest) = piece.split_at(piece.len().min(out.len() - copied));
        out[copied..][..taken.len()].copy_from_slice(taken);
        (*piece, copied) = (rest, copied + taken.len());
        if copied == out.len() {
            return copied;
        }
        match following.next() {
            Some(next) => *piece = next,
            None => return copied,
        }
    }
}

impl FileAccess {
    fn store(self, number: usize, memory: Table<u8>) {
        let hashes = block_hashes(number * BLOCKS_IN_CHUNK, &memory, false);
        self.disk.clone().send(move || {
            let offset = number as u64 * CHUNK_BYTES as u64;
            let outcome = self.file.write_chunk(&memory, offset);
            self.report(outcome.map(|()| WrittenChunk { number, hashes }));
            memory
        });
    }

    fn report(self, outcome: Result<WrittenChunk>) {
        // Nobody listens if the file has been given up.
        let _ = self.reports.send(outcome);
    }
}

impl WholeFile {
    /// Syncs the file and gives it `name`.
    pub fn finish(self, name: String) -> Result<ListedFile> {
        self.file.finish(&self.folder.join(&name))?;
        Ok(ListedFile {
            name,
            bytes: self.bytes,
            algorithm: Algorithm::Blake3,
            hash: file_hash(&self.blocks).into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_filled_in_any_order_by_several_threads_give_the_file_and_its_plain_blake3() {
        let (mut random, control) = (fastrand::Rng::with_seed(18), &Control::default());
        let folder = tempfile::tempdir().unwrap();
        let mut content = vec![0; 12 * CHUNK_BYTES];
        random.fill(&mut content);
        let edges = [HASH_BLOCK_BYTES, CHUNK_BYTES, 11 * CHUNK_BYTES];
        let sizes = edges.into_iter().flat_map(|at| [at - 1, at, at + 1]);
        for size in sizes.chain([0, 1]) {
            let listed = Disk::serving(2, |disk| {
                let mut file = HashedFile::create(folder.path(), &disk).unwrap();
                let (mut rest, mut work) = (&content[..size], [(); 3].map(|()| Vec::new()));
                while !rest.is_empty() {
                    let most = [100, CHUNK_BYTES / 3, 3 * CHUNK_BYTES][random.usize(..3)];
                    let (bytes, following) = rest.split_at(random.usize(..=most).min(rest.len()));
                    let span = file.extend(bytes.len() as u64).unwrap();
                    work[random.usize(..3)].push((span, bytes.chunks(random.usize(1..9999))));
                    rest = following;
                }
                std::thread::scope(|scope| {
                    for mut spans in work {
                        random.shuffle(&mut spans);
                        scope.spawn(move || {
                            for (span, pieces) in spans {
                                span.fill(pieces, control);
                            }
                        });
                    }
                    file.close().unwrap().finish("file".into()).unwrap()
                })
            });
            assert!(std::fs::read(folder.path().join("file")).unwrap() == content[..size]);
            assert_eq!(blake3::hash(&content[..size]), listed.hash, "{size} bytes");
        }
    }

    #[test]
    fn a_file_with_a_span_that_was_dropped_cut_short_or_cancelled_is_never_whole() {
        let folder = tempfile::tempdir().unwrap();
        let (running, cancelled) = (Control::default(), Control::default());
        cancelled.cancel();
        for size in [10, CHUNK_BYTES / 2, 2 * CHUNK_BYTES] {
            let bytes = vec![1; size];
            for fault in [None, Some((1, &running)), Some((0, &cancelled))] {
                Disk::serving(1, |disk| {
                    let mut file = HashedFile::create(folder.path(), &disk).unwrap();
                    let [faulty, sound] = [(); 2].map(|()| file.extend(size as u64).unwrap());
                    sound.fill([&bytes[..]], &running);
                    match fault {
                        Some((lacking, control)) => faulty.fill([&bytes[lacking..]], control),
                        None => drop(faulty),
                    }
                    assert!(file.close().is_err());
                });
                assert_eq!(folder.path().read_dir().unwrap().count(), 0);
            }
        }
    }
}
