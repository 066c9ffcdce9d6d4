//! The handle through which another thread watches and stops long work.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::{Error, Result};

#[derive(Default)]
pub struct Control {
    cancelled: AtomicBool,
    done_reading: AtomicBool,
    bytes: AtomicU64,
    tokens: AtomicU64,
}

impl Control {
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
        self.stop_reading();
    }

    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) {
            return Err(Error::Cancelled);
        }
        Ok(())
    }

    /// Tells a source that waits for data that nobody needs it any more.
    pub fn stop_reading(&self) {
        // Whoever sees this must also see any cancelling that came before it.
        self.done_reading.store(true, Release);
    }

    pub fn done_reading(&self) -> bool {
        self.done_reading.load(Acquire)
    }

    pub fn advance(&self, bytes: u64, tokens: u64) {
        self.bytes.fetch_add(bytes, Relaxed);
        self.tokens.fetch_add(tokens, Relaxed);
    }

    /// Bytes read and tokens written so far.
    pub fn progress(&self) -> (u64, u64) {
        (self.bytes.load(Relaxed), self.tokens.load(Relaxed))
    }
}
