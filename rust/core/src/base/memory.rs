//! Running out of memory as an error. Rust aborts when an allocation fails, so whatever grows with
//! a record asks for its memory here, and unwinds to the nearest `within_memory` if there is none.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

#[derive(Debug)]
pub struct OutOfMemory;

/// Makes room for `more` items.
pub fn reserve<T>(items: &mut Vec<T>, more: usize) {
    // The usual doubling may ask for too much where the exact amount would fit.
    if items.try_reserve(more).is_err() && items.try_reserve_exact(more).is_err() {
        resume_unwind(Box::new(OutOfMemory));
    }
}

pub fn copy_of(bytes: &[u8]) -> Vec<u8> {
    let mut copy = Vec::new();
    reserve(&mut copy, bytes.len());
    copy.extend_from_slice(bytes);
    copy
}

/// Makes sure that `bytes` are to be had, for code that allocates in the usual way.
pub fn require(bytes: usize) {
    let mut trial = Vec::<u8>::new();
    reserve(&mut trial, bytes);
    std::hint::black_box(&trial);
}

/// Like `require`, for so many `times` the size of `text`. A usual one is not worth the asking.
#[inline]
pub fn require_for(text: &str, times: usize) {
    if text.len() > 1 << 20 {
        require(text.len() * times);
    }
}

pub fn within_memory<T>(work: impl FnOnce() -> T) -> Result<T, OutOfMemory> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| match payload.downcast() {
        Ok(out_of_memory) => *out_of_memory,
        Err(other) => resume_unwind(other),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failed_allocation_is_caught() {
        assert!(within_memory(|| require(1 << 10)).is_ok());
        assert!(within_memory(|| require(1 << 60)).is_err());
        assert!(catch_unwind(|| within_memory(|| panic!("another fault"))).is_err());
    }
}
