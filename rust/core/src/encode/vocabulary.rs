//! A `tokenizer.json` taken apart: its tokens, its merges, and its small remaining settings.
//! Markers and the dtype are chosen from this, whichever engine then encodes.

use std::collections::HashMap;
use std::sync::Arc;

use foldhash::fast::RandomState;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::base::token::Dtype;
use crate::{Error, Result};

pub type Ids = HashMap<Box<str>, u32, RandomState>;

#[derive(Clone, Deserialize, Serialize)]
pub struct AddedToken {
    pub id: u32,
    pub content: String,
    pub special: bool,
    pub normalized: bool,
    pub single_word: bool,
    pub lstrip: bool,
    pub rstrip: bool,
}

#[derive(Serialize)]
pub struct Vocabulary {
    /// The file without its added tokens, vocabulary and merges.
    pub(super) settings: Value,
    pub(super) added: Vec<AddedToken>,
    pub largest_id: u32,
    pub dtype: Dtype,
    #[serde(skip)]
    pub(super) ids: Arc<Ids>,
    #[serde(skip)]
    pub(super) vocab_json: Box<RawValue>,
    #[serde(skip)]
    pub(super) merges_json: Option<Box<RawValue>>,
}

type Fields<'a> = HashMap<String, &'a RawValue>;

fn parsed(fields: Fields) -> serde_json::Result<Value> {
    let values = fields
        .into_iter()
        .map(|(key, raw)| Ok((key, serde_json::from_str(raw.get())?)));
    values
        .collect::<serde_json::Result<Map<_, _>>>()
        .map(Value::Object)
}

impl Vocabulary {
    pub fn parse(json: impl AsRef<[u8]>) -> Result<Self> {
        let json = simdutf8::compat::from_utf8(json.as_ref())
            .map_err(|error| Error::Tokenizer(error.to_string()))?;
        let json = json.strip_prefix('\u{feff}').unwrap_or(json);
        Self::read(json).map_err(|error| Error::Tokenizer(error.to_string()))
    }

    fn read(json: &str) -> serde_json::Result<Self> {
        let missing = <serde_json::Error as serde::de::Error>::missing_field;
        let mut file: Fields = serde_json::from_str(json)?;
        let mut model: Fields =
            serde_json::from_str(file.remove("model").ok_or(missing("model"))?.get())?;
        let vocab = model.remove("vocab").ok_or(missing("vocab"))?;
        let merges = model.remove("merges");
        let (size, ids): (usize, Ids) = if vocab.get().starts_with('[') {
            let scored: Vec<(Box<str>, serde::de::IgnoredAny)> = serde_json::from_str(vocab.get())?;
            (
                scored.len(),
                scored
                    .into_iter()
                    .map(|(token, _)| token)
                    .zip(0..)
                    .collect(),
            )
        } else {
            serde_json::from_str(vocab.get()).map(|ids: Ids| (ids.len(), ids))?
        };
        let added = file.remove("added_tokens").map_or("[]", RawValue::get);
        let added = numbered(serde_json::from_str(added)?, &ids, size);
        let largest_id = ids
            .values()
            .chain(added.iter().map(|token| &token.id))
            .max();
        let largest_id = *largest_id.ok_or(missing("vocab"))?;
        let mut settings = parsed(file)?;
        settings["model"] = parsed(model)?;
        Ok(Self {
            settings,
            largest_id,
            dtype: Dtype::holding(largest_id),
            added,
            ids: ids.into(),
            vocab_json: vocab.to_owned(),
            merges_json: merges.map(ToOwned::to_owned),
        })
    }

    pub fn id_of(&self, token: &str) -> Option<u32> {
        let added = self.added.iter().find(|added| added.content == token);
        added.map(|added| added.id).or(self.ids.get(token).copied())
    }

    /// The `<0x..>` token of each byte, for a model that falls back on them.
    pub(super) fn byte_tokens(&self, are_used: bool) -> [Option<u32>; 256] {
        std::array::from_fn(|byte| {
            self.ids
                .get(&*format!("<0x{byte:02X}>"))
                .copied()
                .filter(|_| are_used)
        })
    }

    pub fn token_of(&self, id: u32) -> Option<&str> {
        let added = self.added.iter().map(|added| (&*added.content, added.id));
        let mut all = added.chain(self.ids.iter().map(|(token, &id)| (&**token, id)));
        all.find(|found| found.1 == id).map(|found| found.0)
    }
}

/// `tokenizers` disregards the ids in the file: an added token keeps the model's id for its text,
/// and otherwise takes the next one after the model's size.
fn numbered(mut added: Vec<AddedToken>, ids: &Ids, size: usize) -> Vec<AddedToken> {
    added.retain(|token| !token.content.is_empty());
    let (mut next, mut given) = (size as u32, HashMap::new());
    for token in &mut added {
        let known = ids.get(&*token.content).copied();
        token.id = *given
            .entry(token.content.clone())
            .or_insert(known.unwrap_or(next));
        next += u32::from(known.is_none() && token.id == next);
    }
    added
}
