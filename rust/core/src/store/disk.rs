//! Threads that wait for the disk, so that the others go on encoding, and the memory they share.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use crate::Result;
use crate::base::locking::lock;
use crate::base::table::{HUGE_PAGE, Table};

/// Files are written in pieces of this size. It is a multiple of the size of a hashed block.
pub const CHUNK_BYTES: usize = 512 << 10;

/// A sync holds up all writes for as long as a tenth of a second, and encoding goes on meanwhile.
const WAITING_CHUNKS: usize = 48;

/// Of each of the disk's threads, which only make system calls.
const STACK_BYTES: usize = 256 << 10;

/// The write of one chunk. It hands back the memory that it has written.
type Errand = Box<dyn FnOnce() -> Table<u8> + Send>;

#[derive(Clone)]
pub struct Disk {
    errands: SyncSender<Errand>,
    pool: Arc<ChunkPool>,
}

#[derive(Default)]
struct ChunkPool {
    stock: Mutex<Stock>,
    written: Condvar,
}

#[derive(Default)]
struct Stock {
    /// Each starts at a page, as a direct write requires.
    spare: Vec<Table<u8>>,
    /// How many chunks have been sent to the disk, and will come back.
    being_written: usize,
}

impl Disk {
    /// Runs `work`, which uses `threads` threads of its own. No copy of the `Disk` may outlive it.
    pub fn serving<T>(threads: usize, work: impl FnOnce(Self) -> T) -> T {
        let (errands, queue) = sync_channel::<Errand>(WAITING_CHUNKS + threads / 2);
        let (queue, pool) = (Mutex::new(queue), Arc::<ChunkPool>::default());
        let next = || lock(&queue).recv();
        let serve = || {
            while let Ok(errand) = next() {
                let memory = errand();
                let mut stock = lock(&pool.stock);
                stock.spare.push(memory);
                stock.being_written -= 1;
                pool.written.notify_all();
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(serve);
            for _ in 0..3 + threads / 4 {
                // Fewer will do, if the system gives no more.
                let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
                let _ = builder.spawn_scoped(scope, serve);
            }
            let pool = pool.clone();
            work(Self { errands, pool })
        })
    }

    /// Room for a chunk, which may still hold an earlier one.
    pub(super) fn memory(&self) -> Result<Table<u8>> {
        self.memory_from(|| Table::new(HUGE_PAGE))
    }

    /// A slow disk must not use up the memory, so where `allocate` fails this waits for a write.
    fn memory_from(&self, allocate: impl Fn() -> Result<Table<u8>>) -> Result<Table<u8>> {
        let ChunkPool { stock, written } = &*self.pool;
        let mut stock = lock(stock);
        loop {
            if let Some(memory) = stock.spare.pop() {
                return Ok(memory);
            }
            match allocate() {
                Ok(page) => stock.spare.extend(page.into_parts(CHUNK_BYTES)),
                Err(error) if stock.being_written == 0 => return Err(error),
                Err(_) => stock = written.wait(stock).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }

    /// A chunk that was merely dropped would stay in memory with the rest of its huge page.
    pub(super) fn take_back(&self, memory: Table<u8>) {
        lock(&self.pool.stock).spare.push(memory);
    }

    /// Waits if the disk is far behind.
    pub(super) fn send(&self, errand: impl FnOnce() -> Table<u8> + Send + 'static) {
        lock(&self.pool.stock).being_written += 1;
        // The queue stays open for as long as there is a `Disk`.
        let _ = self.errands.send(Box::new(errand));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;
    use crate::Error;

    #[test]
    fn without_new_memory_a_chunk_is_waited_for_if_one_is_being_written() {
        Disk::serving(1, |disk| {
            let (refusal, refused) = channel();
            let refuse = || {
                let _ = refusal.send(());
                Err(Error::OutOfMemory)
            };
            // This write ends only after an allocation has failed.
            disk.send(move || {
                refused.recv().unwrap();
                Table::new(CHUNK_BYTES).unwrap()
            });
            assert_eq!(disk.memory_from(refuse).unwrap().len(), CHUNK_BYTES);
            assert!(matches!(disk.memory_from(refuse), Err(Error::OutOfMemory)));
        });
    }
}
