//! Python's `==`, `<` and `in`.

use std::cmp::Ordering;

use minijinja::Value;

use super::bounds::{ITEM_BYTES, spend};
use super::dict::pairs_of;
use super::fault::{Outcome, fails, unsure};
use super::kind::{Opaque, PyKind, items_of, kind_of};

/// Comparing bytes is about this much quicker than making them.
const BYTES_PER_SPENT: usize = 16;

pub fn equal(left: &Value, right: &Value) -> Outcome<bool> {
    use PyKind::{Dict, List, Tuple, Undefined};
    if let (Some(left), Some(right)) = (left.as_str(), right.as_str()) {
        spend(left.len().min(right.len()) / BYTES_PER_SPENT)?;
        return Ok(left == right);
    }
    match (kind_of(left), kind_of(right)) {
        (Undefined, Undefined) | (PyKind::None, PyKind::None) => Ok(true),
        (List, List) | (Tuple, Tuple) => {
            Ok(left.len() == right.len() && first_difference(left, right)?.is_none())
        }
        (Dict, Dict) => Ok(left.len() == right.len() && has_all_members(left, right)?),
        (left, right) if left.is_number() && right.is_number() => {
            Ok(order_numbers(left, right)?.is_eq())
        }
        (left, right) if left.is_plain() && right.is_plain() => Ok(false),
        _ => unsure(),
    }
}

fn first_difference(left: &Value, right: &Value) -> Outcome<Option<(Value, Value)>> {
    for (left, right) in items_of(left).zip(items_of(right)) {
        spend(ITEM_BYTES)?;
        if !equal(&left, &right)? {
            return Ok(Some((left, right)));
        }
    }
    Ok(None)
}

fn has_all_members(dict: &Value, other: &Value) -> Outcome<bool> {
    for (key, member) in pairs_of(other) {
        spend(ITEM_BYTES)?;
        match member_of(dict, &key)? {
            Some(own) if equal(&own, &member)? => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}

pub fn member_of(dict: &Value, key: &Value) -> Outcome<Option<Value>> {
    match kind_of(key) {
        PyKind::Str(name) => spend(name.len())?,
        PyKind::Int(_) => {}
        PyKind::None | PyKind::Undefined => return Ok(None),
        _ => return unsure(),
    }
    Ok(dict.as_object().and_then(|dict| dict.get_value(key)))
}

pub fn order(left: &Value, right: &Value) -> Outcome<Ordering> {
    use PyKind::{List, Str, Tuple};
    match (kind_of(left), kind_of(right)) {
        (Str(left), Str(right)) => {
            spend(left.len().min(right.len()) / BYTES_PER_SPENT)?;
            Ok(left.cmp(right))
        }
        (List, List) | (Tuple, Tuple) => match first_difference(left, right)? {
            Some((left, right)) => order(&left, &right),
            None => Ok(left.len().cmp(&right.len())),
        },
        (left, right) if left.is_number() && right.is_number() => order_numbers(left, right),
        (left, right) if left.is_plain() && right.is_plain() => fails(format!(
            "cannot compare {} with {}",
            left.name(),
            right.name()
        )),
        _ => unsure(),
    }
}

/// NaN is left to Python, where within a list it may equal itself.
fn order_numbers(left: PyKind, right: PyKind) -> Outcome<Ordering> {
    if let (Some(left), Some(right)) = (left.int(), right.int()) {
        return Ok(left.cmp(&right));
    }
    let floats = left.exact_float().zip(right.exact_float());
    floats
        .and_then(|(left, right)| left.partial_cmp(&right))
        .map_or_else(unsure, Ok)
}

pub fn contains(whole: &Value, part: &Value) -> Outcome<bool> {
    match (kind_of(whole), kind_of(part)) {
        (PyKind::Str(whole), PyKind::Str(part)) => {
            spend((whole.len() + part.len()) / BYTES_PER_SPENT)?;
            Ok(whole.contains(part))
        }
        (PyKind::Undefined, _) => Ok(false),
        (PyKind::Dict, _) => Ok(member_of(whole, part)?.is_some()),
        (PyKind::List | PyKind::Tuple, _) => has_item(whole, part),
        (PyKind::Opaque(Opaque::View(items)), PyKind::Str(_) | PyKind::Int(_)) => {
            has_item(items, part)
        }
        (whole, part) if whole.is_plain() && part.is_plain() => fails(format!(
            "cannot look for {} in {}",
            part.name(),
            whole.name()
        )),
        _ => unsure(),
    }
}

fn has_item(list: &Value, wanted: &Value) -> Outcome<bool> {
    for item in items_of(list) {
        spend(ITEM_BYTES)?;
        if equal(&item, wanted)? {
            return Ok(true);
        }
    }
    Ok(false)
}
