//! Jinja2's filters that make a string or a number. Each takes the value and then its arguments.

use minijinja::Value;

use super::bounds::{check_size, claim, claimed, spend_slowly, value_limit};
use super::fault::{Outcome, fails, too_large, unsure};
use super::json_writer::JsonStyle;
use super::kind::{Opaque, PyKind, int_value, items_of, kind_of};
use super::spelling::write_str;
use super::strings::{self, is_digits, is_space, lines, str_argument, str_method};

pub fn is_set(args: &[Value], at: usize) -> bool {
    args.get(at).is_some_and(Value::is_true)
}

/// An argument that is given, and is not `None`.
pub fn given(args: &[Value], at: usize) -> Option<&Value> {
    args.get(at).filter(|arg| !arg.is_none())
}

pub fn string(value: &Value) -> Outcome {
    if value.as_str().is_some() {
        return Ok(value.clone());
    }
    let mut text = String::new();
    write_str(&mut text, value, value_limit())?;
    claimed(text)
}

/// Calls a method of the value as a string.
pub fn as_method(name: &str, args: &[Value]) -> Outcome {
    let value = string(&args[0])?;
    match (kind_of(&value), str_method(name)) {
        (PyKind::Str(text), Some(method)) => method(&value, text, &args[1..]),
        _ => unsure(),
    }
}

pub fn trim(args: &[Value]) -> Outcome {
    match kind_of(&args[0]) {
        PyKind::Markup(text) if args.len() == 1 => {
            safe(&[claimed(strings::strip(text, &[], true, true)?)?])
        }
        _ => as_method("strip", args),
    }
}

pub fn safe(args: &[Value]) -> Outcome {
    let text = String::from(string(&args[0])?.as_str().unwrap_or_default());
    claim(text.len())?;
    Ok(Value::from_safe_string(text))
}

pub fn replace(args: &[Value]) -> Outcome {
    let mut strings = args[..3].iter().map(string).collect::<Outcome<Vec<_>>>()?;
    strings.extend(given(args, 3).cloned());
    as_method("replace", &strings)
}

pub fn title(args: &[Value]) -> Outcome {
    let starts_word_after = |c| is_space(c) || "-({[<".contains(c);
    strings::title(str_argument(&string(&args[0])?)?, &[], starts_word_after)
}

pub fn default(args: &[Value]) -> Outcome {
    if args[0].is_undefined() || (is_set(args, 2) && !args[0].is_true()) {
        return Ok(args.get(1).cloned().unwrap_or("".into()));
    }
    Ok(args[0].clone())
}

pub fn length(args: &[Value]) -> Outcome {
    let length = match kind_of(&args[0]) {
        PyKind::Undefined => Some(0),
        PyKind::Opaque(Opaque::View(items)) => items.len(),
        PyKind::Opaque(_) | PyKind::Unknown => None,
        _ => args[0].len(),
    };
    match length {
        Some(length) => Ok(length.into()),
        None => fails(format!("{} has no length", kind_of(&args[0]).name())),
    }
}

/// Python reads many more spellings of a number than these.
fn is_simple_number(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    text.len() < 16 && digits.splitn(2, '.').all(is_digits)
}

fn float_of(value: &Value) -> Outcome<Option<f64>> {
    match kind_of(value) {
        PyKind::None | PyKind::List | PyKind::Tuple | PyKind::Dict | PyKind::Str("") => Ok(None),
        PyKind::Str(text) if is_simple_number(text) => Ok(text.parse().ok()),
        other => other
            .exact_float()
            .map_or_else(unsure, |number| Ok(Some(number))),
    }
}

pub fn float(args: &[Value]) -> Outcome {
    let otherwise = || args.get(1).cloned().unwrap_or(0.0.into());
    Ok(float_of(&args[0])?.map_or_else(otherwise, Value::from))
}

pub fn int(args: &[Value]) -> Outcome {
    if let Some(number) = kind_of(&args[0]).int() {
        return Ok(int_value(number));
    }
    match float_of(&args[0])? {
        Some(number) if number.abs() < 1e30 => Ok(int_value(number as i128)),
        Some(_) => unsure(),
        None => Ok(args.get(1).cloned().unwrap_or(0.into())),
    }
}

pub fn abs(args: &[Value]) -> Outcome {
    match kind_of(&args[0]) {
        PyKind::Float(number) => Ok(number.abs().into()),
        other => (other.int().and_then(i128::checked_abs).map(int_value)).map_or_else(unsure, Ok),
    }
}

/// A string, or so many spaces.
fn indentation(width: &Value) -> Outcome<String> {
    let Some(count) = kind_of(width).int() else {
        return Ok(str_argument(width)?.into());
    };
    let count = usize::try_from(count.max(0)).or_else(|_| too_large())?;
    claim(count)?;
    Ok(" ".repeat(count))
}

pub fn indent(args: &[Value]) -> Outcome {
    let indentation = indentation(args.get(1).unwrap_or(&4.into()))?;
    let (first, blank) = (is_set(args, 2), is_set(args, 3));
    let mut out = String::new();
    for (at, line) in lines(&[str_argument(&args[0])?, "\n"].concat()).enumerate() {
        if at > 0 {
            out.push('\n');
        }
        if (at == 0 && first) || (at > 0 && (blank || !line.is_empty())) {
            out.push_str(&indentation);
        }
        out.push_str(line);
        check_size(out.len(), value_limit())?;
    }
    claimed(out)
}

/// transformers' own, with `ensure_ascii`, `indent`, `separators` and `sort_keys`.
pub fn tojson(args: &[Value]) -> Outcome {
    let indent = given(args, 2).map(indentation).transpose()?;
    let separators: Vec<_> = match given(args, 3) {
        None => Vec::new(),
        Some(pair) if pair.len() == Some(2) => items_of(pair).collect(),
        Some(_) => return unsure(),
    };
    let (after_item, after_key) = match &separators[..] {
        [item, key] => (str_argument(item)?, str_argument(key)?),
        _ if indent.is_some() => (",", ": "),
        _ => (", ", ": "),
    };
    let style = JsonStyle {
        ensure_ascii: is_set(args, 1),
        indent: indent.as_deref(),
        after_item,
        after_key,
        sort_keys: is_set(args, 4),
        limit: value_limit(),
        lenient: false,
    };
    let mut out = String::with_capacity(256);
    style.write(&mut out, &args[0], 0)?;
    spend_slowly(out.len())?;
    claimed(out)
}
