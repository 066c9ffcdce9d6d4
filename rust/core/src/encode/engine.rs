//! Loads the `tokenizers` 1.x engine, and refuses the cases where its ids would not be 0.23's.

use serde_json::{Value, json};
use tk_encode::normalizers::metaspace::PrependBehavior;
use tk_encode::normalizers::replace::ReplacePattern;
use tk_encode::pipeline::{PipelineNormalizer, PipelineTokenizer};

use super::bpe::{Bpe, Script};
use super::model::{Model, UNKNOWN_WORD};
use super::spaces::{Leading, Spaces};
use super::unigram::Unigram;
use super::vocabulary::AddedToken;
use super::{Unencodable, Vocabulary};
use crate::split::{Splitter, refuse_other_replacing};

/// The engine sets aside memory for WordPiece's longest word, and aborts if there is too little.
const LONGEST_WORD_LIMIT: u64 = 1 << 24;

pub struct LoadedEngine {
    pub engine: PipelineTokenizer,
    pub model: Model,
    pub splitter: Splitter,
    pub spaces: Spaces,
}

/// `matchable` are the added tokens that a text can yield.
pub fn load(
    vocabulary: &Vocabulary,
    matchable: &[&AddedToken],
) -> Result<LoadedEngine, Unencodable> {
    let mut file = vocabulary.settings.clone();
    for unused in ["truncation", "padding", "post_processor", "decoder"] {
        file[unused] = Value::Null;
    }
    file["model"]["dropout"] = Value::Null;
    file["added_tokens"] = json!([]);
    let mut splits = SPLITS.of(&file);
    let byte_level = splits.iter().position(|step| step["type"] == "ByteLevel");
    // The engine loads no step after ByteLevel, and no `add_prefix_space`.
    let splits_on_bytes = splits.split_off(byte_level.map_or(splits.len(), |at| at + 1));
    let mut spaces = Spaces::default();
    if byte_level == Some(0) && splits[0]["add_prefix_space"] == true {
        splits[0]["add_prefix_space"] = false.into();
        spaces.leading = Leading::Always;
    }
    SPLITS.set(&mut file, splits);

    // Older files leave the model's type to be told from these two.
    let is_scored = vocabulary.tokens.scores.is_some();
    file["model"]["vocab"] = if is_scored { json!([]) } else { json!({}) };
    if vocabulary.merges.is_some() {
        file["model"]["merges"] = json!([]);
    }
    tk_convert::canonicalize_value(&mut file)?;

    let (mut normalizers, mut splits) = (NORMALIZERS.of(&file), SPLITS.of(&file));
    let model = match file["model"]["type"].as_str() {
        Some("BPE") => {
            let mut script = Script::Characters;
            if file["model"]["byte_level"] == true {
                script = Script::Bytes;
            } else if let Some(kept) = Spaces::keep(&mut normalizers, &mut splits, matchable) {
                (spaces, script) = (kept, Script::Metaspace);
            }
            Model::Bpe(Bpe::new(vocabulary, &file["model"], script)?.into())
        }
        Some("Unigram") => Model::Unigram(Unigram::new(vocabulary, &file["model"])?.into()),
        _ => Model::Engine,
    };
    match model {
        Model::Engine => {
            if file["model"]["type"] == "WordPiece" {
                check_word_piece(vocabulary, &file["model"])?;
            }
            file["model"]["vocab"] = vocabulary.tokens.iter().collect();
        }
        // The engine loads no file without a model.
        _ => file["model"] = json!({"type": "WordLevel", "unk_token": "", "vocab": {"": 0}}),
    }
    let splitter = Splitter::new(&splits, &splits_on_bytes)?;
    NORMALIZERS.set(&mut file, normalizers);
    SPLITS.set(&mut file, splits);
    let engine = tk_serialize::from_json(&file.to_string())?;
    check(&engine, matchable)?;
    Ok(LoadedEngine {
        engine,
        model,
        splitter,
        spaces,
    })
}

/// A part of the file that may be a sequence of steps.
struct StepList {
    key: &'static str,
    members: &'static str,
}

const NORMALIZERS: StepList = StepList {
    key: "normalizer",
    members: "normalizers",
};
const SPLITS: StepList = StepList {
    key: "pre_tokenizer",
    members: "pretokenizers",
};

impl StepList {
    /// Its steps, with no sequences among them.
    fn of(&self, file: &Value) -> Vec<Value> {
        self.flattened(&file[self.key])
    }

    fn flattened(&self, step: &Value) -> Vec<Value> {
        match step[self.members].as_array() {
            Some(members) => members.iter().flat_map(|it| self.flattened(it)).collect(),
            None if step.is_null() => Vec::new(),
            None => vec![step.clone()],
        }
    }

    /// transformers wraps a lone Metaspace in a sequence, and the engine reads none there.
    fn set(&self, file: &mut Value, steps: Vec<Value>) {
        file[self.key] = match steps.as_slice() {
            [] => Value::Null,
            [only] => only.clone(),
            _ => json!({"type": "Sequence", self.members: steps}),
        };
    }
}

fn check_word_piece(vocabulary: &Vocabulary, model: &Value) -> Result<(), Unencodable> {
    let is_confusable = |token: &str| token.contains('\0') || token.contains(UNKNOWN_WORD);
    if vocabulary
        .tokens
        .iter()
        .any(|(token, _)| is_confusable(token))
    {
        return Err("its vocabulary holds U+0000 or U+10FFFF".into());
    }
    if model["max_input_chars_per_word"].as_u64() > Some(LONGEST_WORD_LIMIT) {
        return Err("its max_input_chars_per_word is too large".into());
    }
    Ok(())
}

fn check(engine: &PipelineTokenizer, matchable: &[&AddedToken]) -> Result<(), Unencodable> {
    let any = |is: fn(&AddedToken) -> bool| matchable.iter().any(|token| is(token));
    if any(|token| token.single_word) {
        return Err("an added token is single_word".into());
    }
    for (earlier, normalizer) in engine.get_normalizers().iter().enumerate() {
        match normalizer {
            PipelineNormalizer::Metaspace(_) if any(|token| token.normalized) => {
                return Err("it applies Metaspace before it finds normalised added tokens".into());
            }
            PipelineNormalizer::Metaspace(step)
                if step.prepend() == PrependBehavior::First && earlier > 0 =>
            {
                return Err(
                    "it loses the start of the text when a normaliser comes before Metaspace"
                        .into(),
                );
            }
            PipelineNormalizer::Replace(replace) => {
                if let ReplacePattern::Regex(pattern) = replace.pattern() {
                    refuse_other_replacing(pattern)?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}
