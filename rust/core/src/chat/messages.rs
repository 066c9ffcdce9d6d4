//! Reads messages as OpenAI, Hugging Face and ShareGPT spell them. An error is a bad record's cause.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::conversation::{Content, Label, Message, Role, ToolCall};
use super::values::{Entries, entries_of, get, items_of, kind_of, list_in, set, take};
use crate::template::{dict_of, from_json, to_json};

pub const REASONING_KEYS: [&str; 3] = ["reasoning_content", "thinking", "reasoning"];
const TEXT_TYPES: [&str; 3] = ["text", "input_text", "output_text"];
const MEDIA_KEYS: [&str; 6] = ["image", "images", "audio", "audios", "video", "videos"];
/// ShareGPT's role for an assistant's message whose text is the JSON of its calls.
const CALLING_ROLE: &str = "function_call";
/// The template is told these, whatever a record says.
const OWN_VARIABLES: [&str; 4] = [
    "messages",
    "tools",
    "add_generation_prompt",
    "continue_final_message",
];

/// `label` gives each item's, by its number.
pub fn messages_in(
    items: &[Value],
    label: impl Fn(usize) -> Label,
) -> Result<Vec<Message>, String> {
    let read = |(item, number)| {
        message(item, label(number)).map_err(|cause| format!("{}: {cause}", label(number)))
    };
    items.iter().zip(1..).map(read).collect()
}

/// The messages in a text that is the JSON of a list of them. None for any other text.
pub fn messages_spelt_in(text: &Value) -> Option<Vec<Value>> {
    let has = |item: &Value, key| item.get_attr(key).is_ok_and(|it| !it.is_undefined());
    let is_message =
        |it| has(it, "role") && has(it, "content") || has(it, "from") && has(it, "value");
    let items =
        list_in(Some(text).filter(|it| it.as_str().is_some_and(|it| it.starts_with('[')))?)?;
    (!items.is_empty() && items.iter().all(is_message)).then_some(items)
}

fn message(item: &Value, label: Label) -> Result<Message, String> {
    let mut entries = members(item, "it")?;
    let role = take(&mut entries, "role").or_else(|| take(&mut entries, "from"));
    let role = role.ok_or("it has no \"role\", and no \"from\"")?;
    let is_filled = |value: &Value| value.len() != Some(0);
    if let Some(key) = MEDIA_KEYS
        .iter()
        .find(|key| get(&entries, key).is_some_and(is_filled))
    {
        return Err(format!("it has {key:?}, and only text can be packed"));
    }
    let mut calls = take(&mut entries, "tool_calls").or_else(|| take(&mut entries, CALLING_ROLE));
    let mut content = text_under_any_key(&mut entries)?;
    if role.as_str() == Some(CALLING_ROLE) && !calls.as_ref().is_some_and(is_filled) {
        calls = content.take();
    }
    let role = role_named(&role)?;
    let reasoning = reasoning_in(&mut entries)?;
    let calls = calls.map_or(Ok(Vec::new()), |calls| calls_in(&calls))?;
    let is_trained = is_trained(&mut entries)?;
    if role != Role::Assistant && (reasoning.is_some() || !calls.is_empty()) {
        return Err("only an assistant's message can have reasoning or tool calls".into());
    }
    // Its text may well lie under a key that is not known.
    let is_label = |key: &Value| matches!(key.as_str(), Some("name" | "id" | "tool_call_id"));
    let other = entries
        .iter()
        .find(|it| !is_label(&it.0) && it.1.len().is_some_and(|len| len > 0));
    if let Some((key, _)) =
        other.filter(|_| content.is_none() && reasoning.is_none() && calls.is_empty())
    {
        return Err(format!(
            "it has no \"content\", and no \"value\", but {key:?}"
        ));
    }
    Ok(Message {
        role,
        content: content_in(content, role)?,
        reasoning,
        calls,
        others: entries,
        is_trained,
        label,
    })
}

