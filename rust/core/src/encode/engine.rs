//! Loads the `tokenizers` 1.x engine, and refuses the cases where its ids would not be 0.23's.

use fancy_regex::{Assertion, Expr};
use serde_json::{Value, json};
use tk_encode::normalizers::metaspace::PrependBehavior;
use tk_encode::normalizers::replace::ReplacePattern;
use tk_encode::pipeline::{PipelineNormalizer, PipelineTokenizer};

use super::bpe::Bpe;
use super::unigram::Unigram;
use super::vocabulary::AddedToken;
use super::{Unencodable, Vocabulary};
use crate::split::Splitter;

pub enum Model {
    Engine,
    Bpe(Box<Bpe>),
    Unigram(Box<Unigram>),
}

pub struct Loaded {
    pub engine: PipelineTokenizer,
    pub model: Model,
    pub splitter: Splitter,
    /// The engine has no `add_prefix_space`, so the caller adds the space.
    pub prefix_space: bool,
}

/// `matchable` are the added tokens that a text can yield.
pub fn load(
    vocabulary: &Vocabulary,
    own_models: bool,
    matchable: &[&AddedToken],
) -> Result<Loaded, Unencodable> {
    let mut file = vocabulary.settings.clone();
    for unused in ["truncation", "padding", "post_processor", "decoder"] {
        file[unused] = Value::Null;
    }
    file["model"]["dropout"] = Value::Null;
    file["added_tokens"] = json!([]);
    let mut steps = steps_of(&file["pre_tokenizer"]);
    let byte_level = steps.iter().position(|step| step["type"] == "ByteLevel");
    // The engine loads no step after ByteLevel.
    let steps_on_bytes = steps.split_off(byte_level.map_or(steps.len(), |at| at + 1));
    if !steps_on_bytes.is_empty() {
        // Such a step may cut inside a character, and the models take only whole ones.
        return Err("it has a step after ByteLevel".into());
    }
    let prefix_space = byte_level == Some(0) && steps[0]["add_prefix_space"] == true;
    if prefix_space {
        steps[0]["add_prefix_space"] = false.into();
    }
    // transformers wraps a lone Metaspace in a sequence, and the engine reads none there.
    file["pre_tokenizer"] = match steps.as_slice() {
        [] => Value::Null,
        [only] => only.clone(),
        _ => json!({"type": "Sequence", "pretokenizers": steps}),
    };

    // Older files leave the model's type to be told from these two.
    let is_scored = vocabulary.vocab_json.get().starts_with('[');
    file["model"]["vocab"] = if is_scored { json!([]) } else { json!({}) };
    if let Some(merges) = &vocabulary.merges_json {
        file["model"]["merges"] =
            serde_json::from_str(if own_models { "[]" } else { merges.get() })?;
    }
    tk_convert::canonicalize_value(&mut file)?;

    let mut vocab = vocabulary.vocab_json.get();
    let model = match file["model"]["type"].as_str().filter(|_| own_models) {
        Some("BPE") => Model::Bpe(Bpe::new(vocabulary, &file["model"])?.into()),
        Some("Unigram") => Model::Unigram(Unigram::new(vocabulary, &file["model"])?.into()),
        _ => Model::Engine,
    };
    if !matches!(model, Model::Engine) {
        // The engine loads no file without a model.
        vocab = r#"{"": 0}"#;
        file["model"] = json!({"type": "WordLevel", "unk_token": ""});
    }
    // The vocabulary goes in as the file spells it: printing its scores again could round them.
    const PLACE: &str = "\u{0}vocab\u{0}";
    file["model"]["vocab"] = PLACE.into();
    let engine = tk_serialize::from_json(&file.to_string().replacen(
        &json!(PLACE).to_string(),
        vocab,
        1,
    ))?;
    check(&engine, matchable)?;
    Ok(Loaded {
        engine,
        model,
        splitter: Splitter::new(&steps_of(&file["pre_tokenizer"]), &steps_on_bytes)?,
        prefix_space,
    })
}

/// The steps of a pre-tokenizer, with no sequences among them.
fn steps_of(pre_tokenizer: &Value) -> Vec<Value> {
    match pre_tokenizer["pretokenizers"].as_array() {
        Some(members) => members.iter().flat_map(steps_of).collect(),
        None if pre_tokenizer.is_null() => Vec::new(),
        None => vec![pre_tokenizer.clone()],
    }
}

fn check(engine: &PipelineTokenizer, matchable: &[&AddedToken]) -> Result<(), String> {
    let any = |is: fn(&AddedToken) -> bool| matchable.iter().any(|token| is(token));
    let starts_with_space = any(|token| token.content.starts_with(char::is_whitespace));
    if any(|token| token.single_word) || any(|token| token.rstrip) && starts_with_space {
        return Err("an added token is single_word, or strips the start of another".into());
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
                if let ReplacePattern::Regex(pattern) = replace.pattern()
                    && (has_anchor_or_word(pattern) || backtracks(pattern))
                {
                    return Err(format!("it reads the pattern {pattern:?} differently"));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn has_anchor_or_word(pattern: &str) -> bool {
    let bare = pattern.replace("[^", "").to_lowercase();
    ["^", "$", "\\w", "\\b"]
        .iter()
        .any(|part| bare.contains(part))
}

/// The search for such a pattern can give up on a long text, and the engine would take that for
/// the end of the matches.
fn backtracks(pattern: &str) -> bool {
    let is_hard = |part: &Expr| {
        !matches!(
            part,
            Expr::Empty
                | Expr::Any { .. }
                | Expr::Assertion(Assertion::StartText | Assertion::EndText)
                | Expr::Literal { .. }
                | Expr::Delegate { .. }
                | Expr::Concat(_)
                | Expr::Alt(_)
                | Expr::Group(_)
                | Expr::Repeat { .. }
        )
    };
    Expr::parse_tree(pattern)
        .is_ok_and(|tree| is_hard(&tree.expr) || tree.expr.has_descendant(is_hard))
}
