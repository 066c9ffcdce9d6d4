//! Reading a bale a block at a time, each checked against its hash: from a disk, or from a store
//! by way of this machine's cache. `docs/architecture.md` has the way of a block.

mod ahead;
mod cache;
mod download;
mod file;
mod held;
mod needs;
mod on_disk;
mod reading;
mod room;
mod survey;

pub use ahead::Lookahead;
pub use cache::BlockCache;
pub use download::{Claim, Download, Fetcher};
pub use file::{CheckedFile, Remote};
pub use held::Held;
pub use needs::Need;
pub use survey::{fetch_for, survey, with_blocks_at_hand};
