//! The options that decide a bale's bytes, as Python has checked them.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

/// The manifest's `settings`, key for key. `docs/options.md` says what each means.
/// Those that only Python acts on are here because an unknown key is an error.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackSettings {
    pub field: Vec<String>,
    #[serde(default)]
    pub keep: Vec<String>,
    pub format: Option<Format>,
    pub encoding: Option<String>,
    pub delimiter: Option<String>,
    #[serde(default)]
    pub no_quotes: bool,
    #[serde(default)]
    pub backslash_escapes: bool,
    #[serde(default)]
    pub no_header: bool,
    pub separator: Option<String>,
    pub lines: bool,
    pub chunk_bytes: Option<usize>,
    #[serde(rename = "where")]
    pub conditions: Vec<String>,
    pub transform: bool,
    pub strip: bool,
    pub min_chars: usize,
    /// The benchmarks' digests. The benchmarks themselves come with the pipeline.
    #[serde(default)]
    pub decontaminate: Vec<String>,
    pub ngram: Option<usize>,
    pub dedup: bool,
    #[serde(default)]
    pub near_dedup: bool,
    /// Python fills in the real default, so serde's 0 is never used.
    #[serde(default)]
    pub similarity: f64,
    pub split: BTreeMap<String, f64>,
    pub holdout: Vec<Vec<String>>,
    pub max_docs: BTreeMap<String, u64>,
    pub max_tokens: BTreeMap<String, u64>,
    pub on_error: OnError,
    pub parse_special: bool,
    #[serde(default)]
    pub chat: bool,
    #[serde(default)]
    pub completion: bool,
    #[serde(default)]
    pub preference: bool,
    /// The template and its variables themselves come with the encoding.
    pub chat_template: Option<String>,
    #[serde(default)]
    pub template_var: BTreeMap<String, IgnoredAny>,
    #[serde(default)]
    pub train_on: TrainOn,
    #[serde(default)]
    pub split_turns: bool,
    pub train_tokenizer: Option<u32>,
    pub tokenizer_docs: Option<u64>,
    pub special_tokens: Vec<String>,
    pub pattern: Option<String>,
    pub unit_bytes: Option<u64>,
    pub cache_key: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Jsonl,
    Json,
    Csv,
    Tsv,
    Wet,
    Text,
    Parquet,
    /// An Arrow file or stream, or a data set object.
    Arrow,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    #[default]
    Fail,
    Skip,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum TrainOn {
    #[default]
    Assistant,
    Last,
    All,
}
