//! Reads and changes a record's JSON, which is held as the template engine's values.

use minijinja::Value;
use minijinja::value::ValueKind;

use crate::template::{dict_of, from_json, to_json};

/// The members of an object, in their order.
pub type Entries = Vec<(Value, Value)>;

pub fn entries_of(value: &Value) -> Option<Entries> {
    let object = value
        .as_object()
        .filter(|_| value.kind() == ValueKind::Map)?;
    Some(object.try_iter_pairs()?.collect())
}

pub fn items_of(value: &Value) -> Option<Vec<Value>> {
    let items = value.try_iter().ok();
    Some(items.filter(|_| value.kind() == ValueKind::Seq)?.collect())
}

/// The items of a list, or of a text that is the JSON of one, as CSV and many data sets have it.
pub fn list_in(value: &Value) -> Option<Vec<Value>> {
    match value.as_str() {
        Some(json) => items_of(&from_json(json.as_bytes()).ok()?),
        None => items_of(value),
    }
}

pub fn get<'e>(entries: &'e Entries, key: &str) -> Option<&'e Value> {
    let found = entries.iter().find(|entry| entry.0.as_str() == Some(key));
    found.map(|entry| &entry.1)
}

/// A member that is there keeps its place.
pub fn set(entries: &mut Entries, key: &str, value: Value) {
    match entries.iter_mut().find(|it| it.0.as_str() == Some(key)) {
        Some(entry) => entry.1 = value,
        None => entries.push((key.into(), value)),
    }
}

pub fn take(entries: &mut Entries, key: &str) -> Option<Value> {
    let index = entries.iter().position(|it| it.0.as_str() == Some(key))?;
    Some(entries.remove(index).1)
}

pub fn entries<const N: usize>(members: [(&str, Value); N]) -> Entries {
    members.map(|(key, value)| (key.into(), value)).into()
}

pub fn object<const N: usize>(members: [(&str, Value); N]) -> Value {
    dict_of(entries(members))
}

pub type Change<'c> = &'c mut dyn FnMut(&str) -> Option<String>;

/// `value` with each text in it as `change` has it. None keeps a text.
pub fn with_texts(value: &Value, changes_keys: bool, change: Change) -> Value {
    if let Some(text) = value.as_str() {
        return change(text).map_or_else(|| value.clone(), Value::from);
    }
    if let Some(items) = items_of(value) {
        let changed = |item| with_texts(item, changes_keys, change);
        return items.iter().map(changed).collect();
    }
    let Some(mut entries) = entries_of(value) else {
        return value.clone();
    };
    for (key, member) in &mut entries {
        if changes_keys {
            *key = with_texts(key, true, change);
        }
        *member = with_texts(member, changes_keys, change);
    }
    dict_of(entries)
}

/// Appends each key and value, with a NUL after it. As JSON, a text's `\n` would add a letter to
/// the next word.
pub fn spell_unescaped(value: &Value, out: &mut String) {
    if let Some(text) = value.as_str() {
        out.extend([text, "\0"]);
    } else if let Some(items) = items_of(value) {
        items.iter().for_each(|item| spell_unescaped(item, out));
    } else if let Some(entries) = entries_of(value) {
        for (key, member) in &entries {
            spell_unescaped(key, out);
            spell_unescaped(member, out);
        }
    } else {
        out.extend([&to_json(value), "\0"]);
    }
}

/// What to call its type in an error.
pub fn kind_of(value: &Value) -> &'static str {
    match value.kind() {
        ValueKind::String => "text",
        ValueKind::Seq => "a list",
        ValueKind::Map => "an object",
        ValueKind::Number => "a number",
        ValueKind::Bool => "a boolean",
        _ => "null",
    }
}
