//! Maps in insertion order. Most have a few keys, which are quicker to scan than to hash.

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectExt};

const MAX_SCANNED: usize = 16;

#[derive(Debug)]
struct SmallDict(Vec<(Value, Value)>);

impl Object for SmallDict {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let (_, value) = self.0.iter().find(|(own, _)| same_key(own, key))?;
        Some(value.clone())
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        let (_, value) = self.0.iter().find(|(own, _)| own.as_str() == Some(key))?;
        Some(value.clone())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.mapped_key_value_enumerator(|dict| Box::new(dict.0.iter().cloned()))
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.0.len())
    }
}

fn same_key(left: &Value, right: &Value) -> bool {
    match (left.as_str(), right.as_str()) {
        (None, None) => left == right,
        (left, right) => left == right,
    }
}

/// A repeated key keeps its first place and its last value.
pub fn dict_of(pairs: Vec<(Value, Value)>) -> Value {
    let is_repeat = |at: usize| {
        pairs[..at]
            .iter()
            .any(|(key, _)| same_key(key, &pairs[at].0))
    };
    if pairs.len() > MAX_SCANNED || (1..pairs.len()).any(is_repeat) {
        return Value::from_pairs(pairs);
    }
    Value::from_object(SmallDict(pairs))
}

pub fn pairs_of(dict: &Value) -> impl Iterator<Item = (Value, Value)> + use<> {
    let pairs = dict.as_object().and_then(|object| object.try_iter_pairs());
    pairs.into_iter().flatten()
}
