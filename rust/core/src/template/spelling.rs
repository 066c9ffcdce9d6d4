//! Values as Python's `str` and `repr` spell them.

use std::sync::LazyLock;

use minijinja::Value;
use regex_syntax::hir::{Class, ClassUnicodeRange, HirKind};

use super::bounds::{check_size, spend_slowly};
use super::dict::pairs_of;
use super::fault::{Outcome, unsure};
use super::kind::{Opaque, PyKind, items_of, kind_of};

/// Python 3.10 has Unicode 13. Whether a later character is printable depends on the version.
static SETTLED: LazyLock<Vec<ClassUnicodeRange>> = LazyLock::new(|| class(r"\p{Age=13.0}"));
static UNPRINTABLE: LazyLock<Vec<ClassUnicodeRange>> = LazyLock::new(|| class(r"[\p{C}\p{Z}]"));

fn class(pattern: &str) -> Vec<ClassUnicodeRange> {
    match regex_syntax::parse(pattern).map(|parsed| parsed.into_kind()) {
        Ok(HirKind::Class(Class::Unicode(class))) => class.ranges().to_vec(),
        _ => unreachable!("{pattern} is a class"),
    }
}

fn is_in(class: &[ClassUnicodeRange], character: char) -> bool {
    let at = class.partition_point(|range| range.end() < character);
    class
        .get(at)
        .is_some_and(|range| range.start() <= character)
}

/// Appends `str(value)`, unless `out` grows beyond `limit` bytes.
pub fn write_str(out: &mut String, value: &Value, limit: usize) -> Outcome<()> {
    match kind_of(value) {
        PyKind::Str(text) | PyKind::Markup(text) => out.push_str(text),
        PyKind::Undefined => {}
        _ => {
            let before = out.len();
            write_repr(out, value, limit)?;
            spend_slowly(out.len() - before)?;
        }
    }
    check_size(out.len(), limit)
}

fn write_repr(out: &mut String, value: &Value, limit: usize) -> Outcome<()> {
    match kind_of(value) {
        PyKind::Undefined => out.push_str("Undefined"),
        PyKind::None => out.push_str("None"),
        PyKind::Bool(truth) => out.push_str(if truth { "True" } else { "False" }),
        PyKind::Int(number) => out.push_str(&number.to_string()),
        PyKind::Opaque(Opaque::BigInt(digits)) => out.push_str(digits),
        PyKind::Float(number) => out.push_str(&float_repr(number)),
        PyKind::Str(text) => write_quoted(out, text)?,
        PyKind::List => write_items(out, value, ("[", "]"), limit)?,
        PyKind::Tuple if value.len() == Some(1) => write_items(out, value, ("(", ",)"), limit)?,
        PyKind::Tuple => write_items(out, value, ("(", ")"), limit)?,
        PyKind::Dict => {
            out.push('{');
            for (at, (key, member)) in pairs_of(value).enumerate() {
                out.push_str(if at > 0 { ", " } else { "" });
                write_repr(out, &key, limit)?;
                out.push_str(": ");
                write_repr(out, &member, limit)?;
            }
            out.push('}');
        }
        PyKind::Markup(_) | PyKind::Opaque(_) | PyKind::Unknown => return unsure(),
    }
    check_size(out.len(), limit)
}

fn write_items(out: &mut String, list: &Value, ends: (&str, &str), limit: usize) -> Outcome<()> {
    out.push_str(ends.0);
    for (at, item) in items_of(list).enumerate() {
        out.push_str(if at > 0 { ", " } else { "" });
        write_repr(out, &item, limit)?;
    }
    out.push_str(ends.1);
    Ok(())
}

fn write_quoted(out: &mut String, text: &str) -> Outcome<()> {
    let needs_double = text.contains('\'') && !text.contains('"');
    let quote = if needs_double { '"' } else { '\'' };
    out.push(quote);
    for character in text.chars() {
        match character {
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ if character == quote || character == '\\' => out.extend(['\\', character]),
            ' '..='~' => out.push(character),
            _ if !is_in(&SETTLED, character) => return unsure(),
            _ if !is_in(&UNPRINTABLE, character) => out.push(character),
            _ => out.push_str(&match u32::from(character) {
                code @ ..=0xff => format!("\\x{code:02x}"),
                code @ ..=0xffff => format!("\\u{code:04x}"),
                code => format!("\\U{code:08x}"),
            }),
        }
    }
    out.push(quote);
    Ok(())
}

pub fn float_repr(number: f64) -> String {
    // serde_json picks the same shortest digits as Python. Rust's own differ at exact ties.
    let Some(shortest) = serde_json::Number::from_f64(number.abs()) else {
        return number.to_string().to_lowercase();
    };
    let sign = if number.is_sign_negative() { "-" } else { "" };
    if number == 0.0 {
        return format!("{sign}0.0");
    }
    let shortest = shortest.to_string();
    let (mantissa, power) = shortest.split_once('e').unwrap_or((&shortest, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let padded = format!("{whole}{fraction}");
    let leading_zeros = padded.len() - padded.trim_start_matches('0').len();
    let digits = padded.trim_matches('0');
    let exponent = power.parse().unwrap_or(0) + whole.len() as i32 - leading_zeros as i32 - 1;
    match exponent {
        -4..0 => format!("{sign}0.{}{digits}", "0".repeat((-exponent - 1) as usize)),
        0..16 => {
            let point = exponent as usize + 1;
            let digits = format!("{digits:0<width$}", width = point + 1);
            format!("{sign}{}.{}", &digits[..point], &digits[point..])
        }
        _ if digits.len() == 1 => format!("{sign}{digits}e{exponent:+03}"),
        _ => format!("{sign}{}.{}e{exponent:+03}", &digits[..1], &digits[1..]),
    }
}
