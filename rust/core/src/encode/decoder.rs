//! The steps of a tokenizer's decoder, as `tokenizers` 0.23 runs them, but on one token at a time.

use std::borrow::Cow;

use fancy_regex::{NoExpand, Regex};
use serde::Deserialize;
use serde_json::Value;
use tk_encode::decoders::wordpiece;
use tk_encode::utils::byte_level::char_to_byte;

#[derive(Deserialize)]
#[serde(tag = "type")]
enum DecoderStep {
    ByteLevel,
    ByteFallback,
    Fuse,
    Metaspace {
        replacement: char,
        prepend_scheme: Option<String>,
        add_prefix_space: Option<bool>,
    },
    WordPiece {
        prefix: String,
        cleanup: bool,
    },
    #[serde(rename = "BPEDecoder")]
    WordSuffix {
        suffix: String,
    },
    Replace {
        pattern: ReplacedPattern,
        content: String,
    },
    Strip {
        content: char,
        start: usize,
        stop: usize,
    },
    /// What stands in for a missing decoder.
    #[serde(skip)]
    JoinWithSpaces,
    /// A `Strip` that comes after the tokens were joined.
    #[serde(skip)]
    StripFirst {
        content: char,
        start: usize,
    },
}

#[derive(Deserialize)]
enum ReplacedPattern {
    String(String),
    #[serde(deserialize_with = "compiled")]
    Regex(Regex),
}

fn compiled<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Regex, D::Error> {
    Regex::new(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

#[derive(Default)]
pub struct TokenDecoder {
    steps: Vec<DecoderStep>,
    /// Whether the steps so far have joined the tokens into one.
    has_joined: bool,
    /// A character that is taken from the end of the whole text, and at most how often.
    pub cut_at_end: Option<(char, usize)>,
    /// The types of the steps that are left out, because they look beyond one token.
    pub unfollowed: Vec<String>,
}

impl TokenDecoder {
    pub fn new(settings: &Value) -> Self {
        let mut decoder = Self::default();
        match settings {
            Value::Null => decoder.steps.push(DecoderStep::JoinWithSpaces),
            _ => decoder.add(settings),
        }
        decoder
    }

    fn add(&mut self, settings: &Value) {
        if let Some(sequence) = settings["decoders"].as_array() {
            return sequence.iter().for_each(|each| self.add(each));
        }
        match DecoderStep::deserialize(settings) {
            Ok(DecoderStep::Fuse) => self.has_joined = true,
            Ok(DecoderStep::Strip {
                content,
                start,
                stop,
            }) if self.has_joined => {
                self.steps.push(DecoderStep::StripFirst { content, start });
                self.cut_at_end = Some((content, stop));
            }
            Ok(step) if !self.has_joined || step.replaces_one_character() => {
                self.has_joined |= matches!(step, DecoderStep::ByteLevel);
                if matches!(step, DecoderStep::WordSuffix { .. }) {
                    self.cut_at_end = Some((' ', 1));
                }
                self.steps.push(step);
            }
            _ => (self.unfollowed).push(settings["type"].as_str().unwrap_or("?").into()),
        }
    }

    /// Whether a token may be spelt differently at the start of a text.
    pub fn minds_the_start(&self) -> bool {
        use DecoderStep::*;
        let minds = |step: &_| {
            matches!(
                step,
                Metaspace { .. } | WordPiece { .. } | JoinWithSpaces | StripFirst { .. }
            )
        };
        self.steps.iter().any(minds)
    }

    /// The bytes that `token` adds to a text. They may be only a part of a character.
    pub fn spell(&self, token: &str, is_first: bool) -> Vec<u8> {
        let mut bytes = Cow::Borrowed(token.as_bytes());
        for step in &self.steps {
            let text = str::from_utf8(&bytes).ok();
            if let Some(changed) = text.and_then(|text| step.apply(text, is_first)) {
                bytes = changed.into();
            }
        }
        bytes.into_owned()
    }
}

impl DecoderStep {
    fn replaces_one_character(&self) -> bool {
        matches!(self, Self::Replace { pattern: ReplacedPattern::String(it), .. } if it.chars().count() == 1)
    }

    /// None where the token stays as it is.
    fn apply(&self, token: &str, is_first: bool) -> Option<Vec<u8>> {
        let text = match self {
            Self::ByteLevel => return token.chars().map(char_to_byte).collect(),
            Self::ByteFallback => {
                let digits = token.strip_prefix("<0x")?.strip_suffix('>')?;
                return hex::decode(digits).ok().filter(|bytes| bytes.len() == 1);
            }
            Self::Fuse => return None,
            Self::Metaspace {
                replacement,
                prepend_scheme,
                add_prefix_space,
            } => {
                let was_prepended =
                    prepend_scheme.as_deref() != Some("never") && *add_prefix_space != Some(false);
                token.replace(
                    *replacement,
                    if is_first && was_prepended { "" } else { " " },
                )
            }
            Self::WordPiece { prefix, cleanup } => {
                let spaced = match token.strip_prefix(prefix) {
                    _ if is_first => token.into(),
                    Some(rest) => rest.into(),
                    None => format!(" {token}"),
                };
                match cleanup {
                    true => wordpiece::cleanup(&spaced),
                    false => spaced,
                }
            }
            Self::WordSuffix { suffix } => token.replace(suffix, " "),
            Self::Replace { pattern, content } => match pattern {
                ReplacedPattern::String(pattern) => token.replace(pattern, content),
                ReplacedPattern::Regex(pattern) => {
                    let replaced = pattern.try_replacen(token, 0, NoExpand(content));
                    replaced.ok()?.into_owned()
                }
            },
            Self::Strip {
                content,
                start,
                stop,
            } => without_last(without_first(token, *content, *start), *content, *stop).into(),
            Self::JoinWithSpaces if !is_first => format!(" {token}"),
            Self::StripFirst { content, start } if is_first => {
                without_first(token, *content, *start).into()
            }
            Self::JoinWithSpaces | Self::StripFirst { .. } => return None,
        };
        Some(text.into_bytes())
    }
}

fn without_first(text: &str, character: char, most: usize) -> &str {
    let count = text.chars().take(most).take_while(|&it| it == character);
    &text[count.count() * character.len_utf8()..]
}

fn without_last(text: &str, character: char, most: usize) -> &str {
    let count = (text.chars().rev().take(most)).take_while(|&it| it == character);
    &text[..text.len() - count.count() * character.len_utf8()]
}
