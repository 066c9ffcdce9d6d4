//! Finds the text of a record among the fields that may hold it.

use crate::read::{Kind, MAX_RECORD_BYTES, Reading, Record, advice_on_examples};

pub const FIELD_NAMES_SHOWN: usize = 30;

const NO_FIELD: &str = "no field ";
const NAME_A_FIELD: &str = "Name one with --field";

/// The first text field that is not empty. None where all that the record has are null.
pub fn text_of<'r>(record: &Record<'r>, reading: &Reading) -> Result<Option<&'r str>, String> {
    let names = reading.text_fields();
    let (mut has_null, mut has_empty) = (false, false);
    for (index, name) in names.iter().enumerate() {
        let not_text = |found: &str| {
            let advice = advice_on(record, name);
            let advice = advice
                .as_deref()
                .unwrap_or("Name a text field with --field");
            Err(format!("the field {name:?} is {found}, not text. {advice}"))
        };
        match record.field(index) {
            (Kind::Missing, _) => {}
            // pandas writes NaN for a text that is not there.
            (Kind::Null, _) | (Kind::Number, b"NaN" | b"nan") => has_null = true,
            (Kind::Text, []) => has_empty = true,
            (Kind::Text, bytes) => return checked_text(bytes, reading).map(Some),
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
    let has = record.field_names(FIELD_NAMES_SHOWN);
    let advice = advice_on(record, &names[0]);
    Err(format!(
        "{NO_FIELD}{:?}; the record has {has:?}. {}",
        names.join(","),
        advice.as_deref().unwrap_or(NAME_A_FIELD)
    ))
}

fn advice_on(record: &Record, field: &str) -> Option<String> {
    let names = record.field_names(FIELD_NAMES_SHOWN);
    // The items of a list under a key are named with that key.
    let own_names = names.iter().filter_map(|name| name.rsplit('.').next());
    let flag = advice_on_examples(&Vec::from_iter(own_names));
    flag.map(String::from).or_else(|| record.advice_on(field))
}

/// `cause`, with what helps if it is a missing field that has stopped the run. Spark and others
/// leave a null field out, and then it is not `--field` that is wrong.
pub fn advised_to_skip(cause: String, did_others_have_it: bool) -> String {
    match cause
        .strip_prefix(NO_FIELD)
        .and_then(|rest| rest.rsplit_once("]. "))
    {
        Some((lack, _)) if did_others_have_it => format!(
            "{NO_FIELD}{lack}]. Earlier records had the field. \
             Drop those that lack it with --on-error skip"
        ),
        Some((_, NAME_A_FIELD)) => cause + ", or if only some records lack it, say --on-error skip",
        _ => cause,
    }
}

/// Whether a text field after the one that was taken has some other text.
pub fn has_second_text(record: &Record, reading: &Reading) -> bool {
    let fields = (0..reading.text_fields).map(|index| record.field(index));
    let mut texts = fields.filter(|&(kind, text)| kind == Kind::Text && !text.is_empty());
    let Some((_, taken)) = texts.next() else {
        return false;
    };
    texts.any(|(_, other)| other != taken && !other.trim_ascii().is_empty())
}

pub(super) fn checked_text<'r>(bytes: &'r [u8], reading: &Reading) -> Result<&'r str, String> {
    if bytes.len() > MAX_RECORD_BYTES {
        return Err("the document is over the limit of 256 MB".into());
    }
    simdutf8::compat::from_utf8(bytes).map_err(|error| {
        let sound = &bytes[..error.valid_up_to()];
        let line = memchr::memchr_iter(b'\n', sound).count() + 1;
        let place = match reading.encoding {
            Some(_) => format!("(on line {line} of the text)"),
            None => format!(
                "(byte {:#04x} on line {line} of the text)",
                bytes[sound.len()]
            ),
        };
        reading.undecodable(&place)
    })
}
