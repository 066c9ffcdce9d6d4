//! Jinja2's filters of lists and dicts. Each takes the value and then its arguments.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Mutex;

use minijinja::Value;
use minijinja::value::Tuple;

use super::access::{item, iterable, listed};
use super::bounds::{ITEM_BYTES, claim_items, claimed, spend, value_limit};
use super::comparing::order;
use super::dict::pairs_of;
use super::fault::{Outcome, Stop, fails, unsure};
use super::kind::{Opaque, PyKind, items_of, kind_of};
use super::making::check_storable;
use super::predicates::predicate;
use super::scalars::{given, is_set};
use super::spelling::write_str;
use super::strings::{settled_case, str_argument};

/// The items are made at once. Python makes them on demand, so it may never meet an error here.
pub fn generator(items: Outcome<Vec<Value>>) -> Outcome {
    match items {
        Ok(items) => Ok(deferred(Ok(items.into()))),
        Err(error) if Stop::of(&error) == Stop::Certain => unsure(),
        Err(error) => Err(error),
    }
}

fn deferred(items: Outcome) -> Value {
    Value::from_object(Opaque::Generator(Mutex::new(Some(items))))
}

/// To `map` and `select`, all that is false is empty.
pub fn listed_if_true(value: &Value) -> Outcome<Vec<Value>> {
    if value.is_true() {
        listed(value)
    } else {
        Ok(Vec::new())
    }
}

pub fn item_pairs(dict: &Value) -> Outcome<Vec<Value>> {
    claim_items(4 * dict.len().unwrap_or(0))?;
    let pairs = pairs_of(dict).map(|(key, member)| Tuple::from([key, member]).into());
    Ok(pairs.collect())
}

pub fn items(args: &[Value]) -> Outcome {
    match kind_of(&args[0]) {
        PyKind::Dict => generator(item_pairs(&args[0])),
        PyKind::Undefined => generator(Ok(Vec::new())),
        other => Ok(deferred(fails(format!("{} has no items", other.name())))),
    }
}

/// Follows a path such as `function.name`.
fn follow(value: &Value, path: Option<&Value>) -> Outcome {
    let Some(path) = path else {
        return Ok(value.clone());
    };
    if path.is_integer() {
        return item(value, path);
    }
    str_argument(path)?
        .split('.')
        .try_fold(value.clone(), |value, part| {
            if part.is_empty() || !part.starts_with(char::is_numeric) && part.is_ascii() {
                return item(&value, &part.into());
            }
            item(&value, &part.parse::<u32>().or_else(|_| unsure())?.into())
        })
}

/// `map(attribute=path)`
pub fn map_attribute(args: &[Value]) -> Outcome {
    let mapped = |value: &Value| {
        let found = follow(value, given(args, 1))?;
        check_storable(&found)?;
        Ok(found)
    };
    generator(listed_if_true(&args[0]).and_then(|all| all.iter().map(mapped).collect()))
}

/// `select` and its kin. After the path, if any, come a test's name and its arguments.
pub fn select(args: &[Value], by_path: bool, wanted: bool) -> Outcome {
    let (path, test) = if by_path {
        (given(args, 1), &args[2..])
    } else {
        (None, &args[1..])
    };
    let passes = |value: Value| {
        let [name, rest @ ..] = test else {
            return Ok(value.is_true());
        };
        match predicate(str_argument(name)?) {
            Some((test, arity)) if arity == rest.len() => test(&[&[value], rest].concat()),
            _ => unsure(),
        }
    };
    generator(listed_if_true(&args[0]).and_then(|all| {
        let mut kept = Vec::new();
        for value in all {
            if passes(follow(&value, path)?)? == wanted {
                kept.push(value);
            }
        }
        Ok(kept)
    }))
}

pub fn join(args: &[Value]) -> Outcome {
    let (mut separator, mut out) = (String::new(), String::new());
    write_str(
        &mut separator,
        args.get(1).unwrap_or(&Value::UNDEFINED),
        value_limit(),
    )?;
    spend(separator.len())?;
    for (at, value) in listed(&args[0])?.iter().enumerate() {
        out.push_str(if at > 0 { &separator } else { "" });
        write_str(&mut out, &follow(value, given(args, 2))?, value_limit())?;
    }
    claimed(out)
}

pub fn first(args: &[Value]) -> Outcome {
    Ok(items_of(&iterable(&args[0])?).next().unwrap_or_default())
}

