//! One `--where` test.

use std::cmp::Ordering;

use serde::Deserialize;

use crate::read::{Kind, Record};

#[derive(Clone, Copy, Debug, Deserialize)]
enum Operator {
    #[serde(rename = "=")]
    Equal,
    #[serde(rename = "!=")]
    NotEqual,
    #[serde(rename = "<")]
    Less,
    #[serde(rename = "<=")]
    LessOrEqual,
    #[serde(rename = ">")]
    Greater,
    #[serde(rename = ">=")]
    GreaterOrEqual,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Condition {
    /// An index into the fields read.
    field: usize,
    operator: Operator,
    value: String,
    /// Whether `value` was written as a number, and is compared as one.
    numeric: bool,
}

impl Condition {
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
