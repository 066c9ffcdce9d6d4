//! This machine's copies of blocks that have passed their check.
//!
//! A few neighbouring blocks make a *chunk*, whose file is named for the content. Each *page* in
//! it is followed by a quick checksum. So a page that is unwritten, torn or damaged is just absent,
//! and a reader needs no lock and no index.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

use twox_hash::XxHash3_128;

use super::room::Room;
use crate::store::ListedFile;
use crate::store::blocks::BLOCK_BYTES;

pub const PAGE_BYTES: u64 = 8 << 10;
pub const CHUNK_BLOCKS: u64 = 4;
const CHUNK_BYTES: u64 = CHUNK_BLOCKS * BLOCK_BYTES;
const CHECKSUM_BYTES: u64 = 8;
/// How long a cache that could not be written is left alone.
const REST_SECONDS: u64 = 10;

pub struct BlockCache {
    room: Room,
    rests_until: AtomicU64,
}

impl BlockCache {
    /// Touches no file.
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self {
            room: Room::new(folder, limit),
            rests_until: 0.into(),
        }
    }

    pub fn folder(&self) -> &Path {
        self.room.folder()
    }

    /// How many chunks it holds.
    pub fn chunks(&self) -> usize {
        chunks_in(self.room.limit)
    }

    /// Whether a write has failed lately, so that reads are to go past the cache.
    pub(super) fn is_resting(&self) -> bool {
        now() < self.rests_until.load(Relaxed)
    }

    pub(super) fn rest(&self) {
        self.rests_until.store(now() + REST_SECONDS, Relaxed);
    }

    fn path(&self, file: &ListedFile, chunk: u64) -> PathBuf {
        self.room.path(&format!("{:032x}-{chunk}", file.key()))
    }

    /// `bytes` are whole pages of `file`. None if any is absent.
    pub(super) fn read(&self, file: &ListedFile, bytes: Range<u64>) -> Option<Vec<u8>> {
        let mut out = Vec::with_capacity((bytes.end - bytes.start) as usize);
        for (chunk, part) in by_chunk(bytes) {
            let opened = File::open(self.path(file, chunk)).ok()?;
            read_pages(&opened, file, part, &mut out)?;
        }
        Some(out)
    }

    /// Whether the block seems to be here, by its last page. If so, its chunk is renewed.
    pub(super) fn keeps(&self, file: &ListedFile, block: u64) -> bool {
        let Ok(opened) = self.open_to_renew(file, block / CHUNK_BLOCKS) else {
            return false;
        };
        let end = file.bytes_of(block..block + 1).end;
        let last_page = (end - 1) / PAGE_BYTES * PAGE_BYTES..end;
        let is_here = read_pages(&opened, file, last_page, &mut Vec::new()).is_some();
        if is_here {
            let _ = opened.set_modified(SystemTime::now());
        }
        is_here
    }

    /// Makes the chunk the last to be dropped.
    pub(super) fn renew(&self, file: &ListedFile, chunk: u64) {
        let opened = self.open_to_renew(file, chunk);
        let _ = opened.and_then(|it| it.set_modified(SystemTime::now()));
    }

    /// Windows sets a file's time only through a handle that may write.
    fn open_to_renew(&self, file: &ListedFile, chunk: u64) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(cfg!(windows));
        options.open(self.path(file, chunk))
    }

    /// The chunk's file, which is made if need be.
    pub(super) fn open(&self, file: &ListedFile, chunk: u64) -> io::Result<File> {
        let bytes = CHUNK_BYTES.min(file.bytes - chunk * CHUNK_BYTES);
        self.room.open(&self.path(file, chunk), stored_bytes(bytes))
    }

    /// `content` is whole blocks of `file`, from byte `start` on.
    pub(super) fn write(&self, file: &ListedFile, start: u64, content: &[u8]) -> io::Result<()> {
        let mut stored = Vec::new();
        for (chunk, part) in by_chunk(start..start + content.len() as u64) {
            stored.clear();
            let own = &content[(part.start - start) as usize..(part.end - start) as usize];
            for (page, bytes) in (part.start / PAGE_BYTES..).zip(own.chunks(PAGE_BYTES as usize)) {
                stored.extend_from_slice(bytes);
                stored.extend_from_slice(&checksum(file, page, bytes));
            }
            let write = || {
                let mut opened = self.open(file, chunk)?;
                opened.seek(place_of(part.start))?;
                opened.write_all(&stored)
            };
            // The disk may be full, or the folder may have been deleted just now.
            write().or_else(|_| self.room.give_way().and_then(|()| write()))?;
        }
        Ok(())
    }
}

