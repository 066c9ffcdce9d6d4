//! Comparisons joined by `and`, `or` and `not`.

use super::comparison::Test;
use crate::read::Record;

#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    pub name: String,
    /// Its index among the fields read, once it has been given one.
    pub field: usize,
    pub test: Test,
}

impl Comparison {
    pub fn new(name: &str, test: Test) -> Self {
        Self {
            name: name.into(),
            field: 0,
            test,
        }
    }

    /// None if the record has no value to compare.
    pub fn outcome(&self, record: &Record) -> Option<bool> {
        let (kind, found) = record.field(self.field);
        kind.is_comparable().then(|| self.test.holds(found))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Compare(Comparison),
    Not(Box<Expression>),
    All(Vec<Expression>),
    Any(Vec<Expression>),
}

impl Expression {
    pub fn holds(&self, record: &Record) -> bool {
        match self {
            Self::Compare(comparison) => comparison.outcome(record).unwrap_or(false),
            Self::Not(inner) => !inner.holds(record),
            Self::All(parts) => parts.iter().all(|part| part.holds(record)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(record)),
        }
    }

    pub fn comparisons(&mut self) -> Vec<&mut Comparison> {
        match self {
            Self::Compare(comparison) => vec![comparison],
            Self::Not(inner) => inner.comparisons(),
            Self::All(parts) | Self::Any(parts) => {
                parts.iter_mut().flat_map(Self::comparisons).collect()
            }
        }
    }
}
