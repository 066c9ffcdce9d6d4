//! The fields that `--keep` names, as the values of columns.

use crate::base::buffer::Buffer;
use crate::read::{Kind, Reading, Record, is_number};
use crate::store::{ColumnType, KeptValue, TypeSet};

const FLOAT: TypeSet = TypeSet::NONE.with(ColumnType::Float64);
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
        // It is filled in where it lies: copying one that was just made stalls the processor.
        let place = values.len();
        values.push(KeptValue::GAP);
        let value = &mut values[place];
        if is_gap(kind, text, record.is_untyped(field)) {
            continue;
        }
        value.text = spellings.push(bytes);
        value.types = match kind {
            Kind::Number => read_number(text, value),
            Kind::Bool => read_boolean(text, value),
            // It may look like a number in a column of words, so it can still become text.
            Kind::Text if record.is_untyped(field) => guess(text, value).with(ColumnType::Text),
            _ => TypeSet::NONE.with(ColumnType::Text),
        };
        if value.types == TypeSet::NONE {
            return Err(format!(
                "the field {name:?} is an integer of over 64 bits. To keep it, make it text"
            ));
        }
    }
    Ok(())
}

fn is_gap(kind: Kind, text: &str, is_untyped: bool) -> bool {
    match kind {
        Kind::Missing | Kind::Null => true,
        // pandas writes NaN for whatever is not there, text too.
        Kind::Number => text == "NaN",
        _ => is_untyped && text.is_empty(),
    }
}

/// Only JSON's spelling counts as a number, so a code such as `007` stays text.
fn guess(text: &str, value: &mut KeptValue) -> TypeSet {
    let text = text.trim_ascii();
    match is_number(text.as_bytes()) {
        true => read_number(text, value),
        false => read_boolean(text, value),
    }
}

/// Gives the types that it fits, as `read_number` does.
fn read_boolean(text: &str, value: &mut KeptValue) -> TypeSet {
    let is_true = text.eq_ignore_ascii_case("true");
    value.whole = is_true.into();
    match is_true || text.eq_ignore_ascii_case("false") {
        true => TypeSet::NONE.with(ColumnType::Bool),
        false => TypeSet::NONE,
    }
}

/// No type fits an integer of over 64 bits, which a float would round.
fn read_number(text: &str, value: &mut KeptValue) -> TypeSet {
    let is_whole = text.bytes().all(|it| it.is_ascii_digit() || it == b'-');
    if !is_whole && let Ok(float) = text.parse() {
        value.float = float;
        FLOAT
    } else if let Ok(signed) = text.parse::<i64>() {
        (value.whole, value.float) = (signed as u64, signed as f64);
        match signed {
            0.. => FLOAT.with(ColumnType::Int64).with(ColumnType::Uint64),
            _ => FLOAT.with(ColumnType::Int64),
        }
    } else if let Ok(unsigned) = text.parse::<u64>() {
        (value.whole, value.float) = (unsigned, unsigned as f64);
        FLOAT.with(ColumnType::Uint64)
    } else {
        TypeSet::NONE
    }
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
