//! What a record is, and what is stored for it. The rest of a pack knows records only through
//! an `Encoder`: one for plain text, or one for examples with loss masks.

mod benchmark;
mod encoder;
mod encoding;
mod example;
mod field;
mod ids;
mod ingredients;
mod kept;
mod masked;
mod masking;
mod undivided;
mod verbatim;
mod words;

pub use benchmark::read_benchmark;
pub use encoder::{Encoded, RecordEncoder};
pub use encoding::{Encoder, Encoding};
pub use example::example_in;
pub use field::{FIELD_NAMES_SHOWN, advised_to_skip, has_second_text, text_of};
pub use ids::{AnyTokenizer, ForeignTokenizer};
pub use ingredients::Ingredients;
pub use kept::{described, push_kept};
pub use masked::{ExampleEncoder, MaskedDocument};
pub use undivided::sign_of_records;
