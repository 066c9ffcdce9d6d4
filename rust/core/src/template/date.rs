//! The date that a template sees.

use chrono::NaiveDate;
use minijinja::Value;

use super::bounds::claimed;
use super::fault::{Outcome, unsure};
use crate::{Error, Result};

pub const DEFAULT_DATE: &str = "2024-07-26";
/// The directives that chrono and every C library spell alike.
const PORTABLE: &str = "aAbBdeFHIjmMpSTyY%";

pub fn parse_date(text: &str) -> Result<NaiveDate> {
    let date = text.parse::<NaiveDate>().ok();
    // C libraries pad a year before 1000 in different ways.
    date.filter(|date| date.to_string() == text && text.starts_with(|c| matches!(c, '1'..='9')))
        .ok_or_else(|| Error::Argument(format!("a template's date is YYYY-MM-DD, not {text:?}")))
}

pub fn strftime(date: NaiveDate, args: &[Value]) -> Outcome {
    let [format] = args else { return unsure() };
    let Some(format) = format.as_str().filter(|format| is_portable(format)) else {
        return unsure();
    };
    let midnight = date.and_time(chrono::NaiveTime::MIN);
    claimed(midnight.format(format).to_string())
}

fn is_portable(format: &str) -> bool {
    let mut characters = format.chars();
    while characters.any(|character| character == '%') {
        if !characters
            .next()
            .is_some_and(|next| PORTABLE.contains(next))
        {
            return false;
        }
    }
    format.len() < 1000 && !format.contains('\0')
}
