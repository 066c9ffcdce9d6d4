//! A `tokenizer.json` taken apart: its tokens, its merges, and its small remaining settings.
//! Markers and the dtype are chosen from this, whichever engine then encodes.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::listing::{MergeList, TokenList};
use crate::base::token::Dtype;
use crate::{Error, Result};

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
    pub(super) tokens: Arc<TokenList>,
    #[serde(skip)]
    pub(super) merges: Option<MergeList>,
}

#[derive(Deserialize)]
#[serde(expecting = "a tokenizer")]
struct TokenizerFile {
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    model: ModelPart,
    #[serde(flatten)]
    settings: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(expecting = "a tokenizer's model")]
struct ModelPart {
    vocab: TokenList,
    merges: Option<MergeList>,
    #[serde(flatten)]
    settings: Map<String, Value>,
}

impl Vocabulary {
    pub fn parse(json: impl AsRef<[u8]>) -> Result<Self> {
        let json = simdutf8::compat::from_utf8(json.as_ref())
            .map_err(|error| Error::Tokenizer(error.to_string()))?;
        let json = json.strip_prefix('\u{feff}').unwrap_or(json);
        Self::read(json).map_err(|error| Error::Tokenizer(error.to_string()))
    }

    fn read(json: &str) -> serde_json::Result<Self> {
        let file: TokenizerFile = serde_json::from_str(json)?;
        let tokens = file.model.vocab;
        let added = numbered(file.added_tokens, &tokens);
        let ids = tokens.iter().map(|(_, id)| id);
        let largest_id = ids.chain(added.iter().map(|token| token.id)).max();
        let largest_id = largest_id.ok_or_else(|| serde::de::Error::missing_field("vocab"))?;
        let mut settings = Value::Object(file.settings);
        settings["model"] = Value::Object(file.model.settings);
        Ok(Self {
            settings,
            largest_id,
            dtype: Dtype::holding(largest_id),
            added,
            tokens: tokens.into(),
            merges: file.model.merges,
        })
    }

    pub fn id_of(&self, token: &str) -> Option<u32> {
        let added = self.added.iter().find(|added| added.content == token);
        added.map(|added| added.id).or(self.tokens.id(token))
    }

    pub fn token_of(&self, id: u32) -> Option<&str> {
        let added = self.added.iter().map(|added| (&*added.content, added.id));
        let mut all = added.chain(self.tokens.iter());
        all.find(|found| found.1 == id).map(|found| found.0)
    }
}

/// `tokenizers` disregards the ids in the file: an added token keeps the model's id for its text,
/// and otherwise takes the next one after the model's size.
fn numbered(mut added: Vec<AddedToken>, tokens: &TokenList) -> Vec<AddedToken> {
    added.retain(|token| !token.content.is_empty());
    let (mut next, mut given) = (tokens.size() as u32, HashMap::new());
    for token in &mut added {
        let known = tokens.id(&token.content);
        token.id = *given
            .entry(token.content.clone())
            .or_insert(known.unwrap_or(next));
        next += u32::from(known.is_none() && token.id == next);
    }
    added
}
