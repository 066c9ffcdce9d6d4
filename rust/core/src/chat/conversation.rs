//! A conversation, whichever way its record spelt it.

use std::fmt::{Display, Formatter};

use minijinja::Value;

use super::values::{Change, Entries, get, spell_unescaped, with_texts};
use crate::template::{dict_of, from_json, to_json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    System,
    Developer,
    User,
    Assistant,
    Tool,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::Developer => "developer",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }

    pub fn gives_instructions(self) -> bool {
        matches!(self, Self::System | Self::Developer)
    }
}

/// Where a message is in its record, for errors. Numbers count from 1.
#[derive(Clone, Copy)]
pub enum Label {
    /// In the record's only list.
    Number(usize),
    Item(&'static str, usize),
    /// A text that is a message by itself.
    Whole(&'static str),
}

impl Display for Label {
    fn fmt(&self, out: &mut Formatter) -> std::fmt::Result {
        match self {
            Self::Number(number) => write!(out, "message {number}"),
            Self::Item(list, number) => write!(out, "message {number} of the {list}"),
            Self::Whole(name) => write!(out, "the {name}"),
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum Content {
    Absent,
    /// Only for the templates that want it beside calls. A record's null is absent.
    Null,
    Text(Value),
    /// The text of each.
    Parts(Vec<Value>),
}

impl Content {
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        let texts = match self {
            Self::Absent | Self::Null => &[],
            Self::Text(text) => std::slice::from_ref(text),
            Self::Parts(texts) => &texts[..],
        };
        texts.iter().filter_map(Value::as_str)
    }

    pub fn joined(&self) -> String {
        self.texts().collect()
    }
}

#[derive(Clone, PartialEq)]
pub struct ToolCall {
    /// All of it. Its `function` is only there to keep its place.
    pub outer: Entries,
    /// It has a `name` that is text, and `arguments`.
    pub function: Entries,
}

#[derive(Clone)]
pub struct Message {
    pub role: Role,
    pub(super) content: Content,
    pub(super) reasoning: Option<Value>,
    pub(super) calls: Vec<ToolCall>,
    /// Such as `name` and `tool_call_id`. The template gets them as they are.
    pub(super) others: Entries,
    /// False if the record marks it off.
    pub is_trained: bool,
    pub label: Label,
}

impl Message {
    pub fn new(role: Role, text: impl Into<Value>, label: Label) -> Self {
        Self {
            role,
            content: Content::Text(text.into()),
            reasoning: None,
            calls: Vec::new(),
            others: Entries::new(),
            is_trained: true,
            label,
        }
    }

    pub fn is_supervised(&self) -> bool {
        self.role == Role::Assistant && self.is_trained
    }

    pub fn says_the_same_as(&self, other: &Self) -> bool {
        (self.role, &self.content, &self.reasoning, &self.calls)
            == (other.role, &other.content, &other.reasoning, &other.calls)
    }

    fn reasoning_text(&self) -> Option<&str> {
        self.reasoning.as_ref()?.as_str()
    }

    /// What people would call its text.
    pub fn said(&self) -> impl Iterator<Item = &str> {
        let names = self.calls.iter().map(|call| get(&call.function, "name"));
        self.texts().chain(names.filter_map(|name| name?.as_str()))
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        let reasoning = self.reasoning_text().into_iter();
        reasoning.chain(self.content.texts())
    }

    /// Appends its texts, and its calls' names and arguments, each with a NUL after it.
    fn spell_words(&self, out: &mut String) {
        self.texts().for_each(|text| out.extend([text, "\0"]));
        for call in &self.calls {
            let member = |key| get(&call.function, key).cloned().unwrap_or_default();
            let arguments = member("arguments");
            let parsed = (arguments.as_str()).and_then(|json| from_json(json.as_bytes()).ok());
            spell_unescaped(&member("name"), out);
            spell_unescaped(&parsed.unwrap_or(arguments), out);
        }
    }
}

#[derive(Clone, Default)]
pub struct Conversation {
    pub messages: Vec<Message>,
    pub tools: Vec<Value>,
    /// The record's own variables for the template.
    pub variables: Entries,
}

impl Conversation {
    /// The same tools and variables, with other messages.
    pub fn with_messages(&self, messages: impl Into<Vec<Message>>) -> Self {
        Self {
            messages: messages.into(),
            tools: self.tools.clone(),
            variables: self.variables.clone(),
        }
    }

    /// Appends all that it says, which is what dedup and splits hash. `docs/format.md` spells it.
    pub fn spell(&self, out: &mut String) {
        let mut add = |text: &str| {
            out.push_str(text);
            out.push('\0');
        };
        for message in &self.messages {
            add(message.role.name());
            message.texts().for_each(&mut add);
            for call in &message.calls {
                add(&sorted_json(&call.function));
            }
        }
        self.tools.iter().for_each(|tool| add(&to_json(tool)));
        if !self.variables.is_empty() {
            add(&sorted_json(&self.variables));
        }
    }

    /// Appends what its words are taken from. Tools, variables and system messages are
    /// `instructions`.
    pub fn spell_words(&self, instructions: &mut String, rest: &mut String) {
        let variables = self.variables.iter().map(|(_, value)| value);
        for value in self.tools.iter().chain(variables) {
            spell_unescaped(value, instructions);
        }
        for message in &self.messages {
            match message.role.gives_instructions() {
                true => message.spell_words(instructions),
                false => message.spell_words(rest),
            }
        }
    }

    /// Appends the rest of what it holds, such as ids and times.
    pub fn spell_metadata(&self, out: &mut String) {
        for message in &self.messages {
            let calls = message.calls.iter().map(|call| &call.outer);
            let filled = calls.chain([&message.others]).filter(|it| !it.is_empty());
            out.extend(filled.map(sorted_json));
        }
    }

    /// Puts each text of the record, keys too, as `change` has it.
    pub(super) fn change_texts(&mut self, change: Change) {
        let mut apply = |value: &mut Value| *value = with_texts(value, true, change);
        let mut all_entries = vec![&mut self.variables];
        self.tools.iter_mut().for_each(&mut apply);
        for message in &mut self.messages {
            match &mut message.content {
                Content::Absent | Content::Null => {}
                Content::Text(text) => apply(text),
                Content::Parts(texts) => texts.iter_mut().for_each(&mut apply),
            }
            message.reasoning.iter_mut().for_each(&mut apply);
            all_entries.push(&mut message.others);
            for call in &mut message.calls {
                all_entries.extend([&mut call.outer, &mut call.function]);
            }
        }
        for (key, value) in all_entries.into_iter().flatten() {
            apply(key);
            apply(value);
        }
    }
}

/// A table gives all its rows one order of keys.
fn sorted_json(entries: &Entries) -> String {
    let mut sorted = entries.clone();
    sorted.sort_by(|one, other| one.0.cmp(&other.0));
    to_json(&dict_of(sorted))
}
