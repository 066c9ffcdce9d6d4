//! The hot path of tokbale, free of Python.
//!
//! Modules follow the data: `read`, `select`, `encode` and `store` make a bale, and `pack` drives
//! them. `layout`, `order`, `batch` and `validate` serve one. No stage imports a later one.

#[cfg(target_endian = "big")]
compile_error!("bales are little-endian and are read in place");

pub mod batch;
pub mod buffer;
pub mod control;
pub mod cpu;
pub mod encode;
pub mod error;
mod lanes;
pub mod layout;
pub mod order;
pub mod pack;
pub mod read;
pub mod select;
pub mod store;
pub mod token;
pub mod validate;

pub use error::{Error, Result};
