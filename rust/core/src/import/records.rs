//! Records that each have a list of ids, in any format that a pack reads.

use std::ops::ControlFlow;

use super::builder::ShardBuilder;
use super::token_files::{outside, store_ids};
use super::{Import, Imported};
use crate::base::buffer::Buffer;
use crate::base::error::BadRecord;
use crate::read::{Block, Kind, Opener, ParseScratch, Reader, Reading, Record, Segment};
use crate::{Error, Result};

const LABELS: &str = "labels";
const ATTENTION_MASK: &str = "attention_mask";
/// The lists that may go with the ids. Of the masks, the first that a record has counts.
pub const MASK_FIELDS: [&str; 5] = [
    LABELS,
    "completion_mask",
    "assistant_masks",
    "loss_mask",
    ATTENTION_MASK,
];
const IGNORED: i64 = -100;
const FIELD_NAMES_SHOWN: usize = 30;

/// One record's ids without its padding, and any mask.
struct Listed {
    ids: Vec<i64>,
    mask: Option<Vec<u8>>,
}

impl Import<'_> {
    /// The text fields of `reading` are those that may hold the ids. It must keep them and
    /// `MASK_FIELDS`, since only then are lists read.
    pub fn records(
        self,
        segment: &Segment,
        reading: &Reading,
        opener: &dyn Opener,
    ) -> Result<Imported> {
        let mut reader = Reader::open(segment, reading, opener, self.control)?;
        let (mut block, mut scratch) = (Block::default(), ParseScratch::default());
        let (mut stored, mut is_masked) = (Buffer::default(), None);
        self.build(|builder| {
            while !block.extent.complete {
                self.control.check()?;
                reader.next(&mut block)?;
                let bad_record = |number, cause| {
                    Error::Record(BadRecord {
                        source: segment.source,
                        start: segment.start,
                        counted_in: block.counted_in(),
                        number,
                        cause,
                    })
                };
                let (first_line, mut outcome) = (builder.account.lines + 1, Ok(()));
                let places = block.for_each(reading, &mut scratch, &mut |place, record| {
                    let line = first_line + place;
                    outcome = (record.map_err(|fault| fault.cause))
                        .and_then(|record| listed_in(&record, reading))
                        .and_then(|listed| self.checked(listed, &mut is_masked, &mut stored))
                        .map_err(|cause| bad_record(line, cause))
                        .and_then(|mask| self.push_record(builder, &stored, mask, line));
                    match outcome {
                        Ok(()) => ControlFlow::Continue(()),
                        Err(_) => ControlFlow::Break(()),
                    }
                });
                outcome?;
                if let Some(fault) = &block.fault {
                    return Err(bad_record(first_line + places, fault.cause.clone()));
                }
                block.failure.take().map_or(Ok(()), Err)?;
                builder.account.lines += places;
            }
            Ok(())
        })
    }

    /// Leaves the ids in `stored`, and gives the mask.
    fn checked(
        self,
        Listed { ids, mask }: Listed,
        is_masked: &mut Option<bool>,
        stored: &mut Buffer,
    ) -> Result<Option<Vec<u8>>, String> {
        if *is_masked.get_or_insert(mask.is_some()) != mask.is_some() {
            let (own, earlier) = if mask.is_some() {
                ("", "none")
            } else {
                ("no ", "them")
            };
            return Err(format!(
                "it has {own}labels, and earlier records have {earlier}. All need them, or none"
            ));
        }
        stored.clear();
        store_ids(&ids, self.target, stored).map_err(|(_, id)| outside(id, self.target))?;
        Ok(mask)
    }

    fn push_record(
        self,
        builder: &mut ShardBuilder,
        stored: &Buffer,
        mask: Option<Vec<u8>>,
        line: u64,
    ) -> Result<()> {
        builder.push(
            stored.filled(),
            mask.as_deref(),
            self.target.ids.markers(),
            line,
        )
    }
}

fn listed_in(record: &Record, reading: &Reading) -> Result<Listed, String> {
    let first_of = |names: &[&str]| -> Result<Option<(String, Vec<i64>)>, String> {
        for &name in names {
            let field = reading.fields.iter().position(|it| it == name);
            let Some((kind, json)) = field.map(|field| record.field(field)) else {
                continue;
            };
            if !matches!(kind, Kind::Missing | Kind::Null) {
                return integers(name, json).map(|list| Some((name.into(), list)));
            }
        }
        Ok(None)
    };
    let id_fields: Vec<&str> = reading.text_fields().iter().map(String::as_str).collect();
    let Some((_, mut ids)) = first_of(&id_fields)? else {
        return Err(format!(
            "no list of ids is in {:?}; the record has {:?}. Name its field with --field",
            id_fields.join(","),
            record.field_names(FIELD_NAMES_SHOWN)
        ));
    };
    let beside_ids = |names| match first_of(names)? {
        Some((name, list)) if list.len() != ids.len() => Err(format!(
            "it has {} ids, but {} entries in {name:?}",
            ids.len(),
            list.len()
        )),
        found => Ok(found),
    };
    let [masks @ .., _] = &MASK_FIELDS;
    let mut mask = match beside_ids(masks)? {
        Some((name, labels)) if name == LABELS => Some(mask_of_labels(&ids, &labels)?),
        Some((_, flags)) => Some(flags.iter().map(|&flag| u8::from(flag != 0)).collect()),
        None => None,
    };
    if let Some((_, attended)) = beside_ids(&[ATTENTION_MASK])? {
        keep_attended(&mut ids, &attended);
        if let Some(mask) = &mut mask {
            keep_attended(mask, &attended);
        }
    }
    Ok(Listed { ids, mask })
}

fn integers(name: &str, json: &[u8]) -> Result<Vec<i64>, String> {
    let as_flags = || {
        let flags: Vec<bool> = serde_json::from_slice(json).ok()?;
        (MASK_FIELDS.contains(&name)).then(|| flags.into_iter().map(i64::from).collect())
    };
    serde_json::from_slice(json)
        .ok()
        .or_else(as_flags)
        .ok_or_else(|| format!("the field {name:?} is no list of integers"))
}

fn mask_of_labels(ids: &[i64], labels: &[i64]) -> Result<Vec<u8>, String> {
    let flag = |(at, (&id, &label)): (usize, (&i64, &i64))| match label {
        IGNORED => Ok(0),
        _ if label == id => Ok(1),
        _ => Err(format!(
            "label {at} is {label}, where the id is {id}. Each must be its id, unshifted, or -100"
        )),
    };
    ids.iter().zip(labels).enumerate().map(flag).collect()
}

fn keep_attended<T>(items: &mut Vec<T>, attended: &[i64]) {
    let mut attended = attended.iter();
    items.retain(|_| attended.next() != Some(&0));
}
