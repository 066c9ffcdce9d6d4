//! Memory in huge pages, where the system has them. With small ones, most of a random probe's time
//! goes into finding its page, and a disk takes a chunk as a hundred scattered pieces.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::slice;
use std::sync::Arc;

use bytemuck::Zeroable;
use memmap2::{MmapMut, MmapRaw};

use crate::{Error, Result};

pub const HUGE_PAGE: usize = 2 << 20;

/// An array of fixed length in a mapping of its own. It starts as zeros, at the start of a page.
pub struct Table<T> {
    /// Tables that share it have no byte in common.
    memory: Arc<MmapRaw>,
    offset: usize,
    len: usize,
    items: PhantomData<T>,
}

impl<T: Zeroable> Table<T> {
    pub fn new(len: usize) -> Result<Self> {
        const { assert!(align_of::<T>() <= 4096) };
        let layout = Layout::array::<T>(len).map_err(|_| Error::OutOfMemory)?;
        let bytes = layout.size();
        let is_large = bytes >= HUGE_PAGE / 16;
        // Before Linux 6.7 a mapping starts anywhere, so it needs room to reach a huge page.
        let mapped = match is_large {
            true => bytes.next_multiple_of(HUGE_PAGE) + HUGE_PAGE,
            false => bytes,
        };
        let memory = MmapMut::map_anon(mapped).map_err(|_| Error::OutOfMemory)?;
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        let address = memory.as_ptr().addr();
        Ok(Self {
            memory: Arc::new(memory.into()),
            offset: match is_large {
                true => address.next_multiple_of(HUGE_PAGE) - address,
                false => 0,
            },
            len,
            items: PhantomData,
        })
    }

    /// A table of those items.
    pub fn of(items: impl ExactSizeIterator<Item = T>) -> Result<Self> {
        let mut table = Self::new(items.len())?;
        for (room, item) in table.iter_mut().zip(items) {
            *room = item;
        }
        Ok(table)
    }

    /// Divides it into as many tables of `len` items as fit.
    pub fn into_parts(self, len: usize) -> impl Iterator<Item = Self> {
        (0..self.len / len).map(move |index| Self {
            memory: Arc::clone(&self.memory),
            offset: self.offset + index * len * size_of::<T>(),
            len,
            items: PhantomData,
        })
    }
}

impl<T> Table<T> {
    #[inline(always)]
    fn first(&self) -> *mut T {
        self.memory.as_mut_ptr().wrapping_add(self.offset).cast()
    }
}

impl<T> Deref for Table<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: this part of the mapping is this table's alone, is aligned for `T`, has room for
        // `len` items, and began as zeros, which are a `T`.
        unsafe { slice::from_raw_parts(self.first(), self.len) }
    }
}

impl<T> DerefMut for Table<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the table is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.first(), self.len) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_do_not_overlap_and_outlive_each_other() {
        let whole = Table::<u32>::new(HUGE_PAGE / 4 + 1).unwrap();
        assert_eq!(whole.as_ptr().addr() % HUGE_PAGE, 0);
        let mut parts = Vec::from_iter(whole.into_parts(HUGE_PAGE / 16));
        assert_eq!(parts.len(), 4);
        for (part, number) in parts.iter_mut().zip(1..) {
            assert!(part.iter().all(|&item| item == 0));
            part.fill(number);
        }
        for (part, number) in parts.into_iter().zip(1..) {
            assert!(part.iter().all(|&item| item == number));
        }
    }
}
