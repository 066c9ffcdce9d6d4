//! Follows the types that the columns of a part can still get, to name the record that leaves none.

use serde::Serialize;

use super::prepared::Prepared;
use super::tally::Tally;
use crate::base::error::BadRecord;
use crate::record::described;
use crate::select::Verdict;
use crate::store::TypeSet;
use crate::{Error, Result};

/// A value that ruled out some types of its column. Parts are written apart, so only these tell
/// where one clashes with an earlier one. The record's `cause` describes the value.
#[derive(Serialize)]
pub struct Narrowing {
    column: String,
    types: TypeSet,
    record: BadRecord,
}

#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Narrowings {
    narrowings: Vec<Narrowing>,
    #[serde(skip)]
    possible: Vec<TypeSet>,
}

/// What is wrong with a record. Both values are as `described`.
pub fn clash(column: &str, value: &str, earlier: &str) -> String {
    format!(
        "the field {column:?} is {value}, but an earlier record has {earlier} there, and a column \
         has one type. Mend that, or leave the field out of --keep"
    )
}

impl Narrowings {
    /// Takes the kept documents of a block that `tally` has just entered.
    pub fn follow(&mut self, block: &Prepared, columns: &[String], tally: &Tally) -> Result<()> {
        self.possible.resize(columns.len(), TypeSet::ANY);
        for (index, document) in block.documents.iter().enumerate() {
            if !matches!(document.verdict, Verdict::Keep(_)) {
                continue;
            }
            let values = block.values_of(document, columns.len());
            for (number, value) in values.iter().enumerate() {
                let types = self.possible[number] & value.types;
                if types != self.possible[number] {
                    self.possible[number] = types;
                    let value = described(value, block.spellings.filled());
                    let record = tally.describe(block, &(index, value));
                    self.narrow(&columns[number], types, record)?;
                }
            }
        }
        Ok(())
    }

    fn narrow(&mut self, column: &str, types: TypeSet, mut record: BadRecord) -> Result<()> {
        let earlier = self.narrowings.iter().rfind(|it| it.column == column);
        if let Some(earlier) = earlier.filter(|_| types == TypeSet::NONE) {
            record.cause = clash(column, &record.cause, &earlier.record.cause);
            return Err(Error::Record(record));
        }
        self.narrowings.push(Narrowing {
            column: column.into(),
            types,
            record,
        });
        Ok(())
    }
}
