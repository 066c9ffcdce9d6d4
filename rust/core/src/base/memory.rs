//! Running out of memory as an error. Rust aborts when an allocation fails, so whatever grows with
//! a record asks for its memory here, and unwinds to the nearest `within_memory` if there is none.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

#[derive(Debug)]
pub struct OutOfMemory;

/// A longer text is worth checks of memory and of Ctrl-C that would slow down a usual one.
pub const USUAL_TEXT_BYTES: usize = 1 << 18;
/// The system may refuse one request for more than it has, though little of that would be used.
const TRIAL_BYTES: usize = 64 << 20;

/// Makes room for `more` items.
#[inline]
pub fn reserve<T>(items: &mut Vec<T>, more: usize) {
    if items.capacity() - items.len() < more {
        grow(items, more);
    }
}

#[cold]
fn grow<T>(items: &mut Vec<T>, more: usize) {
    // The usual doubling may ask for too much where a little more than is needed would fit.
    let modestly = more.max(items.len() / 8);
    if items.try_reserve(more).is_err() && items.try_reserve_exact(modestly).is_err() {
        run_out();
    }
}

/// For the outcome of a `try_reserve`, on a collection that `reserve` does not take.
#[inline]
pub fn or_run_out<E>(reserved: Result<(), E>) {
    if reserved.is_err() {
        run_out();
    }
}

/// Unwinds to the nearest `within_memory`.
pub fn run_out() -> ! {
    resume_unwind(Box::new(OutOfMemory))
}

pub fn copy_of(bytes: &[u8]) -> Vec<u8> {
    let mut copy = Vec::new();
    reserve(&mut copy, bytes.len());
    copy.extend_from_slice(bytes);
    copy
}

/// For code that allocates in the usual way: checks that `times` the size of `text` can be
/// allocated. A text of the usual size is not checked.
#[inline]
pub fn require_for(text: &str, times: usize) {
    if text.len() > USUAL_TEXT_BYTES {
        require(text.len() * times);
    }
}

#[cold]
fn require(bytes: usize) {
    let mut trials = Vec::new();
    for start in (0..bytes).step_by(TRIAL_BYTES) {
        let mut trial = Vec::<u8>::new();
        reserve(&mut trial, TRIAL_BYTES.min(bytes - start));
        trials.push(trial);
    }
    std::hint::black_box(&trials);
}

/// Runs `work`, and fails if it has run out of memory. Any other panic goes on.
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
        assert!(within_memory(|| reserve(&mut vec![0_u8], 1 << 60)).is_err());
        assert!(catch_unwind(|| within_memory(|| panic!("another fault"))).is_err());
    }
}
