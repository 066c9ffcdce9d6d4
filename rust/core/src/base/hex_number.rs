//! Spells a 128-bit number as 32 hex digits, which JSON readers cannot round.

use serde::{Deserializer, Serializer};

pub fn serialize<S: Serializer>(value: &u128, out: S) -> Result<S::Ok, S::Error> {
    hex::serialize(value.to_be_bytes(), out)
}

pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<u128, D::Error> {
    hex::deserialize(input).map(u128::from_be_bytes)
}