pub fn last(args: &[Value]) -> Outcome {
    match kind_of(&args[0]) {
        PyKind::List | PyKind::Tuple | PyKind::Str(_) => item(&args[0], &(-1).into()),
        _ => unsure(),
    }
}

pub fn reverse(args: &[Value]) -> Outcome {
    match kind_of(&args[0]) {
        PyKind::Str(text) => claimed(text.chars().rev().collect::<String>()),
        PyKind::List | PyKind::Tuple => {
            generator(Ok(listed(&args[0])?.into_iter().rev().collect()))
        }
        _ => unsure(),
    }
}

fn sort_key(value: &Value, path: Option<&Value>, case_sensitive: bool) -> Outcome {
    let key = follow(value, path)?;
    match kind_of(&key) {
        PyKind::Str(text) if !case_sensitive => claimed(settled_case(text, &[])?.to_lowercase()),
        PyKind::Str(text) => spend(text.len()).map(|()| key.clone()),
        _ => Ok(key),
    }
}

fn sorted(values: Vec<Value>, key: impl Fn(&Value) -> Outcome, reverse: bool) -> Outcome {
    let keys = values.iter().map(key).collect::<Outcome<Vec<_>>>()?;
    // Only with keys of one kind is the order total, and no comparison can fail.
    let are_all = |test: fn(&Value) -> bool| keys.iter().all(test);
    if keys.len() > 1 && !are_all(|key| key.as_str().is_some()) && !are_all(Value::is_integer) {
        return unsure();
    }
    spend(keys.len() * ITEM_BYTES * keys.len().max(1).ilog2() as usize)?;
    let mut keyed: Vec<_> = keys.into_iter().zip(values).collect();
    keyed.sort_by(|(a, _), (b, _)| if reverse { b.cmp(a) } else { a.cmp(b) });
    Ok(keyed
        .into_iter()
        .map(|(_, value)| value)
        .collect::<Vec<_>>()
        .into())
}

/// With `reverse`, `case_sensitive` and `attribute`.
pub fn sort(args: &[Value]) -> Outcome {
    let path = given(args, 3);
    if path
        .and_then(Value::as_str)
        .is_some_and(|path| path.contains(','))
    {
        return unsure();
    }
    let key = |value: &Value| sort_key(value, path, is_set(args, 2));
    sorted(listed(&args[0])?, key, flag(args, 1)?)
}

/// With `case_sensitive`, `by` and `reverse`.
pub fn dictsort(args: &[Value]) -> Outcome {
    let side = match args.get(2).map_or(Some("key"), Value::as_str) {
        Some("key") => Value::from(0),
        Some("value") => Value::from(1),
        _ => return unsure(),
    };
    let key = |pair: &Value| sort_key(pair, Some(&side), is_set(args, 1));
    match kind_of(&args[0]) {
        PyKind::Dict => sorted(item_pairs(&args[0])?, key, flag(args, 3)?),
        other if other.is_plain() => fails(format!("{} has no items", other.name())),
        _ => unsure(),
    }
}

/// What `sorted` accepts for `reverse` depends on Python's version.
fn flag(args: &[Value], at: usize) -> Outcome<bool> {
    match args.get(at).map(kind_of) {
        None => Ok(false),
        Some(PyKind::Bool(truth)) => Ok(truth),
        Some(_) => unsure(),
    }
}

/// With `case_sensitive` and `attribute`.
pub fn unique(args: &[Value]) -> Outcome {
    generator(listed(&args[0]).and_then(|all| {
        let (mut seen, mut kept) = (HashSet::new(), Vec::new());
        for value in all {
            let key = sort_key(&value, given(args, 2), is_set(args, 1))?;
            if key.as_str().is_none() && !key.is_integer() {
                return unsure();
            }
            if seen.insert(key) {
                kept.push(value);
            }
        }
        Ok(kept)
    }))
}

/// `min` or `max`, with `case_sensitive` and `attribute`.
pub fn extreme(args: &[Value], wanted: Ordering) -> Outcome {
    let mut best: Option<(Value, Value)> = None;
    for value in listed(&args[0])? {
        let key = sort_key(&value, given(args, 2), is_set(args, 1))?;
        match &best {
            Some((best_key, _)) if order(&key, best_key)? != wanted => {}
            _ => best = Some((key, value)),
        }
    }
    Ok(best.map(|(_, value)| value).unwrap_or_default())
}
