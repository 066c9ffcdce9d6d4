//! Why a record cannot be read, or why a source ends early.

use crate::base::memory::OutOfMemory;

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub cause: String,
    /// False where skipping would throw away sound records.
    pub skippable: bool,
}

impl Fault {
    pub fn skippable(cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            skippable: true,
        }
    }

    pub fn fatal(cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            skippable: false,
        }
    }
}

/// Skipping for want of memory would make a bale's bytes depend on the machine.
impl From<OutOfMemory> for Fault {
    fn from(_: OutOfMemory) -> Self {
        Self::fatal(
            "there is not enough memory for this record, or for the rows that are stored with it. \
             Pack with more memory or fewer --threads",
        )
    }
}
