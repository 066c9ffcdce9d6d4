//! What every other module builds on.

pub mod backports;
pub(crate) mod bits;
pub mod buffer;
pub mod control;
pub mod cpu;
pub mod error;
pub(crate) mod hex_number;
pub(crate) mod lanes;
pub mod locking;
pub mod memory;
pub(crate) mod mixing;
pub mod settings;
pub(crate) mod table;
pub mod token;
pub mod vectors;
