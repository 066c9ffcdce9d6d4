//! One `--where`. A lone comparison needs no quotes, whatever its field and value hold:
//! `title=War and Peace`, `size (kb)>3`. Anything more is read by `grammar`.

use super::comparison::{Operator, Test, Value};
use super::expression::{Comparison, Expression};
use super::grammar::{self, Expected, after_connective, after_in};
use super::text::{is_space, strip};
use crate::read::{Reading, Record};
use crate::{Error, Result};

const OPERATOR_SIGNS: [char; 4] = ['<', '>', '=', '~'];

#[derive(Clone, Debug)]
pub struct Condition {
    pub written: String,
    pub expression: Expression,
    /// `not toxic=true` is also a lone comparison, and is that for a record with a field named
    /// "not toxic".
    pub lone: Option<Comparison>,
    /// The indices of the fields that `expression` tests, one for each comparison.
    pub fields: Vec<usize>,
    /// What may not be what the user meant.
    pub warnings: Vec<String>,
}

impl Condition {
    /// Adds the fields that it tests to `reading`.
    pub fn parse(written: &str, reading: &mut Reading) -> Result<Self> {
        Self::parse_with(written, |name| reading.also_take(name))
    }

    /// `index_of` gives each field that it tests a number.
    pub fn parse_with(written: &str, mut index_of: impl FnMut(&str) -> usize) -> Result<Self> {
        let (mut expression, mut lone) =
            readings(written).map_err(|error| refused(written, &error))?;
        let (mut fields, mut warnings) = (Vec::new(), Vec::new());
        for comparison in expression.comparisons() {
            comparison.field = index_of(&comparison.name);
            fields.push(comparison.field);
            warnings.extend(doubt_of_value(written, comparison)?);
        }
        if let Some(lone) = &mut lone {
            lone.field = index_of(&lone.name);
        }
        Ok(Self {
            written: written.into(),
            expression,
            lone,
            fields,
            warnings,
        })
    }

    pub fn matches(&self, record: &Record) -> bool {
        let as_lone = self.lone.as_ref().and_then(|lone| lone.outcome(record));
        as_lone.unwrap_or_else(|| self.expression.holds(record))
    }

    /// The field that it tests in place of `fields` wherever a record has it.
    pub fn lone_field(&self) -> Option<usize> {
        self.lone.as_ref().map(|lone| lone.field)
    }
}

/// What `written` means, and the lone comparison that it may be besides.
fn readings(written: &str) -> Result<(Expression, Option<Comparison>), Expected> {
    let Some((lone, value)) = lone_comparison(written) else {
        return Ok((grammar::parse(written)?, None));
    };
    let mut expression = match grammar::parse(written) {
        Ok(expression) => expression,
        Err(error) if holds_second_comparison(value) || starts_compound(&lone.name) => {
            return Err(error);
        }
        Err(_) => return Ok((Expression::Compare(lone), None)),
    };
    Ok(match &expression.comparisons()[..] {
        [only] if only.name == lone.name => (Expression::Compare(lone), None),
        [_] => (expression, Some(lone)),
        _ => (expression, None),
    })
}

/// All before the first operator is the field, and all after it the value, which is also returned.
fn lone_comparison(written: &str) -> Option<(Comparison, &str)> {
    let (field, rest) = written.split_at(written.find(['<', '>', '=', '!'])?);
    let (operator, value) = Operator::starting(rest)?;
    let (field, value) = (strip(field), strip(value));
    if field.is_empty() || value.is_empty() {
        return None;
    }
    if value.starts_with(['<', '>', '=']) || value.contains('\n') {
        return None;
    }
    let test = Test::Compare(operator, Value::new(value));
    Some((Comparison::new(field, test), value))
}

/// Each place in `text` where a run of whitespace starts, to the end of `text`.
fn from_each_gap(text: &str) -> impl Iterator<Item = &str> {
    let spaces = text
        .match_indices(is_space)
        .map(|(at, _)| text.split_at(at));
    spaces.filter_map(|(before, rest)| (!before.ends_with(is_space)).then_some(rest))
}

fn holds_test(text: &str) -> bool {
    let is_list = |rest| after_in(rest).is_some_and(|(list, _)| list.starts_with(['(', '[', '{']));
    text.contains(OPERATOR_SIGNS) || from_each_gap(text).any(is_list)
}

fn holds_second_comparison(value: &str) -> bool {
    from_each_gap(value)
        .find_map(after_connective)
        .is_some_and(holds_test)
}

/// Whether a whole comparison and a connective come before the first operator.
fn starts_compound(field: &str) -> bool {
    let last = from_each_gap(field)
        .filter(|rest| after_connective(rest).is_some())
        .last();
    last.is_some_and(|rest| holds_test(&field[..field.len() - rest.len()]))
}

/// A warning if a value without quotes looks like more than a value.
fn doubt_of_value(written: &str, comparison: &Comparison) -> Result<Option<String>> {
    let Test::Compare(
        operator,
        Value {
            text,
            is_quoted: false,
            ..
        },
    ) = &comparison.test
    else {
        return Ok(None);
    };
    for sign in ["&&", "||", " & ", " | "] {
        if text
            .split_once(sign)
            .is_some_and(|(_, rest)| holds_test(rest))
        {
            return Err(Error::Argument(format!(
                "--where {written:?}: join comparisons with `and` or `or`, not `{}`. \
                 If it is part of a value, put that in quotes",
                sign.trim()
            )));
        }
    }
    let has_connective = from_each_gap(text).any(|rest| after_connective(rest).is_some());
    // A URL's query and base64's padding have their own use for `=`.
    let before_query = text.split('?').next().unwrap_or_default();
    let has_operator = before_query.trim_end_matches('=').contains(['<', '>', '=']);
    let has_sign = text.contains("&&") || text.contains("||");
    let advice = if has_connective || has_operator || has_sign {
        "write whole comparisons, as in `a=1 and b=true`"
    } else if operator.is_order() && is_misspelt_number(text) {
        "write the number in plain digits, as 1000 or 1e3"
    } else {
        return Ok(None);
    };
    Ok(Some(format!(
        "--where {written:?} compares {:?} with the text {text:?}. If that is meant, put the \
         text in quotes. If not, {advice}",
        comparison.name
    )))
}

/// As are `1,000` and `2k`, but not a date or a time.
fn is_misspelt_number(text: &str) -> bool {
    let is_time = text.contains(['-', ':', '/']);
    text.starts_with(|first: char| first.is_ascii_digit())
        && !is_time
        && text.parse::<f64>().is_err()
}

fn refused(written: &str, error: &Expected) -> Error {
    let place = match &written[error.at..] {
        "" => "at its end".into(),
        rest => format!("at {rest:?}"),
    };
    Error::Argument(format!(
        "--where {written:?}: expected {} {place}. It takes comparisons such as \
         'score>=3 and lang in (en, de)'. Put quotes around a field or value that holds \
         `and`, `or` or an operator",
        error.what
    ))
}
