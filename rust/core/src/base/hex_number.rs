//! Spells a 128-bit number as 32 hex digits, which JSON readers cannot round. A binary format
//! takes its bytes.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn serialize<S: Serializer>(value: &u128, out: S) -> Result<S::Ok, S::Error> {
    match out.is_human_readable() {
        true => hex::serialize(value.to_be_bytes(), out),
        false => value.to_be_bytes().serialize(out),
    }
}

pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<u128, D::Error> {
    let bytes = match input.is_human_readable() {
        true => hex::deserialize(input),
        false => Deserialize::deserialize(input),
    };
    bytes.map(u128::from_be_bytes)
}
