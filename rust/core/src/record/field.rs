//! Finds the text of a record among the fields that may hold it.

use crate::read::{Kind, MAX_RECORD_BYTES, Reading, Record};

const FIELD_NAMES_SHOWN: usize = 30;

/// The first text field that is not empty. None where all that the record has are null.
pub fn text_of<'r>(record: &Record<'r>, reading: &Reading) -> Result<Option<&'r str>, String> {
    let names = &reading.fields[..reading.text_fields];
    let (mut has_null, mut has_empty) = (false, false);
    for (index, name) in names.iter().enumerate() {
        let not_text = |found: &str| {
            Err(format!(
                "the field {name:?} is {found}, not text. Name a text field with --field"
            ))
        };
        match record.field(index) {
            (Kind::Missing, _) => {}
            (Kind::Null, _) => has_null = true,
            (Kind::Text, []) => has_empty = true,
            (Kind::Text, bytes) => return checked_text(bytes).map(Some),
            (Kind::Number, _) => return not_text("a number"),
            (Kind::Bool, _) => return not_text("a boolean"),
            (Kind::List, _) => return not_text("a list"),
            (Kind::Object, _) => return not_text("an object"),
        }
    }
    if has_empty {
        return Ok(Some(""));
    }
    if has_null {
        return Ok(None);
    }
    let mut has = record.field_names();
    has.truncate(FIELD_NAMES_SHOWN);
    Err(format!(
        "no field {:?}; the record has {has:?}. Name one with --field",
        names.join(",")
    ))
}

fn checked_text(bytes: &[u8]) -> Result<&str, String> {
    if bytes.len() > MAX_RECORD_BYTES {
        return Err("the document is over the limit of 256 MB".into());
    }
    simdutf8::compat::from_utf8(bytes).map_err(|error| {
        let sound = &bytes[..error.valid_up_to()];
        let line = memchr::memchr_iter(b'\n', sound).count() + 1;
        let byte = bytes[sound.len()];
        format!(
            "invalid UTF-8 (byte {byte:#04x} on line {line} of the text). Convert the file to UTF-8"
        )
    })
}
