//! A record's fields, by what they are to an example. An error is a bad record's cause.

use minijinja::Value;

use super::field::{FIELD_NAMES_SHOWN, checked_text};
use crate::read::{Ingredient, Kind, Reading, Record, advice_on_examples};
use crate::template::from_json;

pub struct Ingredients<'a, 'r> {
    pub record: &'a Record<'r>,
    pub reading: &'a Reading,
}

impl<'r> Ingredients<'_, 'r> {
    /// The fields that may hold it, each with its name.
    fn cells(&self, wanted: Ingredient) -> impl Iterator<Item = (&str, Kind, &'r [u8])> {
        let ingredients = self.reading.ingredients.iter().flatten().enumerate();
        let indices = ingredients.filter(move |(_, it)| **it == wanted);
        indices.map(|(index, _)| {
            let (kind, bytes) = self.record.field(index);
            // pandas writes NaN for what is not there.
            let is_nan = kind == Kind::Number && bytes.eq_ignore_ascii_case(b"nan");
            let kind = if is_nan { Kind::Null } else { kind };
            (&*self.reading.fields[index], kind, bytes)
        })
    }

    pub fn first(&self, wanted: Ingredient) -> Option<(&str, Kind, &'r [u8])> {
        (self.cells(wanted)).find(|cell| !matches!(cell.1, Kind::Missing | Kind::Null))
    }

    pub fn has(&self, wanted: Ingredient) -> bool {
        self.cells(wanted).any(|cell| cell.1 != Kind::Missing)
    }

    pub fn value(&self, wanted: Ingredient) -> Result<Option<Value>, String> {
        let Some((name, kind, bytes)) = self.first(wanted) else {
            return Ok(None);
        };
        let text = checked_text(bytes, self.reading)?;
        let parsed = match kind {
            Kind::Text => Ok(text.into()),
            _ => from_json(bytes).map_err(|cause| format!("the field {name:?}: {cause}")),
        };
        parsed.map(Some)
    }

    pub fn text(&self, wanted: Ingredient) -> Result<Option<&'r str>, String> {
        match self.first(wanted) {
            None => Ok(None),
            Some((_, Kind::Text, bytes)) => checked_text(bytes, self.reading).map(Some),
            Some((name, Kind::List, _)) => Err(format!(
                "the field {name:?} is a list, not text. If it holds messages, say --chat"
            )),
            Some((name, ..)) => Err(format!("the field {name:?} is not text")),
        }
    }

    /// The error of a record that lacks what is `wanted`.
    pub fn lacking(&self, wanted: &str) -> String {
        let has = self.record.field_names(FIELD_NAMES_SHOWN);
        let advice = match advice_on_examples(&has) {
            Some(_) if has.iter().any(|it| it == "role" || it == "from") => {
                "This is one message. A record has a list of them under \"messages\""
            }
            advice => advice.unwrap_or("Name its fields with --field"),
        };
        format!("no {wanted}; the record has {has:?}. {advice}")
    }

    pub fn require(&self, wanted: Ingredient) -> Result<(), String> {
        match self.cells(wanted).next() {
            Some((name, ..)) if !self.has(wanted) => Err(self.lacking(&format!("field {name:?}"))),
            _ => Ok(()),
        }
    }

    pub fn refuse_media(&self) -> Result<(), String> {
        match self
            .cells(Ingredient::Media)
            .find(|cell| is_filled(cell.1, cell.2))
        {
            Some((name, ..)) => Err(format!(
                "the record has {name:?}, and only text can be packed"
            )),
            None => Ok(()),
        }
    }

    /// A bit for each field that looks like a part of the example, and whose text is not in `said`.
    pub fn left_out_of(&self, said: &[&str]) -> u64 {
        use Ingredient::{Completion, Input, Instruction, Output, Prompt, Stray, System};
        let mut left_out = 0;
        for (index, &ingredient) in self.reading.ingredients.iter().flatten().enumerate() {
            let (kind, bytes) = self.record.field(index);
            let is_left_out = match (ingredient, kind) {
                // It may be the JSON of messages.
                (Prompt | Completion, Kind::Text) if bytes.starts_with(b"[") => false,
                (
                    Prompt | Completion | Instruction | Input | Output | System | Stray,
                    Kind::Text,
                ) => {
                    let text = bytes.trim_ascii();
                    let holds = |it: &&str| {
                        it.as_bytes() == bytes
                            || memchr::memmem::find(it.as_bytes(), text).is_some()
                    };
                    !text.is_empty() && !said.iter().any(holds)
                }
                (Stray, _) => is_filled(kind, bytes),
                _ => false,
            };
            left_out |= u64::from(is_left_out) << index;
        }
        left_out
    }
}

fn is_filled(kind: Kind, bytes: &[u8]) -> bool {
    match kind {
        Kind::Text | Kind::List | Kind::Object => bytes.iter().any(|it| !b"[]{} \t\n".contains(it)),
        _ => false,
    }
}
