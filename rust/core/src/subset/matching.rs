//! Tests a condition on all documents of a split, a shard and a comparison at a time.

use std::ops::Range;
use std::path::Path;

use serde::Deserialize;

use crate::Result;
use crate::base::control::Control;
use crate::select::{Comparison, Condition, Expression, Number, Test};
use crate::store::{ColumnSection, ColumnType, Columns, Documents, SharedTable};

/// What a name in a condition stands for.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TestedField {
    Absent,
    Source,
    Tokens,
    Column(String, ColumnType),
}

pub struct Matcher<'a> {
    pub condition: &'a Condition,
    /// By the condition's indices.
    pub fields: &'a [TestedField],
    /// A whole split, or a caller's arrays, which have no columns.
    pub documents: &'a Documents,
    pub columns: Option<&'a Columns>,
    /// The names of the bale's sources.
    pub sources: &'a [String],
}

#[derive(Clone)]
struct TestedShard {
    number: usize,
    documents: Range<u64>,
}

impl TestedShard {
    fn all(&self, answer: bool) -> Vec<bool> {
        vec![answer; (self.documents.end - self.documents.start) as usize]
    }
}

impl Matcher<'_> {
    /// A bit for each document, kept at `cache` and shared through it, or held in memory.
    pub fn flags(&self, cache: Option<&Path>, control: &Control) -> Result<SharedTable> {
        let ranges: Vec<_> = match self.columns {
            Some(columns) => columns.shards().collect(),
            None => std::iter::once(0..self.documents.len).collect(),
        };
        SharedTable::new(cache, |words| {
            for field in self.fields {
                self.prepare(field)?;
            }
            let mut pending = Vec::new();
            for (number, documents) in ranges.into_iter().enumerate() {
                control.check()?;
                pending.extend(self.matches(&TestedShard { number, documents })?);
                for flags in pending.as_chunks::<64>().0 {
                    words.push(as_word(flags))?;
                }
                pending.drain(..pending.len() / 64 * 64);
            }
            words.push(as_word(&pending))
        })
    }

    fn prepare(&self, field: &TestedField) -> Result<()> {
        match (field, self.columns) {
            (TestedField::Tokens, _) => self.documents.check_offsets(),
            (TestedField::Source, Some(columns)) => columns.fetch_whole(None),
            (TestedField::Column(name, _), Some(columns)) => columns.fetch_whole(Some(name)),
            _ => Ok(()),
        }
    }

    fn matches(&self, shard: &TestedShard) -> Result<Vec<bool>> {
        let mut matches = self.holds(&self.condition.expression, shard)?;
        if let Some(lone) = &self.condition.lone
            && let Some(section) = self.section(lone, shard)?
        {
            let present = section.present()?;
            let answers = self.compare(lone, shard)?.into_iter().zip(present.iter());
            for (matched, (answer, &present)) in matches.iter_mut().zip(answers) {
                *matched = if present == 0 { *matched } else { answer };
            }
        }
        Ok(matches)
    }

    fn holds(&self, expression: &Expression, shard: &TestedShard) -> Result<Vec<bool>> {
        let joined = |parts: &[Expression], needs_all: bool| {
            let mut answers = shard.all(needs_all);
            for part in parts {
                for (answer, own) in answers.iter_mut().zip(self.holds(part, shard)?) {
                    *answer = if needs_all {
                        *answer & own
                    } else {
                        *answer | own
                    };
                }
            }
            Ok(answers)
        };
        match expression {
            Expression::Compare(comparison) => self.compare(comparison, shard),
            Expression::Not(inner) => Ok(self.holds(inner, shard)?.iter().map(|it| !it).collect()),
            Expression::All(parts) => joined(parts, true),
            Expression::Any(parts) => joined(parts, false),
        }
    }

    fn section(
        &self,
        comparison: &Comparison,
        shard: &TestedShard,
    ) -> Result<Option<ColumnSection>> {
        match (&self.fields[comparison.field], self.columns) {
            (TestedField::Column(name, _), Some(columns)) => columns.section(shard.number, name),
            _ => Ok(None),
        }
    }

    /// False wherever there is no value.
    fn compare(&self, comparison: &Comparison, shard: &TestedShard) -> Result<Vec<bool>> {
        let test = &comparison.test;
        match (&self.fields[comparison.field], self.columns) {
            (TestedField::Tokens, _) => {
                let mut lengths = Vec::new();
                self.documents.visit(shard.documents.clone(), |document| {
                    lengths.push(document.len);
                    Ok(())
                })?;
                Ok(test.holds_for_numbers(lengths.iter().map(|&it| Number::Whole(it.into()))))
            }
            (TestedField::Source, Some(columns)) => {
                let sources = columns.sources(shard.number, self.sources.len())?;
                let mut answers = Vec::with_capacity(sources.len());
                for run in sources.chunk_by(PartialEq::eq) {
                    let answer = test.holds(self.sources[run[0]].as_bytes());
                    answers.resize(answers.len() + run.len(), answer);
                }
                Ok(answers)
            }
            (&TestedField::Column(_, column_type), _) => match self.section(comparison, shard)? {
                Some(section) => compare_section(test, &section, column_type),
                None => Ok(shard.all(false)),
            },
            _ => Ok(shard.all(false)),
        }
    }
}

/// `column_type` is that of the whole column, which may be text where the shard has numbers.
fn compare_section(
    test: &Test,
    section: &ColumnSection,
    column_type: ColumnType,
) -> Result<Vec<bool>> {
    let stored = section
        .stored_type()
        .filter(|_| column_type != ColumnType::Text);
    let (present, numbers) = (section.present()?, section.numbers()?);
    let numbers = numbers.as_chunks().0;
    let as_float = column_type == ColumnType::Float64;
    let answers = match stored {
        // A shard of integers in a column of floats is compared as it is read.
        Some(ColumnType::Int64) if as_float => {
            compare_numbers(test, numbers, |bits| Number::Float(bits as i64 as f64))
        }
        Some(ColumnType::Uint64) if as_float => {
            compare_numbers(test, numbers, |bits| Number::Float(bits as f64))
        }
        Some(ColumnType::Int64) => {
            compare_numbers(test, numbers, |bits| Number::Whole((bits as i64).into()))
        }
        Some(ColumnType::Uint64) => {
            compare_numbers(test, numbers, |bits| Number::Whole(bits.into()))
        }
        Some(ColumnType::Float64) => {
            compare_numbers(test, numbers, |bits| Number::Float(f64::from_bits(bits)))
        }
        Some(ColumnType::Bool) => {
            let answers = [test.holds(b"false"), test.holds(b"true")];
            numbers
                .iter()
                .map(|it| answers[usize::from(it[0] != 0)])
                .collect()
        }
        Some(ColumnType::Text) | None => (0..present.len() as u64)
            .map(|document| Ok(test.holds(&section.text(document)?)))
            .collect::<Result<_>>()?,
    };
    let answers = answers.into_iter().zip(present.iter());
    Ok(answers.map(|(answer, &it)| answer & (it != 0)).collect())
}

#[inline]
fn compare_numbers(test: &Test, numbers: &[[u8; 8]], number: impl Fn(u64) -> Number) -> Vec<bool> {
    test.holds_for_numbers(numbers.iter().map(|&bits| number(u64::from_le_bytes(bits))))
}

/// Of up to 64 flags, with the first as the lowest bit.
#[inline]
fn as_word(flags: &[bool]) -> u64 {
    let bits = flags.iter().enumerate();
    bits.fold(0, |word, (bit, &flag)| word | u64::from(flag) << bit)
}
