//! Which fields hold the parts of a conversation, a completion or a preference pair.

use crate::base::settings::PackSettings;
use crate::{Error, Result};

/// What a field is to an example.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ingredient {
    Messages,
    Prompt,
    Completion,
    Chosen,
    Rejected,
    Instruction,
    Input,
    Output,
    History,
    System,
    Tools,
    Variables,
    /// Only read in order to refuse the record.
    Media,
    /// No shape has it, but it is often a part of the prompt. Only read in order to warn.
    Stray,
}

use Ingredient::*;

const CONVERSATION: [(&str, Ingredient); 3] = [
    ("messages", Messages),
    ("conversations", Messages),
    ("conversation", Messages),
];
const COMPLETION: [(&str, Ingredient); 2] = [("prompt", Prompt), ("completion", Completion)];
const PAIR: [(&str, Ingredient); 3] = [
    ("prompt", Prompt),
    ("chosen", Chosen),
    ("rejected", Rejected),
];
const ALPACA: [(&str, Ingredient); 4] = [
    ("instruction", Instruction),
    ("input", Input),
    ("output", Output),
    ("history", History),
];
const BESIDE_A_CONVERSATION: [(&str, Ingredient); 11] = [
    ("system", System),
    ("system_prompt", System),
    ("tools", Tools),
    ("functions", Tools),
    ("chat_template_kwargs", Variables),
    ("image", Media),
    ("images", Media),
    ("audio", Media),
    ("audios", Media),
    ("video", Media),
    ("videos", Media),
];
const STRAYS: [&str; 9] = [
    "prompt",
    "system",
    "system_prompt",
    "instruction",
    "input",
    "question",
    "query",
    "context",
    "documents",
];

/// None if the records are plain text.
pub fn fields_of_examples(settings: &PackSettings) -> Result<Option<Vec<(&str, Ingredient)>>> {
    if !(settings.chat || settings.completion || settings.preference) {
        return Ok(None);
    }
    let mut fields = match &settings.field[..] {
        [default] if default == "text" => usual_fields(settings),
        named => named_fields(named, settings)?,
    };
    let beside = BESIDE_A_CONVERSATION.into_iter().filter(|_| settings.chat);
    for other in beside.chain(STRAYS.map(|name| (name, Stray))) {
        if fields.iter().all(|field| field.0 != other.0) {
            fields.push(other);
        }
    }
    Ok(Some(fields))
}

fn usual_fields(settings: &PackSettings) -> Vec<(&'static str, Ingredient)> {
    match (settings.preference, settings.completion) {
        (true, _) if settings.chat => [&PAIR[..], &CONVERSATION, &ALPACA].concat(),
        (true, _) => PAIR.into(),
        (_, true) if !settings.chat => COMPLETION.into(),
        _ => [&CONVERSATION[..], &COMPLETION, &ALPACA].concat(),
    }
}

fn named_fields<'s>(
    names: &'s [String],
    settings: &PackSettings,
) -> Result<Vec<(&'s str, Ingredient)>> {
    let wrong = |words: &str| Err(Error::Argument(format!("with {words}, not {names:?}")));
    let ingredients: &[Ingredient] = match names.len() {
        2 if settings.preference => &[Chosen, Rejected],
        3 if settings.preference => &[Prompt, Chosen, Rejected],
        _ if settings.preference => {
            return wrong("--preference, --field takes [PROMPT,]CHOSEN,REJECTED");
        }
        2 => &[Prompt, Completion],
        _ if settings.completion => return wrong("--completion, --field takes PROMPT,COMPLETION"),
        1 => &[Messages],
        _ => return wrong("--chat, --field takes MESSAGES, or PROMPT,COMPLETION"),
    };
    let names = names.iter().map(String::as_str);
    let mut fields: Vec<_> = names.zip(ingredients.iter().copied()).collect();
    // The sides alone would not be what was meant, where the records have a prompt too.
    if ingredients == [Chosen, Rejected] && fields.iter().all(|field| field.0 != "prompt") {
        fields.push(PAIR[0]);
    }
    Ok(fields)
}

/// The flag that reads a record with these fields, as advice.
pub fn advice_on_examples(names: &[impl AsRef<str>]) -> Option<&'static str> {
    let has = |wanted: &str| (names.iter()).any(|name| name.as_ref().eq_ignore_ascii_case(wanted));
    let is_message = has("role") && has("content") || has("from") && has("value");
    if has("chosen") && has("rejected") {
        Some("These are preference pairs: say --preference, and --chat to apply a template")
    } else if CONVERSATION.iter().any(|field| has(field.0)) || is_message {
        Some("These are conversations: say --chat")
    } else if has("prompt") && has("completion") {
        Some("These are prompts and completions: say --completion, or --chat to apply a template")
    } else if has("instruction") && has("output") {
        Some("These are Alpaca's instructions: say --chat")
    } else {
        None
    }
}
