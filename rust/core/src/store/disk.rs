//! Threads that wait for the disk, so that the others go on encoding, and the memory they share.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};

use crate::base::locking::lock;
use crate::base::table::{HUGE_PAGE, Table};
use crate::{Error, Result};

/// Files are written in pieces of this size. It is a multiple of the size of a hashed block.
pub const CHUNK_BYTES: usize = 512 << 10;

/// A sync holds up all writes for as long as a tenth of a second, and encoding goes on meanwhile.
const WAITING_CHUNKS: usize = 48;

/// They only make system calls.
const STACK_BYTES: usize = 256 << 10;

/// It hands back the memory that it has written.
type Errand = Box<dyn FnOnce() -> Table<u8> + Send>;

#[derive(Clone)]
pub struct Disk {
    errands: SyncSender<Errand>,
    /// Each starts at a page, as a direct write requires.
    spare: Arc<Mutex<Vec<Table<u8>>>>,
}

impl Disk {
    /// Runs `work`, which has so many `threads`. No copy of the `Disk` may outlive it.
    pub fn serving<T>(threads: usize, work: impl FnOnce(Self) -> T) -> T {
        let (errands, queue) = sync_channel::<Errand>(WAITING_CHUNKS + threads / 2);
        let (queue, spare) = (Mutex::new(queue), Arc::<Mutex<Vec<_>>>::default());
        let next = || lock(&queue).recv();
        let serve = || {
            while let Ok(errand) = next() {
                let memory = errand();
                let mut spare = lock(&spare);
                spare.push(memory);
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(serve);
            for _ in 0..3 + threads / 4 {
                // Fewer will do, if the system gives no more.
                let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
                let _ = builder.spawn_scoped(scope, serve);
            }
            let spare = spare.clone();
            work(Self { errands, spare })
        })
    }

    /// Room for a chunk, which may still hold an earlier one.
    pub(super) fn memory(&self) -> Result<Table<u8>> {
        let mut spare = lock(&self.spare);
        if spare.is_empty() {
            spare.extend(Table::new(HUGE_PAGE)?.into_parts(CHUNK_BYTES));
        }
        spare.pop().ok_or(Error::OutOfMemory)
    }

    /// A chunk that was merely dropped would stay in memory with the rest of its huge page.
    pub(super) fn take_back(&self, memory: Table<u8>) {
        lock(&self.spare).push(memory);
    }

    /// Waits if the disk is far behind.
    pub(super) fn send(&self, errand: impl FnOnce() -> Table<u8> + Send + 'static) {
        // The queue stays open for as long as there is a `Disk`.
        let _ = self.errands.send(Box::new(errand));
    }
}
