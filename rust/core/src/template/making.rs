//! The containers that a template makes.
//!
//! Dropping, comparing and printing all recurse. So nothing may nest without limit, and no
//! container may hold a namespace, through which it could come to hold itself.

use std::sync::{Arc, Mutex};

use minijinja::Value;
use minijinja::value::Tuple;

use super::bounds::{ITEM_BYTES, claim_items, refund, spend};
use super::dict::{dict_of, pairs_of};
use super::fault::{Outcome, fails, unsure};
use super::json_reader::MAX_JSON_DEPTH;
use super::kind::{Opaque, PyKind, int_value, items_of, kind_of};
use crate::base::locking::lock;

const MAX_DEPTH: usize = MAX_JSON_DEPTH + 16;
/// A namespace is scanned for each look-up.
const MAX_MEMBERS: usize = 64;
/// The limit of Jinja2's sandbox.
const MAX_RANGE: i128 = 100_000;

pub fn check_storable(value: &Value) -> Outcome<()> {
    check_nesting(value, 0)
}

fn check_nesting(value: &Value, depth: usize) -> Outcome<()> {
    spend(ITEM_BYTES)?;
    match kind_of(value) {
        _ if depth > MAX_DEPTH => unsure(),
        PyKind::List | PyKind::Tuple => {
            items_of(value).try_for_each(|item| check_nesting(&item, depth + 1))
        }
        PyKind::Dict => pairs_of(value).try_for_each(|(_, item)| check_nesting(&item, depth + 1)),
        PyKind::Opaque(Opaque::Namespace(_) | Opaque::View(_) | Opaque::Generator(_)) => unsure(),
        _ => Ok(()),
    }
}

pub fn list(items: &[Value]) -> Outcome {
    items.iter().try_for_each(check_storable)?;
    Ok(items.to_vec().into())
}

pub fn tuple(items: &[Value]) -> Outcome {
    items.iter().try_for_each(check_storable)?;
    Ok(Tuple::from(items).into())
}

/// From keys and values in turn.
pub fn dict(args: &[Value]) -> Outcome {
    let mut pairs = Vec::new();
    for [key, member] in args.as_chunks().0 {
        match kind_of(key) {
            PyKind::Str(name) => spend(name.len() + ITEM_BYTES)?,
            PyKind::Int(_) => spend(ITEM_BYTES)?,
            _ => return unsure(),
        }
        check_storable(member)?;
        pairs.push((key.clone(), member.clone()));
    }
    Ok(dict_of(pairs))
}

/// `dict(base, **more)`
pub fn merged(args: &[Value]) -> Outcome {
    let are_dicts = args.iter().all(|arg| matches!(kind_of(arg), PyKind::Dict));
    if !are_dicts || items_of(&args[1]).any(|key| key.as_str().is_none()) {
        return unsure();
    }
    let pairs = args.iter().flat_map(pairs_of);
    dict(&pairs.flat_map(<[Value; 2]>::from).collect::<Vec<_>>())
}

/// From names and values in turn.
pub fn namespace(args: &[Value]) -> Outcome {
    claim_items(args.len() + 4)?;
    let namespace = Value::from_object(Opaque::Namespace(Mutex::default()));
    for [name, member] in args.as_chunks().0 {
        store(&namespace, name, member)?;
    }
    Ok(namespace)
}

/// `{% set namespace.name = member %}`
pub fn assign(args: &[Value]) -> Outcome {
    store(&args[0], &args[1], &args[2])?;
    Ok(().into())
}

fn store(namespace: &Value, name: &Value, member: &Value) -> Outcome<()> {
    let PyKind::Opaque(Opaque::Namespace(members)) = kind_of(namespace) else {
        return fails("only a namespace's attributes can be set");
    };
    let is_private = name.as_str().is_some_and(|name| name.starts_with('_'));
    if is_private || matches!(kind_of(member), PyKind::Opaque(Opaque::Namespace(_))) {
        return unsure();
    }
    let mut members = lock(members);
    if members.len() > MAX_MEMBERS {
        return unsure();
    }
    match members
        .iter_mut()
        .find(|(own, _)| own.as_str() == name.as_str())
    {
        Some((_, old)) => refund(bytes_freed(std::mem::replace(old, member.clone()))),
        None => members.push((name.clone(), member.clone())),
    }
    Ok(())
}

/// A template that grows a string or a list in a loop allocates far more than it ever holds.
fn bytes_freed(value: Value) -> usize {
    // A short string lies in the value itself.
    let is_long = value.as_str().is_some_and(|text| text.len() > ITEM_BYTES);
    let text = is_long.then(|| value.to_str()).flatten();
    let items = value.downcast_object::<Vec<Value>>();
    drop(value);
    match (text, items) {
        (Some(text), _) if Arc::strong_count(&text) == 1 => text.len(),
        (_, Some(items)) if Arc::strong_count(&items) == 1 => items.len() * ITEM_BYTES,
        _ => 0,
    }
}

pub fn range(args: &[Value]) -> Outcome {
    let narrow = |arg| i64::try_from(kind_of(arg).int()?).ok().map(i128::from);
    let numbers: Option<Vec<_>> = args.iter().map(narrow).collect();
    let (start, stop, step) = match numbers.as_deref() {
        Some(&[stop]) => (0, stop, 1),
        Some(&[start, stop]) => (start, stop, 1),
        Some(&[start, stop, step]) if step != 0 => (start, stop, step),
        _ => return unsure(),
    };
    let distance = ((stop - start) * step.signum()).max(0);
    let count = (distance + step.abs() - 1) / step.abs();
    if count > MAX_RANGE {
        return fails(format!("a range has at most {MAX_RANGE} numbers"));
    }
    let numbers = move || (0..count as u32).map(move |n| int_value(start + step * i128::from(n)));
    Ok(Value::from_object(Opaque::View(Value::make_iterable(
        numbers,
    ))))
}
