//! JSON lines, lists, runs of values and lists under a key, against serde_json.
//!
//! An input is five choices, and then a file.

#![no_main]

use std::fmt::Formatter;

use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;
use tokbale_core::read::{Format, Kind, Shape};
use tokbale_fuzz::{
    Choices, Field, Outcome, decoded, field, is_container, is_recased, missing, read_twice,
    settings, shown,
};

const FILES: [(&str, Option<Format>); 5] = [
    ("a.jsonl", Some(Format::Jsonl)),
    ("a.json", Some(Format::Json)),
    ("a.json", None),
    ("a.jsonl", None),
    ("a", None),
];
const FIELDS: [&[&str]; 6] = [
    &["text"],
    &["text", "b"],
    &["a.b", "a"],
    &["a.b.c", "über"],
    &["data.text"],
    &["a.data.text", "a.data.b"],
];
/// How much of a file the reader first looks at.
const HEAD_BYTES: usize = 1 << 16;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut choices = Choices(input);
    let ((name, format), fields) = (choices.pick(&FILES), choices.pick(&FIELDS));
    let (block_bytes, layout, padding) =
        (choices.block_bytes(), choices.below(8), choices.below(256));
    let content = choices.rest();
    if is_container(content) {
        return;
    }
    let outcome = read_twice(name, content, &settings(fields, format), block_bytes);
    let Some(text) = decoded(content).filter(|text| !is_beyond_serde(text)) else {
        return;
    };
    if outcome.format.is_none() {
        assert!(value(&text).is_none(), "refused: {text:?}");
    } else if outcome.format == Some(Format::Jsonl) {
        assert_eq!(outcome.placed(), lines(&text, fields), "{text:?}");
        check_rewritten(&text, fields, layout, padding, block_bytes);
    } else if outcome.format == Some(Format::Json) {
        check_whole(&text, fields, &outcome);
    }
});

/// We take `NaN` and `Infinity`, as Python does, and refuse more than 512 levels.
fn is_beyond_serde(text: &str) -> bool {
    text.contains("NaN") || text.contains("Infinity") || text.matches(['[', '{']).count() > 500
}

/// A raw value is checked whole, but its numbers may be of any size, as ours may.
fn value(text: &str) -> Option<&RawValue> {
    serde_json::from_str(text).ok()
}

fn filled_lines(text: &str) -> impl Iterator<Item = (u64, &str)> {
    let lines = text.split('\n');
    let lines = lines.map(|line| line.strip_prefix('\u{feff}').unwrap_or(line));
    (0..)
        .zip(lines)
        .filter(|(_, line)| !line.trim_ascii().is_empty())
}

fn lines(text: &str, fields: &[&str]) -> Vec<(u64, Option<Vec<Field>>)> {
    let parsed = |line| record(value(line)?, fields);
    filled_lines(text)
        .map(|(number, line)| (number, parsed(line)))
        .collect()
}

/// A file is accepted if serde_json accepts it, and only then, with the same records.
fn check_whole(text: &str, fields: &[&str], outcome: &Outcome) {
    let mut fields = fields.to_vec();
    let items: Option<Vec<&RawValue>> = if outcome.shape == Shape::JsonValues {
        let values = Deserializer::from_str(text).into_iter();
        let values: Option<Vec<&RawValue>> = values.map(Result::ok).collect();
        // No standard says whether `1"a"` is two values.
        let is_bare = |value: &&RawValue| !value.get().starts_with(['"', '[', '{']);
        if outcome.accepted().is_none() && values.iter().flatten().any(is_bare) {
            return;
        }
        values
    } else if text.trim_ascii_start().starts_with('[') {
        serde_json::from_str(text).ok()
    } else {
        // What follows a list under a key is checked only for its brackets.
        let Some(whole) = value(text) else { return };
        let (keys, list) = wrapped_list(whole, "", fields[0]).expect("the field leads to no list");
        if !fields.iter().all(|name| leads_to(name, &keys)) {
            return assert!(outcome.fault.is_some(), "a field is passed over: {text:?}");
        }
        for name in &mut fields {
            *name = within(name, &keys).unwrap_or(name);
        }
        serde_json::from_str(list.get()).ok()
    };
    let records = |items: Vec<_>| items.into_iter().map(|it| record(it, &fields)).collect();
    assert_eq!(outcome.accepted(), items.and_then(records), "{text:?}");
}

