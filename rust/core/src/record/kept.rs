//! The fields that `--keep` names, as the values of columns.

use crate::base::buffer::Buffer;
use crate::read::{Kind, Reading, Record, is_number};
use crate::store::{ColumnType, KeptValue, Types};

const FLOAT: Types = Types::NONE.with(ColumnType::Float64);
const SHOWN_CHARACTERS: usize = 40;

/// Appends a value for each kept field, and its spelling. An error makes it a bad record.
pub fn push_kept(
    record: &Record,
    reading: &Reading,
    values: &mut Vec<KeptValue>,
    spellings: &mut Buffer,
) -> Result<(), String> {
    for &field in &reading.kept {
        let (kind, bytes) = record.field(field);
        let name = &reading.fields[field];
        let text = simdutf8::basic::from_utf8(bytes)
            .map_err(|_| reading.undecodable(&format!("in the field {name:?}")))?;
        let mut value = value_of(kind, text, record.is_untyped(field)).ok_or_else(|| {
            format!("the field {name:?} is an integer of over 64 bits. To keep it, make it text")
        })?;
        if !value.is_gap() {
            value.text = spellings.push(bytes);
        }
        values.push(value);
    }
    Ok(())
}

fn value_of(kind: Kind, text: &str, is_untyped: bool) -> Option<KeptValue> {
    let as_text = |value: KeptValue| KeptValue {
        types: value.types.with(ColumnType::Text),
        ..value
    };
    let nothing_else = KeptValue {
        types: Types::NONE,
        ..KeptValue::GAP
    };
    match kind {
        Kind::Missing | Kind::Null => Some(KeptValue::GAP),
        // pandas writes NaN for whatever is not there, text too.
        Kind::Number if text == "NaN" => Some(KeptValue::GAP),
        Kind::Number => number(text),
        Kind::Bool => boolean(text),
        Kind::Text if is_untyped && text.is_empty() => Some(KeptValue::GAP),
        // It may look like a number in a column of words, so it can still become text.
        Kind::Text if is_untyped => Some(as_text(guessed(text).unwrap_or(nothing_else))),
        Kind::Text | Kind::List | Kind::Object => Some(as_text(nothing_else)),
    }
}

/// Only JSON's spelling counts as a number, so a code such as `007` stays text.
fn guessed(text: &str) -> Option<KeptValue> {
    let text = text.trim_ascii();
    match is_number(text.as_bytes()) {
        true => number(text),
        false => boolean(text),
    }
}

fn boolean(text: &str) -> Option<KeptValue> {
    let is_true = text.eq_ignore_ascii_case("true");
    (is_true || text.eq_ignore_ascii_case("false")).then(|| KeptValue {
        types: Types::NONE.with(ColumnType::Bool),
        whole: is_true.into(),
        ..KeptValue::GAP
    })
}

/// None for an integer that a float would round and no other type holds.
fn number(text: &str) -> Option<KeptValue> {
    let is_whole = text.bytes().all(|it| it.is_ascii_digit() || it == b'-');
    let (types, whole, float) = if !is_whole {
        (FLOAT, 0, text.parse().ok()?)
    } else if let Ok(signed) = text.parse::<i64>() {
        let types = match signed {
            0.. => FLOAT.with(ColumnType::Int64).with(ColumnType::Uint64),
            _ => FLOAT.with(ColumnType::Int64),
        };
        (types, signed as u64, signed as f64)
    } else {
        let unsigned: u64 = text.parse().ok()?;
        (FLOAT.with(ColumnType::Uint64), unsigned, unsigned as f64)
    };
    Some(KeptValue {
        types,
        whole,
        float,
        ..KeptValue::GAP
    })
}

/// Its type and how it starts, for a message.
pub fn described(value: &KeptValue, spellings: &[u8]) -> String {
    let text = String::from_utf8_lossy(&spellings[value.text.clone()]);
    let start: String = text.chars().take(SHOWN_CHARACTERS).collect();
    match value.types.preferred() {
        Some(ColumnType::Text) | None => format!("the text {start:?}"),
        Some(ColumnType::Bool) => format!("the boolean {start}"),
        Some(_) => format!("the number {start}"),
    }
}
