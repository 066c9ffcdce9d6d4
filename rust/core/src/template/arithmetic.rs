//! Python's arithmetic, on strings and lists too.

use minijinja::Value;
use minijinja::value::Tuple;

use super::bounds::{claim, claim_items, claimed, spend_slowly, value_limit};
use super::fault::{Outcome, fails, too_large, unsure};
use super::kind::{PyKind, int_value, items_of, kind_of};
use super::spelling::write_str;

/// A whole chain of `+`, so that its strings are copied once.
pub fn add(terms: &[Value]) -> Outcome {
    let plain_length = |term: &Value| term.as_str().filter(|_| !term.is_safe()).map(str::len);
    if let Some(length) = terms.iter().map(plain_length).sum() {
        claim(length)?;
        let mut sum = String::with_capacity(length);
        sum.extend(terms.iter().filter_map(Value::as_str));
        return Ok(sum.into());
    }
    let mut sum = add_two(&terms[0], &terms[1])?;
    for term in &terms[2..] {
        sum = add_two(&sum, term)?;
    }
    Ok(sum)
}

fn add_two(left: &Value, right: &Value) -> Outcome {
    use PyKind::{List, Markup, Str, Tuple};
    let markup = |text: String| {
        claim(text.len())?;
        spend_slowly(text.len())?;
        Ok(Value::from_safe_string(text))
    };
    match (kind_of(left), kind_of(right)) {
        (Str(left), Str(right)) => claimed([left, right].concat()),
        (Str(left), Markup(right)) => markup(escaped(left) + right),
        (Markup(left), Str(right)) => markup([left, &escaped(right)].concat()),
        (Markup(left), Markup(right)) => markup([left, right].concat()),
        (List, List) | (Tuple, Tuple) => {
            claim_items(left.len().unwrap_or(0) + right.len().unwrap_or(0))?;
            Ok(sequence_like(
                left,
                items_of(left).chain(items_of(right)).collect(),
            ))
        }
        (left, right) => calculate("add", left, right, i128::checked_add, |a, b| Some(a + b)),
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('\'', "&#39;")
        .replace('"', "&#34;")
}

pub fn sequence_like(model: &Value, items: Vec<Value>) -> Value {
    if model.is_tuple() {
        Tuple::new(items).into()
    } else {
        items.into()
    }
}

/// Where an operation gives `None`, Python goes beyond 128 bits or words an error.
fn calculate(
    verb: &str,
    left: PyKind,
    right: PyKind,
    on_ints: impl Fn(i128, i128) -> Option<i128>,
    on_floats: impl Fn(f64, f64) -> Option<f64>,
) -> Outcome {
    let result = if let (Some(left), Some(right)) = (left.int(), right.int()) {
        on_ints(left, right).map(int_value)
    } else if left.is_number() && right.is_number() {
        let floats = left.exact_float().zip(right.exact_float());
        floats.and_then(|(a, b)| on_floats(a, b)).map(Value::from)
    } else if left.is_plain() && right.is_plain() {
        return fails(format!(
            "cannot {verb} {} and {}",
            left.name(),
            right.name()
        ));
    } else {
        None
    };
    result.map_or_else(unsure, Ok)
}

/// A whole chain of `~`.
pub fn concat(parts: &[Value]) -> Outcome {
    let known: usize = parts.iter().filter_map(Value::as_str).map(str::len).sum();
    let mut text = String::with_capacity(known.min(value_limit()));
    for part in parts {
        write_str(&mut text, part, value_limit())?;
    }
    claimed(text)
}

pub fn subtract(args: &[Value]) -> Outcome {
    let (left, right) = (kind_of(&args[0]), kind_of(&args[1]));
    calculate("subtract", left, right, i128::checked_sub, |a, b| {
        Some(a - b)
    })
}

pub fn multiply(args: &[Value]) -> Outcome {
    let (left, right) = (kind_of(&args[0]), kind_of(&args[1]));
    let repeats = |kind| matches!(kind, PyKind::Str(_) | PyKind::List | PyKind::Tuple);
    match (left.int(), right.int()) {
        (_, Some(times)) if repeats(left) => repeat(&args[0], times),
        (Some(times), _) if repeats(right) => repeat(&args[1], times),
        _ => calculate("multiply", left, right, i128::checked_mul, |a, b| {
            Some(a * b)
        }),
    }
}

fn repeat(value: &Value, times: i128) -> Outcome {
    let Ok(times) = isize::try_from(times) else {
        return unsure();
    };
    let times = times.max(0).unsigned_abs();
    if let Some(text) = value.as_str() {
        claim(text.len().saturating_mul(times))?;
        return Ok(text.repeat(times).into());
    }
    let items: Vec<_> = items_of(value).collect();
    let count = items.len().saturating_mul(times);
    claim_items(count.max(items.len()))?;
    Ok(sequence_like(
        value,
        items.iter().cycle().take(count).cloned().collect(),
    ))
}

pub fn divide(args: &[Value]) -> Outcome {
    match (
        kind_of(&args[0]).exact_float(),
        kind_of(&args[1]).exact_float(),
    ) {
        (Some(left), Some(right)) if right != 0.0 => Ok((left / right).into()),
        _ => unsure(),
    }
}

/// Rounded towards minus infinity.
fn floor_quotient(left: i128, right: i128) -> Option<i128> {
    let quotient = left.checked_div(right)?;
    let was_rounded_up = left % right != 0 && (left < 0) != (right < 0);
    Some(quotient - i128::from(was_rounded_up))
}

pub fn floor_divide(args: &[Value]) -> Outcome {
    let (left, right) = (kind_of(&args[0]), kind_of(&args[1]));
    calculate("divide", left, right, floor_quotient, |_, _| None)
}

pub fn remainder(args: &[Value]) -> Outcome {
    let (left, right) = (kind_of(&args[0]), kind_of(&args[1]));
    if let PyKind::Str(_) = left {
        return unsure();
    }
    let on_ints = |a: i128, b| a.checked_sub(floor_quotient(a, b)?.checked_mul(b)?);
    calculate("divide", left, right, on_ints, |_, _| None)
}

/// Jinja2 loses the parentheses around a negative base, so that is left to it.
pub fn power(args: &[Value]) -> Outcome {
    let (Some(base @ 0..), Some(exponent @ 0..)) =
        (kind_of(&args[0]).int(), kind_of(&args[1]).int())
    else {
        return unsure();
    };
    if base > 1 && exponent / 8 > value_limit() as i128 {
        return too_large();
    }
    let result = u32::try_from(exponent)
        .ok()
        .and_then(|n| base.checked_pow(n));
    result.map(int_value).map_or_else(unsure, Ok)
}

pub fn negate(args: &[Value]) -> Outcome {
    match kind_of(&args[0]) {
        PyKind::Float(number) => Ok((-number).into()),
        other => (other.int().and_then(i128::checked_neg).map(int_value)).map_or_else(unsure, Ok),
    }
}
