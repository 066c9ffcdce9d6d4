//! Which Python type a minijinja value stands for.

use std::sync::{Arc, Mutex};

use minijinja::Value;
use minijinja::value::{Object, ObjectRepr, ValueKind};

use super::fault::{Outcome, Stop};
use crate::base::locking::lock;

#[derive(Clone, Copy)]
pub enum PyKind<'a> {
    Undefined,
    None,
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(&'a str),
    /// What the `safe` filter makes. It escapes any string that is added to it.
    Markup(&'a str),
    List,
    Tuple,
    Dict,
    Opaque(&'a Opaque),
    Unknown,
}

/// The Python objects that minijinja has no like of.
#[derive(Debug)]
pub enum Opaque {
    /// The digits of an integer beyond 128 bits.
    BigInt(String),
    /// A method that is not called, as `schema['items']` is where the schema has no such key.
    Method,
    /// A range, or a dict's keys, values or items.
    View(Value),
    /// It has no length, is true even when empty, and runs once.
    Generator(Mutex<Option<Outcome>>),
    Namespace(Mutex<Vec<(Value, Value)>>),
}

impl Object for Opaque {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        match &**self {
            Self::Namespace(members) => lock(members)
                .iter()
                .find(|(name, _)| name.as_str() == Some(key))
                .map(|(_, value)| value.clone()),
            Self::Method | Self::BigInt(_) => None,
            // minijinja raises an error that it is given as a value.
            Self::View(_) | Self::Generator(_) => Some(Stop::Unsure.because("").into()),
        }
    }

    fn is_true(self: &Arc<Self>) -> bool {
        match &**self {
            Self::View(items) => items.len() != Some(0),
            _ => true,
        }
    }
}

#[inline]
pub fn kind_of(value: &Value) -> PyKind<'_> {
    match value.kind() {
        ValueKind::String if value.is_safe() => PyKind::Markup(value.as_str().unwrap_or_default()),
        ValueKind::String => PyKind::Str(value.as_str().unwrap_or_default()),
        ValueKind::Undefined => PyKind::Undefined,
        ValueKind::None => PyKind::None,
        ValueKind::Bool => PyKind::Bool(value.is_true()),
        ValueKind::Number if value.is_integer() => {
            i128::try_from(value.clone()).map_or(PyKind::Unknown, PyKind::Int)
        }
        ValueKind::Number => f64::try_from(value.clone()).map_or(PyKind::Unknown, PyKind::Float),
        ValueKind::Seq if value.is_tuple() => PyKind::Tuple,
        ValueKind::Seq | ValueKind::Iterable => PyKind::List,
        ValueKind::Map => PyKind::Dict,
        _ => value
            .downcast_object_ref()
            .map_or(PyKind::Unknown, PyKind::Opaque),
    }
}

impl PyKind<'_> {
    /// Whether all that Python does with it is known here.
    pub fn is_plain(self) -> bool {
        !matches!(self, Self::Markup(_) | Self::Opaque(_) | Self::Unknown)
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Bool(_) | Self::Int(_) | Self::Float(_))
    }

    pub fn int(self) -> Option<i128> {
        match self {
            Self::Bool(truth) => Some(truth.into()),
            Self::Int(number) => Some(number),
            _ => None,
        }
    }

    /// The number, if a float holds it without rounding.
    pub fn exact_float(self) -> Option<f64> {
        match self {
            Self::Float(number) => Some(number),
            _ => (self.int().filter(|n| n.unsigned_abs() <= 1 << 53)).map(|n| n as f64),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Undefined => "an undefined value",
            Self::None => "None",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::Float(_) => "a number",
            Self::Str(_) | Self::Markup(_) => "a string",
            Self::List => "a list",
            Self::Tuple => "a tuple",
            Self::Dict => "a dict",
            Self::Opaque(_) | Self::Unknown => "an object",
        }
    }
}

/// The items of a list or a tuple, or the keys of a dict.
pub fn items_of(value: &Value) -> impl Iterator<Item = Value> + use<> {
    value.try_iter().into_iter().flatten()
}

pub fn int_value(number: i128) -> Value {
    i64::try_from(number).map_or_else(|_| number.into(), Value::from)
}
