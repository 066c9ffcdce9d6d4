//! What a record is, and what is stored for it. The rest of a pack knows records only through
//! `RecordEncoder`.

mod encoder;
mod encoding;
mod field;
mod ids;
mod verbatim;

pub use encoder::{Encoded, RecordEncoder};
pub use encoding::Encoding;
pub use ids::ForeignTokenizer;
