//! What a record is, and what is stored for it. The rest of a pack knows records only through
//! `RecordEncoder`.

mod encoder;
mod encoding;
mod field;
mod ids;
mod undivided;
mod verbatim;
mod words;

pub use encoder::{Encoded, RecordEncoder};
pub use encoding::Encoding;
pub use field::{advised_to_skip, has_second_text, text_of};
pub use ids::ForeignTokenizer;
pub use undivided::sign_of_records;
