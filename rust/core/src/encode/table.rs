//! Memory for tables that are probed at random.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::slice;

use bytemuck::Zeroable;
use memmap2::{MmapMut, MmapRaw};

use crate::{Error, Result};

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed, page-aligned, and on huge pages where the system has them: with small ones, most of a
/// probe's time goes into finding its page.
pub struct Table<T> {
    memory: MmapRaw,
    len: usize,
    items: PhantomData<T>,
}

impl<T: Zeroable> Table<T> {
    pub fn new(len: usize) -> Result<Self> {
        const { assert!(align_of::<T>() <= 4096) };
        let mut bytes = len.strict_mul(size_of::<T>());
        if bytes >= HUGE_PAGE / 4 {
            bytes = bytes.next_multiple_of(HUGE_PAGE);
        }
        let memory = MmapMut::map_anon(bytes).map_err(Error::io("the tokenizer's tables"))?;
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        Ok(Self {
            memory: memory.into(),
            len,
            items: PhantomData,
        })
    }
}

impl<T> Deref for Table<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is this table's alone, is aligned for `T`, has room for `len` items,
        // and began as zeros, which are a `T`.
        unsafe { slice::from_raw_parts(self.memory.as_ptr().cast(), self.len) }
    }
}

impl<T> DerefMut for Table<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the table is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.memory.as_mut_ptr().cast(), self.len) }
    }
}
