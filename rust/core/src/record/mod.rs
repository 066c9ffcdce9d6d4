//! What a record is, and what is stored for it. The rest of a pack knows records only through
//! an `Encoder`: one for plain text, or one for examples with loss masks.

mod benchmark;
mod encoding;
mod example;
mod example_encoder;
mod field;
mod ids;
mod ingredients;
mod kept;
mod masker;
mod text_encoder;
mod undivided;
mod verbatim;
mod words;

pub use benchmark::read_benchmark;
pub use encoding::{Encoder, Encoding};
pub use example::example_in;
pub use example_encoder::{ExampleEncoder, MaskedDocument};
pub use field::{FIELD_NAMES_SHOWN, advised_to_skip, has_second_text, text_of};
pub use ids::{AnyTokenizer, ForeignTokenizer};
pub use ingredients::Ingredients;
pub use kept::{described, push_kept};
pub use text_encoder::{Encoded, TextEncoder};
pub use undivided::sign_of_records;
