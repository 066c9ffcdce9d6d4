//! What a condition asks of one field's value.

use std::cmp::Ordering;

use glob::Pattern;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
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

impl Operator {
    pub fn is_order(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }

    /// The operator that `text` starts with, and what follows it.
    pub fn starting(text: &str) -> Option<(Self, &str)> {
        OPERATORS
            .iter()
            .find_map(|&(spelling, operator)| Some((operator, text.strip_prefix(spelling)?)))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    pub text: String,
    pub is_quoted: bool,
    /// Whether it was written as a number, and is compared as one.
    is_number: bool,
}

impl Value {
    pub fn new(written: &str) -> Self {
        let inside = |quote| written.strip_prefix(quote)?.strip_suffix(quote);
        let quoted = inside('"').or(inside('\''));
        Self {
            text: quoted.unwrap_or(written).into(),
            is_quoted: quoted.is_some(),
            is_number: is_decimal(written),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Compare(Operator, Value),
    In(Vec<Value>),
    NotIn(Vec<Value>),
    Glob(Pattern),
}

impl Test {
    /// `found` is text, or a number or boolean as its text.
    pub fn holds(&self, found: &[u8]) -> bool {
        match self {
            Self::Compare(operator, value) => compares(found, *operator, value),
            Self::In(values) => values.iter().any(|it| compares(found, Operator::Equal, it)),
            Self::NotIn(values) => values
                .iter()
                .all(|it| compares(found, Operator::NotEqual, it)),
            Self::Glob(pattern) => str::from_utf8(found).is_ok_and(|text| pattern.matches(text)),
        }
    }
}

fn compares(found: &[u8], operator: Operator, value: &Value) -> bool {
    let order = if value.is_number {
        let number = str::from_utf8(found.trim_ascii()).ok();
        match number.filter(|number| number.parse::<f64>().is_ok()) {
            Some(number) => compare_numbers(number, &value.text),
            // Words have no order against a number, but they do differ from it.
            None => return operator == Operator::NotEqual && !found.is_empty(),
        }
    } else if is_boolean(found) && is_boolean(value.text.as_bytes()) {
        // JSON, Python and spreadsheets each spell these in their own case.
        let wanted = value.text.as_bytes().to_ascii_lowercase();
        Some(found.to_ascii_lowercase().cmp(&wanted))
    } else {
        Some(found.cmp(value.text.as_bytes()))
    };
    order.is_some_and(|order| match operator {
        Operator::Equal => order.is_eq(),
        Operator::NotEqual => order.is_ne(),
        Operator::Less => order.is_lt(),
        Operator::LessOrEqual => order.is_le(),
        Operator::Greater => order.is_gt(),
        Operator::GreaterOrEqual => order.is_ge(),
    })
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
