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
const BESIDE_A_CONVERSATION: [(&str, Ingredient); 7] = [
    ("system", System),
    ("tools", Tools),
    ("chat_template_kwargs", Variables),
    ("image", Media),
    ("images", Media),
    ("videos", Media),
    ("audios", Media),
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
    if settings.chat {
        let is_free = |(name, _): &(&str, _)| !settings.field.iter().any(|field| field == name);
        fields.extend(BESIDE_A_CONVERSATION.into_iter().filter(is_free));
    }
    Ok(Some(fields))
}

fn usual_fields(settings: &PackSettings) -> Vec<(&'static str, Ingredient)> {
    match (settings.preference, settings.completion) {
        (true, _) if settings.chat => [&PAIR[..], &CONVERSATION, &ALPACA].concat(),
        (true, _) => PAIR.into(),
        (_, true) => COMPLETION.into(),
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
        Some("These are preference pairs: say --preference, with --chat if they hold messages")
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
