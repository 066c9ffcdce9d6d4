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

    #[inline]
    fn accepts(self, order: Option<Ordering>) -> bool {
        order.is_some_and(|order| match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        })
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
    fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Whole(left), Self::Whole(right)) => Some(left.cmp(&right)),
            _ => self.as_float().partial_cmp(&other.as_float()),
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
    /// `found` is text, or a number or boolean as its text.
    pub fn holds(&self, found: &[u8]) -> bool {
        self.holds_by(
            |operator, value| compares(found, operator, value),
            |pattern| str::from_utf8(found).is_ok_and(|text| pattern.matches(text)),
        )
    }

    /// As `holds` for the number's text, which it spells only where that is compared.
    #[inline]
    pub fn holds_for_number(&self, found: Number) -> bool {
        self.holds_by(
            |operator, value| match value.number {
                Some(number) => operator.accepts(found.order(number)),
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
    let order = if let Some(wanted) = value.number {
        match str::from_utf8(found.trim_ascii())
            .ok()
            .and_then(Number::parse)
        {
            Some(number) => number.order(wanted),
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
    operator.accepts(order)
}

/// Words such as `inf` and `nan` parse as floats too, but are text here.
fn is_decimal(value: &str) -> bool {
    let is_numeral = |byte: u8| byte.is_ascii_digit() || b"+-.eE".contains(&byte);
    value.bytes().all(is_numeral)
}

fn is_boolean(text: &[u8]) -> bool {
    text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false")
}