/// OpenAI has an assistant's refusal in place of its content.
fn text_under_any_key(entries: &mut Entries) -> Result<Option<Value>, String> {
    let mut found: Option<(&str, Value)> = None;
    for key in ["content", "value", "refusal"] {
        match (take(entries, key), &found) {
            (None, _) => {}
            (Some(text), Some((_, known))) if text.len() == Some(0) || text == *known => {}
            (Some(_), Some((other, known))) if known.len() != Some(0) => {
                return Err(format!("its {other} and its {key} differ. Keep one"));
            }
            (Some(text), _) => found = Some((key, text)),
        }
    }
    Ok(found.map(|found| found.1))
}

/// Without the null ones, which tables give to a message for the sake of other messages.
fn members(value: &Value, what: &str) -> Result<Entries, String> {
    let mut entries =
        entries_of(value).ok_or_else(|| format!("{what} is {}, not an object", kind_of(value)))?;
    entries.retain(|entry| !entry.1.is_none());
    Ok(entries)
}

fn role_named(name: &Value) -> Result<Role, String> {
    Ok(
        match &*name.as_str().unwrap_or_default().to_ascii_lowercase() {
            "system" => Role::System,
            "developer" => Role::Developer,
            "user" | "human" => Role::User,
            "assistant" | "gpt" | CALLING_ROLE => Role::Assistant,
            "tool" | "observation" | "function" => Role::Tool,
            _ => {
                return Err(format!(
                    "the role {:.60} is unknown. Roles are system, developer, user, assistant and tool, \
                 or ShareGPT's human, gpt, function_call and observation",
                    to_json(name)
                ));
            }
        },
    )
}

fn content_in(content: Option<Value>, role: Role) -> Result<Content, String> {
    let Some(content) = content else {
        return Ok(Content::Absent);
    };
    if content.kind() == ValueKind::String {
        return Ok(Content::Text(content));
    }
    match items_of(&content) {
        Some(parts) if role != Role::Tool || are_parts(&parts) => {
            let texts: Result<_, _> = parts.iter().map(text_of_part).collect();
            texts.map(Content::Parts)
        }
        // A tool may answer with data.
        _ if role == Role::Tool => Ok(Content::Text(to_json(&content).into())),
        _ => Err(format!("its content is {}, not text", kind_of(&content))),
    }
}

/// Tells a tool's content in parts from data that only looks like that.
fn are_parts(items: &[Value]) -> bool {
    let has_type = |item: &Value, types: &[&str]| {
        let kind = item.get_attr("type").unwrap_or_default();
        kind.as_str().is_some_and(|kind| types.contains(&kind))
    };
    let is_only_text = |item: &Value| has_type(item, &TEXT_TYPES) && item.len() == Some(2);
    let is_media =
        |item: &Value| has_type(item, &["image", "image_url", "input_image", "input_audio"]);
    !items.is_empty() && items.iter().all(is_only_text) || items.iter().any(is_media)
}

fn text_of_part(part: &Value) -> Result<Value, String> {
    if part.kind() == ValueKind::String {
        return Ok(part.clone());
    }
    let entries = members(part, "a part of its content")?;
    match (get(&entries, "type"), get(&entries, "text")) {
        (Some(kind), _) if !TEXT_TYPES.contains(&kind.as_str().unwrap_or_default()) => {
            Err(format!(
                "its content has a part of type {:.60}, and only text can be packed",
                to_json(kind)
            ))
        }
        (_, Some(text)) if text.kind() == ValueKind::String => Ok(text.clone()),
        _ => Err("a part of its content has no text".into()),
    }
}

