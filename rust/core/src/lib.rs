//! All of tokbale that touches each byte, token or document. It is free of Python.
//!
//! Each module imports only those that are listed before it in `docs/architecture.md`. A `mod.rs`
//! holds nothing but re-exports. *The host* is the program that embeds this crate: in the product,
//! the Python package.

#[cfg(target_endian = "big")]
compile_error!("bales are little-endian and are read in place");

pub mod base;
pub mod batch;
pub mod chat;
pub mod encode;
pub mod import;
pub mod layout;
pub mod likeness;
pub mod order;
pub mod pack;
pub mod read;
pub mod record;
pub mod search;
pub mod select;
mod split;
pub mod store;
pub mod subset;
pub mod template;
pub mod train;
pub mod validate;

pub use base::error::{Error, Result};
