//! Attributes, items, slices and iteration, as in Jinja2's sandbox.

use minijinja::Value;

use super::arithmetic::sequence_like;
use super::bounds::{ITEM_BYTES, claim, claim_items, claimed, spend};
use super::comparing::member_of;
use super::fault::{Outcome, fails, unsure};
use super::kind::{Opaque, PyKind, items_of, kind_of};
use crate::base::locking::lock;

const DICT_METHODS: &[&str] = &["copy", "fromkeys", "get", "items", "keys", "values"];
/// The sandbox makes these undefined, even where the dict has such a key.
const DICT_CHANGERS: &[&str] = &["clear", "pop", "popitem", "setdefault", "update"];
#[rustfmt::skip]
const STR_METHODS: &[&str] = &[
    "capitalize", "casefold", "center", "count", "encode", "endswith", "expandtabs", "find",
    "format", "format_map", "index", "isalnum", "isalpha", "isascii", "isdecimal", "isdigit",
    "isidentifier", "islower", "isnumeric", "isprintable", "isspace", "istitle", "isupper", "join",
    "ljust", "lower", "lstrip", "maketrans", "partition", "removeprefix", "removesuffix", "replace",
    "rfind", "rindex", "rjust", "rpartition", "rsplit", "rstrip", "split", "splitlines",
    "startswith", "strip", "swapcase", "title", "translate", "upper", "zfill",
];
/// Those of numbers and of `Markup`.
#[rustfmt::skip]
const OTHER_ATTRIBUTES: &[&str] = &[
    "as_integer_ratio", "bit_count", "bit_length", "conjugate", "denominator", "escape",
    "from_bytes", "from_number", "fromhex", "hex", "imag", "is_integer", "numerator", "real",
    "striptags", "to_bytes", "unescape",
];

/// Any other name is only ever a key, which minijinja looks up by itself.
pub fn may_be_attribute(name: &str) -> bool {
    let lists = [DICT_METHODS, DICT_CHANGERS, STR_METHODS, OTHER_ATTRIBUTES];
    name.starts_with("__") || lists.iter().any(|names| names.contains(&name))
}

/// Python's `getattr`, for an owner that is defined.
fn python_attribute(owner: &Value, name: &str) -> Outcome<Option<Value>> {
    let is_method = match kind_of(owner) {
        _ if name.starts_with("__") => return unsure(),
        PyKind::Dict if DICT_CHANGERS.contains(&name) => return Ok(Some(Value::UNDEFINED)),
        PyKind::Opaque(Opaque::Namespace(_)) => return owner.get_attr(name).map(Some),
        PyKind::Dict => DICT_METHODS.contains(&name),
        PyKind::Str(_) => STR_METHODS.contains(&name),
        PyKind::List => matches!(name, "copy" | "count" | "index"),
        PyKind::Tuple => matches!(name, "count" | "index"),
        PyKind::None | PyKind::Opaque(Opaque::Method) => false,
        other if other.is_number() && !OTHER_ATTRIBUTES.contains(&name) => false,
        _ => return unsure(),
    };
    Ok(is_method.then(|| Value::from_object(Opaque::Method)))
}

/// `owner.name`, which prefers an attribute to an item.
pub fn attribute(args: &[Value]) -> Outcome {
    let (owner, name) = (&args[0], args[1].as_str().unwrap_or_default());
    if owner.is_undefined() {
        return fails(format!("an undefined value has no {name}"));
    }
    attribute_or_item(owner, name)
}

/// For an owner that is defined.
pub fn attribute_or_item(owner: &Value, name: &str) -> Outcome {
    python_attribute(owner, name)?.map_or_else(|| owner.get_attr(name), Ok)
}