fn reasoning_in(entries: &mut Entries) -> Result<Option<Value>, String> {
    let mut found: Option<(&'static str, Value)> = None;
    for key in REASONING_KEYS {
        let Some(text) = take(entries, key) else {
            continue;
        };
        match (text.as_str(), &found) {
            (None, _) => return Err(format!("its {key} is {}, not text", kind_of(&text))),
            (Some(""), _) => {}
            (_, Some((other, known))) if *known != text => {
                return Err(format!("its {other} and its {key} differ. Keep one"));
            }
            _ => found = found.or(Some((key, text))),
        }
    }
    Ok(found.map(|found| found.1))
}

fn calls_in(calls: &Value) -> Result<Vec<ToolCall>, String> {
    let calls = match calls.as_str() {
        Some("") => return Ok(Vec::new()),
        Some(json) => from_json(json.as_bytes())
            .map_err(|cause| format!("its tool calls are text, but no JSON ({cause})"))?,
        None => calls.clone(),
    };
    let listed = items_of(&calls).unwrap_or_else(|| vec![calls]);
    listed.iter().map(call_in).collect()
}

fn call_in(call: &Value) -> Result<ToolCall, String> {
    let mut outer = members(call, "a tool call")?;
    let mut function = match get(&outer, "function") {
        Some(function) => members(function, "a tool call's function")?,
        None => {
            let own = |key: &str| Some((key.into(), take(&mut outer, key)?));
            ["name", "arguments"].into_iter().filter_map(own).collect()
        }
    };
    if get(&function, "name").is_none_or(|name| name.as_str().is_none_or(str::is_empty)) {
        return Err("a tool call has no name".into());
    }
    if get(&function, "arguments").is_none() {
        // Else they would be lost under another name, such as `parameters`.
        let is_usual = |key: &Value| {
            matches!(
                key.as_str(),
                Some("name" | "id" | "type" | "index" | "function")
            )
        };
        if let Some((key, _)) = function.iter().chain(&outer).find(|it| !is_usual(&it.0)) {
            return Err(format!("a tool call has no \"arguments\", but {key:?}"));
        }
        set(&mut function, "arguments", dict_of(Entries::new()));
    }
    if get(&outer, "type").is_none() {
        outer.insert(0, ("type".into(), "function".into()));
    }
    set(&mut outer, "function", Value::from(()));
    Ok(ToolCall { outer, function })
}

fn is_trained(entries: &mut Entries) -> Result<bool, String> {
    let mut is_trained = true;
    for (key, means_trained) in [("weight", true), ("trainable", true), ("masked", false)] {
        let Some(mark) = take(entries, key) else {
            continue;
        };
        let is_set = match &*to_json(&mark) {
            "true" | "1" | "1.0" => true,
            "false" | "0" | "0.0" => false,
            other => return Err(format!("its {key} is {other:.60}, and a mask is 0 or 1")),
        };
        is_trained &= is_set == means_trained;
    }
    Ok(is_trained)
}

pub fn tools_in(field: &Value) -> Result<Vec<Value>, String> {
    if field
        .as_str()
        .is_some_and(|it| matches!(it.trim(), "" | "null"))
    {
        return Ok(Vec::new());
    }
    let tools = list_in(field).ok_or("the tools are neither a list nor the JSON of one")?;
    let definition = |tool: Value| {
        let parsed = tool.as_str().map(|json| from_json(json.as_bytes()));
        let tool = parsed.and_then(Result::ok).unwrap_or(tool);
        members(&tool, "a tool").map(|_| tool)
    };
    tools.into_iter().map(definition).collect()
}

/// `what` names them in an error.
pub fn variables_in(field: &Value, what: &str) -> Result<Entries, String> {
    let variables = match field.as_str() {
        Some("") => Entries::new(),
        Some(json) => {
            let parsed = from_json(json.as_bytes());
            members(&parsed.map_err(|cause| format!("{what}: {cause}"))?, what)?
        }
        None => members(field, what)?,
    };
    match OWN_VARIABLES
        .iter()
        .find(|it| get(&variables, it).is_some())
    {
        Some(name) => Err(format!("{what} cannot set {name}")),
        None => Ok(variables),
    }
}
