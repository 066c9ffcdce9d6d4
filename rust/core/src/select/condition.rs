//! One `--where` test.

use std::cmp::Ordering;

use super::text::strip;
use crate::read::{Kind, Reading, Record};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug)]
enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// A spelling comes before any that it starts with.
const OPERATORS: [(&str, Operator); 7] = [
    (">=", Operator::GreaterOrEqual),
    ("<=", Operator::LessOrEqual),
    ("!=", Operator::NotEqual),
    ("==", Operator::Equal),
    ("=", Operator::Equal),
    ("<", Operator::Less),
    (">", Operator::Greater),
];

#[derive(Clone, Debug)]
pub struct Condition {
    /// An index into the fields read.
    field: usize,
    operator: Operator,
    value: String,
    /// Whether `value` was written as a number, and is compared as one.
    numeric: bool,
}

impl Condition {
    /// Adds the field that it tests to `reading`.
    pub fn parse(written: &str, reading: &mut Reading) -> Result<Self> {
        let Some((field, operator, value)) = take_apart(written) else {
            return Err(Error::Argument(format!(
                "--where takes FIELD, one of = != < <= > >=, and a value, as in 'score>=3', \
                 not {written:?}"
            )));
        };
        let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
        Ok(Self {
            field: reading.also_take(field),
            operator,
            value: inside('"').or(inside('\'')).unwrap_or(value).into(),
            numeric: is_decimal(value),
        })
    }

    pub fn matches(&self, record: &Record) -> bool {
        let (kind, found) = record.field(self.field);
        if !matches!(kind, Kind::Text | Kind::Number | Kind::Bool) {
            return false;
        }
        let is_number =
            || str::from_utf8(found.trim_ascii()).is_ok_and(|found| found.parse::<f64>().is_ok());
        // Words have no order against a number, but they do differ from it.
        if self.numeric
            && matches!(self.operator, Operator::NotEqual)
            && !found.is_empty()
            && !is_number()
        {
            return true;
        }
        let order = if self.numeric {
            str::from_utf8(found.trim_ascii())
                .ok()
                .and_then(|found| compare_numbers(found, &self.value))
        } else if is_boolean(found) && is_boolean(self.value.as_bytes()) {
            // JSON, Python and spreadsheets each spell these in their own case.
            Some(
                found
                    .to_ascii_lowercase()
                    .cmp(&self.value.as_bytes().to_ascii_lowercase()),
            )
        } else {
            Some(found.cmp(self.value.as_bytes()))
        };
        order.is_some_and(|order| match self.operator {
            Operator::Equal => order.is_eq(),
            Operator::NotEqual => order.is_ne(),
            Operator::Less => order.is_lt(),
            Operator::LessOrEqual => order.is_le(),
            Operator::Greater => order.is_gt(),
            Operator::GreaterOrEqual => order.is_ge(),
        })
    }
}

fn take_apart(written: &str) -> Option<(&str, Operator, &str)> {
    let (field, rest) = written.split_at(written.find(['<', '>', '=', '!'])?);
    let (operator, value) = OPERATORS
        .iter()
        .find_map(|&(spelling, operator)| Some((operator, rest.strip_prefix(spelling)?)))?;
    let (field, value) = (strip(field), strip(value));
    let is_value =
        !value.is_empty() && !value.starts_with(['<', '>', '=']) && !value.contains('\n');
    (is_value && !field.is_empty()).then_some((field, operator, value))
}

/// Words such as `inf` and `nan` parse as floats too, but are text here.
fn is_decimal(value: &str) -> bool {
    let is_numeral = |byte: u8| byte.is_ascii_digit() || b"+-.eE".contains(&byte);
    value.bytes().all(is_numeral) && value.parse::<f64>().is_ok()
}

fn is_boolean(text: &[u8]) -> bool {
    text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false")
}

/// Integers compare exactly, since 64-bit ids do not survive a float.
fn compare_numbers(left: &str, right: &str) -> Option<Ordering> {
    match (left.parse::<i128>(), right.parse::<i128>()) {
        (Ok(left), Ok(right)) => Some(left.cmp(&right)),
        _ => left.parse::<f64>().ok()?.partial_cmp(&right.parse().ok()?),
    }
}
