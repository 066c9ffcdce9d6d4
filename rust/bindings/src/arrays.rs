//! numpy arrays that the core keeps using after the call that brought them.
#![allow(unsafe_code)]

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use tokbale_core::store::SharedBytes;

struct HeldArray {
    _owner: Py<PyArray1<u8>>,
    address: usize,
    len: usize,
}

impl AsRef<[u8]> for HeldArray {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: these are the bytes of `_owner`, and numpy neither frees nor resizes an array
        // that has a reference. Every byte is a valid `u8`, and offsets read from it are checked.
        unsafe { std::slice::from_raw_parts(self.address as *const u8, self.len) }
    }
}

pub fn keep(array: &PyReadonlyArray1<u8>) -> PyResult<SharedBytes> {
    let bytes = array.as_slice()?;
    let (address, len) = (bytes.as_ptr() as usize, bytes.len());
    Ok(Box::new(HeldArray {
        _owner: (**array).clone().unbind(),
        address,
        len,
    }))
}