pub fn chunks_in(bytes: u64) -> usize {
    (bytes / stored_bytes(CHUNK_BYTES)) as usize
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().map_or(0, |it| it.as_secs())
}

/// The chunks that `bytes` lie in, each with its part of them.
fn by_chunk(bytes: Range<u64>) -> impl Iterator<Item = (u64, Range<u64>)> {
    let chunks = bytes.start / CHUNK_BYTES..bytes.end.div_ceil(CHUNK_BYTES);
    chunks.map(move |chunk| {
        let start = bytes.start.max(chunk * CHUNK_BYTES);
        (chunk, start..bytes.end.min((chunk + 1) * CHUNK_BYTES))
    })
}

fn stored_bytes(bytes: u64) -> u64 {
    bytes + bytes.div_ceil(PAGE_BYTES) * CHECKSUM_BYTES
}

/// Where in its chunk's file the page is that starts at byte `start`.
fn place_of(start: u64) -> SeekFrom {
    SeekFrom::Start(stored_bytes(start % CHUNK_BYTES))
}

/// It also tells a sound page that has got into the wrong place.
fn checksum(file: &ListedFile, page: u64, bytes: &[u8]) -> [u8; CHECKSUM_BYTES as usize] {
    let place = (file.key() as u64).wrapping_add(page);
    (XxHash3_128::oneshot(bytes) as u64 ^ place).to_le_bytes()
}

fn read_pages(
    mut opened: &File,
    file: &ListedFile,
    bytes: Range<u64>,
    out: &mut Vec<u8>,
) -> Option<()> {
    let mut stored = vec![0; stored_bytes(bytes.end - bytes.start) as usize];
    opened.seek(place_of(bytes.start)).ok()?;
    opened.read_exact(&mut stored).ok()?;
    let pages = stored.chunks((PAGE_BYTES + CHECKSUM_BYTES) as usize);
    for (page, stored) in (bytes.start / PAGE_BYTES..).zip(pages) {
        let (content, found) = stored.split_last_chunk()?;
        if *found != checksum(file, page, content) {
            return None;
        }
        out.extend_from_slice(content);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Algorithm;

    fn listed(content: &[u8]) -> ListedFile {
        ListedFile {
            name: "file".into(),
            bytes: content.len() as u64,
            algorithm: Algorithm::Blake3,
            hash: blake3::hash(content).into(),
        }
    }

    fn size_of_folder(folder: &Path) -> u64 {
        let entries = folder.read_dir().unwrap().flatten();
        entries.map(|it| it.metadata().unwrap().len()).sum()
    }

    #[test]
    fn it_gives_back_what_was_written_and_nothing_damaged() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut content = vec![0; 9 * BLOCK_BYTES as usize + 77];
        random.fill(&mut content);
        let (file, folder) = (listed(&content), tempfile::tempdir().unwrap());
        let cache = BlockCache::new(folder.path().into(), 1 << 30);
        let part = |blocks| {
            let bytes = file.bytes_of(blocks);
            content[bytes.start as usize..bytes.end as usize].to_vec()
        };
        cache.write(&file, 3 * BLOCK_BYTES, &part(3..10)).unwrap();
        for block in 0..10 {
            assert_eq!(cache.keeps(&file, block), block >= 3);
            let found = cache.read(&file, file.bytes_of(block..10));
            assert!(found == (block >= 3).then(|| part(block..10)));
        }

        let path = cache.path(&file, 1);
        let sound = std::fs::read(&path).unwrap();
        for _ in 0..50 {
            let (mut flipped, at) = (sound.clone(), random.usize(..sound.len()));
            flipped[at] ^= 1;
            for damaged in [&flipped[..], &sound[..at]] {
                std::fs::write(&path, damaged).unwrap();
                assert!(cache.read(&file, file.bytes_of(4..8)).is_none());
            }
        }
    }

    #[test]
    fn writers_at_once_keep_it_within_its_size_and_the_newest_stay() {
        let (folder, limit) = (tempfile::tempdir().unwrap(), 3_000_000);
        let cache = || BlockCache::new(folder.path().into(), limit);
        let fill = |byte: u8| {
            let content = vec![byte; 700_000];
            cache().write(&listed(&content), 0, &content).unwrap();
            listed(&content)
        };
        for round in 0..10 {
            std::thread::scope(|scope| {
                for writer in 0..4 {
                    scope.spawn(move || fill(4 * round + writer));
                }
            });
            assert!((limit / 2..=limit).contains(&size_of_folder(folder.path())));
            std::fs::remove_file(folder.path().join("ledger")).unwrap();
        }
        std::thread::sleep(std::time::Duration::from_millis(20));
        let last = fill(200);
        assert!(cache().read(&last, 0..last.bytes).is_some());
    }
}
