//! Jinja2's tests. Each takes the value and then the test's arguments.

use minijinja::Value;

use super::comparing::{contains, equal, order};
use super::fault::{Outcome, unsure};
use super::kind::{Opaque, PyKind, kind_of};

pub type Predicate = fn(&[Value]) -> Outcome<bool>;

/// The test of this name, and how many arguments it takes beside the value.
pub fn predicate(name: &str) -> Option<(Predicate, usize)> {
    use PyKind::{Bool, Dict, Float, Int, List, Markup, Str, Tuple, Undefined};
    Some(match name {
        "defined" => (|args| Ok(!args[0].is_undefined()), 0),
        "undefined" => (|args| Ok(args[0].is_undefined()), 0),
        "none" => (|args| Ok(args[0].is_none()), 0),
        "string" => (|args| Ok(args[0].as_str().is_some()), 0),
        "boolean" => (|args| Ok(matches!(kind_of(&args[0]), Bool(_))), 0),
        "true" => (|args| Ok(matches!(kind_of(&args[0]), Bool(true))), 0),
        "false" => (|args| Ok(matches!(kind_of(&args[0]), Bool(false))), 0),
        "float" => (|args| Ok(matches!(kind_of(&args[0]), Float(_))), 0),
        "mapping" => (|args| Ok(matches!(kind_of(&args[0]), Dict)), 0),
        "integer" => (
            |args| {
                Ok(matches!(
                    kind_of(&args[0]),
                    Int(_) | PyKind::Opaque(Opaque::BigInt(_))
                ))
            },
            0,
        ),
        "number" => (
            |args| {
                let kind = kind_of(&args[0]);
                Ok(kind.is_number() || matches!(kind, PyKind::Opaque(Opaque::BigInt(_))))
            },
            0,
        ),
        "iterable" => (
            |args| match kind_of(&args[0]) {
                PyKind::Opaque(Opaque::View(_) | Opaque::Generator(_)) => Ok(true),
                kind => Ok(matches!(
                    kind,
                    Undefined | Str(_) | Markup(_) | List | Tuple | Dict
                )),
            },
            0,
        ),
        "sequence" => (
            |args| match kind_of(&args[0]) {
                PyKind::Opaque(Opaque::View(_)) => unsure(),
                kind => Ok(matches!(
                    kind,
                    Undefined | Str(_) | Markup(_) | List | Tuple | Dict
                )),
            },
            0,
        ),
        "odd" => (|args| is_multiple(&args[0], &2.into()).map(|even| !even), 0),
        "even" => (|args| is_multiple(&args[0], &2.into()), 0),
        "divisibleby" => (|args| is_multiple(&args[0], &args[1]), 1),
        "sameas" => (|args| is_same(&args[0], &args[1]), 1),
        "in" => (|args| contains(&args[1], &args[0]), 1),
        "eq" | "equalto" | "==" => (|args| equal(&args[0], &args[1]), 1),
        "ne" | "!=" => (|args| Ok(!equal(&args[0], &args[1])?), 1),
        "lt" | "lessthan" | "<" => (|args| Ok(order(&args[0], &args[1])?.is_lt()), 1),
        "le" | "<=" => (|args| Ok(order(&args[0], &args[1])?.is_le()), 1),
        "gt" | "greaterthan" | ">" => (|args| Ok(order(&args[0], &args[1])?.is_gt()), 1),
        "ge" | ">=" => (|args| Ok(order(&args[0], &args[1])?.is_ge()), 1),
        _ => return None,
    })
}

fn is_multiple(value: &Value, of: &Value) -> Outcome<bool> {
    let numbers = kind_of(value).int().zip(kind_of(of).int());
    let remainder = numbers.and_then(|(value, of)| value.checked_rem(of));
    remainder.map_or_else(unsure, |remainder| Ok(remainder == 0))
}

/// Only of `None`, `True` and `False` is there surely just one.
fn is_same(value: &Value, other: &Value) -> Outcome<bool> {
    match (kind_of(value), kind_of(other)) {
        (PyKind::Bool(left), PyKind::Bool(right)) => Ok(left == right),
        (PyKind::None, PyKind::None) => Ok(true),
        (_, PyKind::Bool(_) | PyKind::None) => Ok(false),
        _ => unsure(),
    }
}