/// `owner[key]`, which prefers an item to an attribute.
pub fn item(owner: &Value, key: &Value) -> Outcome {
    let (kind, key_kind) = (kind_of(owner), kind_of(key));
    let found = match (kind, key_kind.int()) {
        (PyKind::Undefined, _) => return fails("an undefined value has no items"),
        (PyKind::Dict, _) => member_of(owner, key)?,
        (PyKind::List | PyKind::Tuple | PyKind::Str(_), Some(index)) => {
            let index = i64::try_from(index).or_else(|_| unsure())?;
            spend(owner.as_str().map_or(0, str::len))?;
            return owner.get_item(&index.into());
        }
        (PyKind::Opaque(Opaque::Namespace(_) | Opaque::Method), _) if key_kind.is_plain() => None,
        _ if kind.is_plain() && key_kind.is_plain() => None,
        _ => return unsure(),
    };
    match (found, key.as_str()) {
        (None, Some(name)) => Ok(python_attribute(owner, name)?.unwrap_or_default()),
        (found, _) => Ok(found.unwrap_or_default()),
    }
}

/// `whole[start:stop:step]`
pub fn slice(args: &[Value]) -> Outcome {
    let whole = &args[0];
    match kind_of(whole) {
        PyKind::Str(text) => {
            let (first, step, count) = positions(text.chars().count(), &args[1..])?;
            if step == 1 {
                let rest = &text[byte_offset(text, first)..];
                return claimed(&rest[..byte_offset(rest, count)]);
            }
            claim(text.len())?;
            let characters: Vec<char> = text.chars().collect();
            let picked = (0..count).map(|n| characters[position(first, step, n)]);
            Ok(picked.collect::<String>().into())
        }
        PyKind::List | PyKind::Tuple => {
            let (first, step, count) = positions(whole.len().unwrap_or(0), &args[1..])?;
            claim_items(count)?;
            let picked = (0..count).map(|n| whole.get_item_by_index(position(first, step, n)));
            Ok(sequence_like(whole, picked.collect::<Outcome<_>>()?))
        }
        other if other.is_plain() => fails(format!("cannot slice {}", other.name())),
        _ => unsure(),
    }
}

fn byte_offset(text: &str, characters: usize) -> usize {
    let mut rest = text.chars();
    if characters > 0 {
        rest.nth(characters - 1);
    }
    text.len() - rest.as_str().len()
}

fn position(first: usize, step: isize, steps: usize) -> usize {
    first.wrapping_add_signed(step * steps as isize)
}

/// The first position of a slice, its step, and how many positions it has.
fn positions(length: usize, bounds: &[Value]) -> Outcome<(usize, isize, usize)> {
    let bound = |at: usize| match kind_of(&bounds[at]) {
        PyKind::None => Ok(None),
        other => (other.int().and_then(|n| i32::try_from(n).ok()))
            .map_or_else(unsure, |n| Ok(Some(n as isize))),
    };
    let (length, step) = (length as isize, bound(2)?.unwrap_or(1));
    let (from, to) = match step {
        0 => return unsure(),
        1.. => (0, length),
        _ => (length - 1, -1),
    };
    let place = |n: isize| (if n < 0 { n + length } else { n }).clamp(from.min(to), from.max(to));
    let (first, end) = (bound(0)?.map_or(from, place), bound(1)?.map_or(to, place));
    let distance = ((end - first) * step.signum()).max(0).unsigned_abs();
    Ok((
        first.max(0).unsigned_abs(),
        step,
        distance.div_ceil(step.unsigned_abs()),
    ))
}

/// Something that minijinja iterates as Python does `value`, and whose length it knows.
pub fn iterable(value: &Value) -> Outcome {
    match kind_of(value) {
        PyKind::List | PyKind::Tuple | PyKind::Dict => Ok(value.clone()),
        PyKind::Str(text) | PyKind::Markup(text) => {
            spend(text.len().saturating_mul(ITEM_BYTES))?;
            Ok(text.chars().map(Value::from).collect::<Vec<_>>().into())
        }
        PyKind::Undefined => Ok(Vec::<Value>::new().into()),
        PyKind::Opaque(Opaque::View(items)) => Ok(items.clone()),
        PyKind::Opaque(Opaque::Generator(items)) => lock(items).take().unwrap_or_else(unsure),
        PyKind::Unknown => unsure(),
        other => fails(format!("cannot loop over {}", other.name())),
    }
}

pub fn listed(value: &Value) -> Outcome<Vec<Value>> {
    let items = iterable(value)?;
    claim_items(items.len().unwrap_or(0))?;
    Ok(items_of(&items).collect())
}
