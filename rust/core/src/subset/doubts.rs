//! Comparisons that cannot do for a bale's columns what their writer meant.

use super::TestedField;
use crate::select::{Comparison, Condition};
use crate::store::ColumnType;

/// `fields` are by the condition's indices, and `sources` are the names of the bale's.
pub fn doubts(condition: &Condition, fields: &[TestedField], sources: &[String]) -> Vec<String> {
    let mut expression = condition.expression.clone();
    (expression.comparisons().into_iter())
        .filter_map(|comparison| doubt(comparison, &fields[comparison.field], sources))
        .map(|doubt| format!("the condition {:?} {doubt}", condition.written))
        .collect()
}

fn doubt(comparison: &Comparison, field: &TestedField, sources: &[String]) -> Option<String> {
    let Comparison { name, test, .. } = comparison;
    match field {
        TestedField::Absent | TestedField::Column(_, ColumnType::Text) => None,
        TestedField::Source => {
            let is_named = |source: &String| test.holds(source.as_bytes()) != test.excludes();
            let example = sources.first().filter(|_| !sources.iter().any(is_named))?;
            Some(format!(
                "names none of the bale's sources, which are spelt as {example:?} is"
            ))
        }
        TestedField::Column(_, ColumnType::Bool) => (test.misfit_for_booleans())
            .map(|value| format!("compares {name:?}, which is true or false, with {value:?}")),
        TestedField::Tokens | TestedField::Column(..) => (test.misfit_for_numbers())
            .map(|value| format!("compares the numbers in {name:?} with the text {value:?}")),
    }
}
