//! Hands a conversation to a template, as `apply_chat_template` does.

use std::cell::Cell;

use minijinja::Value;

use super::conversation::{Content, Conversation, Message, ToolCall};
use super::messages::{REASONING_KEYS, variables_in};
use super::values::{Entries, object, set};
use crate::template::{RenderError, Template, dict_of};
use crate::{Error, Result};

/// What a rendering ends with.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    LastMessage,
    GenerationPrompt,
}

/// The tokenizer's special tokens, and the user's variables.
pub struct TemplateVariables(Entries);

impl TemplateVariables {
    /// From the JSON of an object.
    pub fn parse(json: &str) -> Result<Self> {
        let variables = variables_in(&json.into(), "--template-var");
        variables.map(Self).map_err(Error::Argument)
    }
}

pub struct Printer<'a> {
    pub template: &'a Template,
    pub variables: &'a TemplateVariables,
    pub has_used_sandbox: Cell<bool>,
}

impl Printer<'_> {
    pub fn print(
        &self,
        conversation: &Conversation,
        ending: Ending,
    ) -> Result<String, RenderError> {
        let messages: Value = conversation.messages.iter().map(message_value).collect();
        // Some templates take an empty list for tools to announce.
        let tools = (!conversation.tools.is_empty()).then(|| Value::from(&conversation.tools[..]));
        let given = self.variables.0.iter().chain(&conversation.variables);
        let own = [
            ("messages", messages),
            ("tools", tools.into()),
            (
                "add_generation_prompt",
                (ending == Ending::GenerationPrompt).into(),
            ),
        ];
        // Of two equal names, the later counts.
        let context = [("documents".into(), Value::from(()))]
            .into_iter()
            .chain(given.cloned())
            .chain(own.map(|(name, value)| (name.into(), value)));
        let rendered = self.template.render(&dict_of(context.collect()))?;
        self.has_used_sandbox
            .update(|used| used || rendered.through_sandbox);
        Ok(rendered.text)
    }

    /// None if the template fails on it.
    pub fn try_out(&self, conversation: &Conversation, ending: Ending) -> Result<Option<String>> {
        match self.print(conversation, ending) {
            Ok(text) => Ok(Some(text)),
            Err(RenderError::Record(_)) => Ok(None),
            Err(RenderError::Host(error)) => Err(error),
        }
    }
}

fn message_value(message: &Message) -> Value {
    let part = |text: &Value| object([("type", "text".into()), ("text", text.clone())]);
    let content = match &message.content {
        Content::Absent => None,
        Content::Null => Some(Value::from(())),
        Content::Text(text) => Some(text.clone()),
        Content::Parts(texts) => Some(texts.iter().map(part).collect()),
    };
    // Each template reads it under one of these names.
    let reasoning = REASONING_KEYS.map(|key| Some((key, message.reasoning.clone()?)));
    let calls = (!message.calls.is_empty()).then(|| message.calls.iter().map(call_value).collect());
    let own = [("role", message.role.name().into())]
        .into_iter()
        .chain(content.map(|content| ("content", content)))
        .chain(reasoning.into_iter().flatten())
        .chain(calls.map(|calls| ("tool_calls", calls)));
    let own = own.map(|(key, value)| (Value::from(key), value));
    dict_of(own.chain(message.others.iter().cloned()).collect())
}

fn call_value(call: &ToolCall) -> Value {
    let mut outer = call.outer.clone();
    set(&mut outer, "function", dict_of(call.function.clone()));
    dict_of(outer)
}
