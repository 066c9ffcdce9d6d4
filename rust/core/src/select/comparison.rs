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

    /// It takes no branch, since a column's values are in no order that a processor could guess.
    #[inline]
    fn accepts<T: PartialOrd>(self, found: &T, wanted: &T) -> bool {
        let if_less = matches!(self, Self::Less | Self::LessOrEqual | Self::NotEqual);
        let if_equal = matches!(self, Self::Equal | Self::LessOrEqual | Self::GreaterOrEqual);
        let if_greater = matches!(self, Self::Greater | Self::GreaterOrEqual | Self::NotEqual);
        if_less & (found < wanted) | if_equal & (found == wanted) | if_greater & (found > wanted)
    }

    /// The operator that `text` starts with, and what follows it.
    pub fn starting(text: &str) -> Option<(Self, &str)> {
        OPERATORS
            .iter()
            .find_map(|&(spelling, operator)| Some((operator, text.strip_prefix(spelling)?)))
    }
}

/// Integers compare exactly, since 64-bit ids do not survive a float.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Whole(i128),
    Float(f64),
}

impl Number {
    fn parse(text: &str) -> Option<Self> {
        let whole = text.parse().map(Self::Whole);
        whole.or_else(|_| text.parse().map(Self::Float)).ok()
    }

    #[inline]
    fn as_float(self) -> f64 {
        match self {
            // The narrower conversion is one instruction.
            Self::Whole(whole) => {
                i64::try_from(whole).map_or_else(|_| whole as f64, |it| it as f64)
            }
            Self::Float(float) => float,
        }
    }

    #[inline]
    fn compares(self, operator: Operator, wanted: Self) -> bool {
        match (self, wanted) {
            (Self::Whole(found), Self::Whole(wanted)) => operator.accepts(&found, &wanted),
            _ => operator.accepts(&self.as_float(), &wanted.as_float()),
        }
    }

    fn spelt(self) -> String {
        match self {
            Self::Whole(whole) => whole.to_string(),
            Self::Float(float) => format!("{float:?}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    pub text: String,
    pub is_quoted: bool,
    /// Only if it was written as a number, and is compared as one.
    number: Option<Number>,
}

impl Value {
    pub fn new(written: &str) -> Self {
        let inside = |quote| written.strip_prefix(quote)?.strip_suffix(quote);
        let quoted = inside('"').or(inside('\''));
        Self {
            text: quoted.unwrap_or(written).into(),
            is_quoted: quoted.is_some(),
            number: Number::parse(written).filter(|_| is_decimal(written)),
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
    /// The first of its values that is not meant for booleans.
    pub fn misfit_for_booleans(&self) -> Option<&str> {
        self.value_where(|value| !is_boolean(value.text.as_bytes()))
    }

    /// The first of its values that numbers would be compared with as text, to no purpose.
    pub fn misfit_for_numbers(&self) -> Option<&str> {
        let is_order = matches!(self, Self::Compare(operator, _) if operator.is_order());
        self.value_where(|value| value.number.is_none() && (is_order || !is_decimal(&value.text)))
    }

    fn value_where(&self, is_wanted: impl Fn(&Value) -> bool) -> Option<&str> {
        let values = match self {
            Self::Compare(_, value) => std::slice::from_ref(value),
            Self::In(values) | Self::NotIn(values) => values,
            Self::Glob(_) => &[],
        };
        values.iter().find(|it| is_wanted(it)).map(|it| &*it.text)
    }

    /// Whether it holds for all but what it names.
    pub fn excludes(&self) -> bool {
        matches!(self, Self::Compare(Operator::NotEqual, _) | Self::NotIn(_))
    }

    /// `found` is text, or a number or boolean as its text.
    pub fn holds(&self, found: &[u8]) -> bool {
        self.holds_by(
            |operator, value| compares(found, operator, value),
            |pattern| str::from_utf8(found).is_ok_and(|text| pattern.matches(text)),
        )
    }

    /// For each of them, as `holds` for its text.
    #[inline]
    pub fn holds_for_numbers(&self, numbers: impl Iterator<Item = Number>) -> Vec<bool> {
        // The usual test gets a loop of its own, with nothing else to decide in it.
        if let Self::Compare(operator, value) = self
            && let (operator, Some(wanted)) = (*operator, value.number)
        {
            return numbers.map(|it| it.compares(operator, wanted)).collect();
        }
        numbers.map(|it| self.holds_for_number(it)).collect()
    }

    fn holds_for_number(&self, found: Number) -> bool {
        self.holds_by(
            |operator, value| match value.number {
                Some(number) => found.compares(operator, number),
                None => compares(found.spelt().as_bytes(), operator, value),
            },
            |pattern| pattern.matches(&found.spelt()),
        )
    }

    #[inline]
    fn holds_by(
        &self,
        compares: impl Fn(Operator, &Value) -> bool,
        matches: impl Fn(&Pattern) -> bool,
    ) -> bool {
        match self {
            Self::Compare(operator, value) => compares(*operator, value),
            Self::In(values) => values.iter().any(|it| compares(Operator::Equal, it)),
            Self::NotIn(values) => values.iter().all(|it| compares(Operator::NotEqual, it)),
            Self::Glob(pattern) => matches(pattern),
        }
    }
}

fn compares(found: &[u8], operator: Operator, value: &Value) -> bool {
    if let Some(wanted) = value.number {
        match str::from_utf8(found.trim_ascii())
            .ok()
            .and_then(Number::parse)
        {
            Some(number) => number.compares(operator, wanted),
            // Words have no order against a number, but they do differ from it.
            None => operator == Operator::NotEqual && !found.is_empty(),
        }
    } else if is_boolean(found) && is_boolean(value.text.as_bytes()) {
        // JSON, Python and spreadsheets each spell these in their own case.
        let wanted = value.text.as_bytes().to_ascii_lowercase();
        operator.accepts(&found.to_ascii_lowercase(), &wanted)
    } else {
        operator.accepts(&found.cmp(value.text.as_bytes()), &Ordering::Equal)
    }
}

/// Words such as `inf` and `nan` parse as floats too, but are text here.
fn is_decimal(value: &str) -> bool {
    let is_numeral = |byte: u8| byte.is_ascii_digit() || b"+-.eE".contains(&byte);
    value.bytes().all(is_numeral)
}

fn is_boolean(text: &[u8]) -> bool {
    text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false")
}
