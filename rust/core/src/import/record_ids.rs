//! The ids of one record, and the lists that go with them.

use std::ops::Range;

use crate::base::token::{IGNORED_LABEL, IdFormat};
use crate::read::{Kind, Reading, Record};
use crate::record::FIELD_NAMES_SHOWN;

const LABELS: &str = "labels";
const MASKS: [&str; 3] = ["completion_mask", "assistant_masks", "loss_mask"];
const ATTENTION_MASK: &str = "attention_mask";
/// The lengths of the documents in a row that trl has packed.
const LENGTHS: &str = "seq_lengths";
pub const SIDE_FIELDS: [&str; 6] = [
    LABELS,
    MASKS[0],
    MASKS[1],
    MASKS[2],
    ATTENTION_MASK,
    LENGTHS,
];

/// A record's ids without its padding, and where in them its documents are.
pub(super) struct RecordIds {
    pub ids: Vec<i64>,
    pub mask: Option<Vec<u8>>,
    pub documents: Vec<Range<usize>>,
}

impl RecordIds {
    pub fn of(record: &Record, reading: &Reading, format: IdFormat) -> Result<Self, String> {
        let json_of = |name: &str| {
            let (kind, json) = record.field(reading.fields.iter().position(|it| it == name)?);
            (!matches!(kind, Kind::Missing | Kind::Null)).then_some(json)
        };
        let id_fields = reading.text_fields();
        let Some((name, json)) = id_fields.iter().find_map(|it| Some((it, json_of(it)?))) else {
            return Err(format!(
                "no list of ids is in {:?}; the record has {:?}. Name its field with --field",
                id_fields.join(","),
                record.field_names(FIELD_NAMES_SHOWN)
            ));
        };
        let mut ids = integers(name, json)?;

        let mut mask = match json_of(LABELS) {
            Some(json) => Some(mask_of_labels(&ids, json)?),
            None => None,
        };
        // A token is supervised only if all the masks say so, as in trl's collator.
        for name in MASKS {
            if let Some(json) = json_of(name) {
                let own = flags(name, json, ids.len())?;
                let so_far = mask.get_or_insert_with(|| vec![1; ids.len()]);
                so_far
                    .iter_mut()
                    .zip(own)
                    .for_each(|(all, one)| *all &= one);
            }
        }
        if let Some(json) = json_of(ATTENTION_MASK) {
            let attended = flags(ATTENTION_MASK, json, ids.len())?;
            keep_attended(&mut ids, &attended);
            if let Some(mask) = &mut mask {
                keep_attended(mask, &attended);
            }
        }
        let lengths = match json_of(LENGTHS) {
            Some(json) => checked_lengths(json, ids.len())?,
            None => vec![unpadded_length(&ids, format)],
        };
        let mut end = 0;
        let documents = (lengths.iter())
            .map(|length| {
                end += length;
                end - length..end
            })
            .collect();
        Ok(Self {
            ids,
            mask,
            documents,
        })
    }
}

fn integers(name: &str, json: &[u8]) -> Result<Vec<i64>, String> {
    serde_json::from_slice(json).map_err(|_| format!("the field {name:?} is no list of integers"))
}

fn check_count(name: &str, entries: usize, ids: usize) -> Result<(), String> {
    match entries == ids {
        true => Ok(()),
        false => Err(format!(
            "it has {ids} ids, but {entries} entries in {name:?}"
        )),
    }
}

fn flags(name: &str, json: &[u8], ids: usize) -> Result<Vec<u8>, String> {
    let of_numbers = |numbers: Vec<f64>| {
        let flag = |number: f64| (number == 0.0 || number == 1.0).then_some(number as u8);
        numbers.into_iter().map(flag).collect()
    };
    let of_booleans = |booleans: Vec<bool>| booleans.into_iter().map(u8::from).collect();
    let flags: Option<Vec<u8>> = match serde_json::from_slice(json) {
        Ok(numbers) => of_numbers(numbers),
        Err(_) => serde_json::from_slice(json).ok().map(of_booleans),
    };
    let flags = flags.ok_or_else(|| format!("the field {name:?} is no list of 0 and 1"))?;
    check_count(name, flags.len(), ids)?;
    Ok(flags)
}

fn mask_of_labels(ids: &[i64], json: &[u8]) -> Result<Vec<u8>, String> {
    let labels = integers(LABELS, json)?;
    check_count(LABELS, labels.len(), ids.len())?;
    let flag = |(at, (&id, &label)): (usize, (&i64, &i64))| match label {
        IGNORED_LABEL => Ok(0),
        _ if label == id => Ok(1),
        _ => Err(format!(
            "label {at} is {label}, where the id is {id}. Each must be its id, unshifted, or -100"
        )),
    };
    ids.iter().zip(&labels).enumerate().map(flag).collect()
}

fn keep_attended<T>(items: &mut Vec<T>, attended: &[u8]) {
    let mut attended = attended.iter();
    items.retain(|_| attended.next() != Some(&0));
}

fn checked_lengths(json: &[u8], ids: usize) -> Result<Vec<usize>, String> {
    let adds_up = |lengths: &Vec<usize>| {
        lengths
            .iter()
            .try_fold(0, |sum: usize, &it| sum.checked_add(it))
            == Some(ids)
    };
    (serde_json::from_slice(json).ok().filter(adds_up))
        .ok_or_else(|| format!("the field {LENGTHS:?} does not add up to its {ids} ids"))
}

/// Pad ids that follow an EOS are padding, also where no attention mask says so.
fn unpadded_length(ids: &[i64], format: IdFormat) -> usize {
    let (pad, eos) = (i64::from(format.pad), format.eos.map(i64::from));
    let last_other = ids.iter().rposition(|&id| id != pad);
    let pads_start = last_other.map_or(0, |at| at + 1);
    if eos == Some(pad) {
        ids.len().min(pads_start + 1)
    } else if last_other.is_some_and(|at| Some(ids[at]) == eos) {
        pads_start
    } else {
        ids.len()
    }
}