/// Sound lines give the same records in another layout, which the reader is left to guess.
fn check_rewritten(text: &str, fields: &[&str], layout: usize, padding: usize, block_bytes: u64) {
    let records: Option<Vec<_>> = lines(text, fields).into_iter().map(|it| it.1).collect();
    let items: Vec<&str> = filled_lines(text).map(|(_, line)| line).collect();
    if records.is_none() || items.is_empty() {
        return;
    }
    let (prefix, file) = match layout {
        0 => ("", format!("[{}]", items.join(","))),
        1 => ("", format!("\r\n[\r\n{}\r\n]\r\n", items.join(" ,\r\n"))),
        2 => (
            "list.",
            format!(r#"{{"list":[{}],"n":["]"]}}"#, items.join(",")),
        ),
        3 => (
            "up.list.",
            format!("{{\"Up\": {{\n\"list\": [{}]}}}}\n", items.join(",\n")),
        ),
        // The reader's first look ends somewhere around the start of the list.
        4 => {
            let filler = "x".repeat(HEAD_BYTES - padding);
            (
                "list.",
                format!(
                    r#"{{"n":"{filler}","m":-1.5e3,"list":[{}]}}"#,
                    items.join(",")
                ),
            )
        }
        _ => return,
    };
    let fields: Vec<String> = fields
        .iter()
        .map(|name| format!("{prefix}{name}"))
        .collect();
    let fields: Vec<&str> = fields.iter().map(String::as_str).collect();
    let outcome = read_twice(
        "a.json",
        file.as_bytes(),
        &settings(&fields, None),
        block_bytes,
    );
    assert_eq!(outcome.accepted(), records, "{}", shown(file.as_bytes()));
}

/// In order and with repeats, but without those whose key is a lone surrogate.
fn members(value: &RawValue) -> Vec<(String, &RawValue)> {
    struct InOrder;

    impl<'a> Visitor<'a> for InOrder {
        type Value = Vec<(String, &'a RawValue)>;

        fn expecting(&self, out: &mut Formatter) -> std::fmt::Result {
            out.write_str("an object")
        }

        fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
            let mut members = Vec::new();
            while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                members.extend(serde_json::from_str(key.get()).map(|key| (key, value)));
            }
            Ok(members)
        }
    }

    if !value.get().starts_with('{') {
        return Vec::new();
    }
    Deserializer::from_str(value.get())
        .deserialize_map(InOrder)
        .unwrap()
}

/// What is left of `name` after `keys` and a dot.
fn within<'n>(name: &'n str, keys: &str) -> Option<&'n str> {
    let mut dots = name.match_indices('.').map(|(at, _)| at);
    dots.find(|&at| is_recased(&name[..at], keys))
        .map(|at| &name[at + 1..])
}

fn leads_to(name: &str, keys: &str) -> bool {
    is_recased(name, keys) || within(name, keys).is_some()
}

/// The first list that `name` leads to or through, with the keys above it joined by dots.
fn wrapped_list<'a>(
    value: &'a RawValue,
    above: &str,
    name: &str,
) -> Option<(String, &'a RawValue)> {
    members(value).into_iter().find_map(|(key, inner)| {
        let keys = format!("{above}{key}");
        if !leads_to(name, &keys) {
            None
        } else if inner.get().starts_with('[') {
            Some((keys, inner))
        } else {
            wrapped_list(inner, &format!("{keys}."), name)
        }
    })
}

/// Each value that `name` may mean, and whether it is spelt exactly so.
fn candidates<'a>(value: &'a RawValue, above: &str, name: &str) -> Vec<(bool, &'a RawValue)> {
    let mut found = Vec::new();
    for (key, inner) in members(value) {
        let keys = format!("{above}{key}");
        if is_recased(name, &keys) {
            found.push((name == keys, inner));
        } else if within(name, &keys).is_some() {
            found.extend(candidates(inner, &format!("{keys}."), name));
        }
    }
    found
}

/// None if a wanted string holds a lone surrogate.
fn record(value: &RawValue, fields: &[&str]) -> Option<Vec<Field>> {
    let mut record = vec![missing(); fields.len()];
    if !value.get().starts_with('{') {
        record[0] = as_field(value)?;
    }
    for (slot, name) in record.iter_mut().zip(fields) {
        // The last exact spelling wins, or else the first in another case.
        for (index, (is_exact, inner)) in candidates(value, "", name).into_iter().enumerate() {
            let found = as_field(inner)?;
            if is_exact || index == 0 {
                *slot = found;
            }
        }
    }
    Some(record)
}

fn as_field(value: &RawValue) -> Option<Field> {
    let spelled = value.get();
    Some(match spelled.as_bytes()[0] {
        b'"' => field(Kind::Text, serde_json::from_str::<String>(spelled).ok()?),
        b'{' => field(Kind::Object, ""),
        b'[' => field(Kind::List, ""),
        b'n' => field(Kind::Null, spelled),
        b't' | b'f' => field(Kind::Bool, spelled),
        _ => field(Kind::Number, spelled),
    })
}
