//! Which spellings of a message a template takes. Given another, most drop or garble the text and
//! raise nothing. So each is tried once, and a record is respelt only where it has to be.

use minijinja::Value;

use super::conversation::{Content, Conversation, Message, Role};
use super::printer::{Ending, Printer};
use super::stand_ins::{self, ANSWER, ARGUMENT, DESCRIPTION, QUESTION, REASONING, RESULT};
use super::values::{entries_of, get, set};
use crate::Result;
use crate::template::{from_json, to_json};

const ROLES: [Role; 5] = [
    Role::User,
    Role::Assistant,
    Role::System,
    Role::Developer,
    Role::Tool,
];

/// Which of two spellings work.
#[derive(Clone, Copy, Default, PartialEq)]
enum Takes {
    /// Or neither, and then respelling is no use.
    #[default]
    Both,
    First,
    Second,
}

impl Takes {
    fn of(first: bool, second: bool) -> Self {
        match (first, second) {
            (true, false) => Self::First,
            (false, true) => Self::Second,
            _ => Self::Both,
        }
    }
}

#[derive(Default)]
pub struct Shapes {
    /// For each role: text, or a list of parts.
    content: [Takes; ROLES.len()],
    /// An object, or its JSON.
    arguments: Takes,
    /// What works as the content of a message that only calls tools. The first is the safest.
    beside_calls: Vec<Content>,
    /// A tool's definition under `function`, or bare.
    tools: Takes,
    lacks_developer: bool,
    pub takes_reasoning: bool,
}

impl Shapes {
    /// Each step builds on what the earlier ones have found.
    pub fn of(printer: &Printer) -> Result<Self> {
        let mut shapes = Self::default();
        let shown = |content| shows(printer, exchange(content), &[QUESTION, ANSWER]);
        if !shown(text_of)? && shown(parts_of)? {
            shapes.content = [Takes::Second; ROLES.len()];
        }
        shapes.try_tools(printer)?;
        shapes.try_calls(printer)?;
        for role in ROLES {
            shapes.try_content(printer, role)?;
        }
        let mut reasoned = shapes.adapted(exchange(text_of));
        reasoned.messages[1].reasoning = Some(REASONING.into());
        shapes.takes_reasoning = shows(printer, reasoned, &[REASONING])?;
        Ok(shapes)
    }

    fn try_tools(&mut self, printer: &Printer) -> Result<()> {
        let works = |tool| {
            let mut conversation = self.adapted(exchange(text_of));
            conversation.tools = vec![tool];
            shows(printer, conversation, &[DESCRIPTION])
        };
        let bare = stand_ins::bare_tool();
        self.tools = Takes::of(works(stand_ins::wrapped(bare.clone()))?, works(bare)?);
        Ok(())
    }

    fn try_calls(&mut self, printer: &Printer) -> Result<()> {
        let working = |arguments: Value| {
            let mut contents = Vec::new();
            for content in [
                self.content_for(Role::Assistant, text_of("")),
                Content::Absent,
                Content::Null,
            ] {
                let mut conversation = self.adapted(with_call());
                conversation.messages[1] = stand_ins::call(content.clone(), arguments.clone());
                let text = printer
                    .try_out(&conversation, Ending::LastMessage)?
                    .unwrap_or_default();
                let turn = text.rsplit(QUESTION).next().unwrap_or_default();
                // Python's spelling of a null or of a dict, or JSON that was encoded twice.
                let is_garbled = ["None", "{'x'", "\\\"x"].iter().any(|it| turn.contains(it));
                contents.extend((turn.contains(ARGUMENT) && !is_garbled).then_some(content));
            }
            Result::<_>::Ok(contents)
        };
        let with_object = working(stand_ins::arguments())?;
        let with_json = working(to_json(&stand_ins::arguments()).into())?;
        self.arguments = Takes::of(!with_object.is_empty(), !with_json.is_empty());
        self.beside_calls = if with_object.is_empty() {
            with_json
        } else {
            with_object
        };
        Ok(())
    }

    fn try_content(&mut self, printer: &Printer, role: Role) -> Result<()> {
        let word = stand_ins::INSTRUCTION;
        let works = |content| {
            let message = Message {
                content,
                ..stand_ins::message(role, "")
            };
            let mut conversation = self.adapted(match role {
                Role::Tool => with_call(),
                _ => exchange(text_of),
            });
            match role {
                Role::System | Role::Developer => conversation.messages.insert(0, message),
                Role::User => conversation.messages[0] = message,
                Role::Assistant => conversation.messages[1] = message,
                Role::Tool => conversation.messages[2] = message,
            }
            let text = printer.try_out(&conversation, Ending::LastMessage)?;
            // A list that was printed whole shows its keys.
            let dumps = [format!("'text': '{word}"), format!("\"text\": \"{word}")];
            let is_sound = |text: String| !dumps.iter().any(|dump| text.contains(dump));
            Result::<_>::Ok(
                text.filter(|text| text.contains(word))
                    .is_some_and(is_sound),
            )
        };
        let (takes_text, takes_parts) = (works(text_of(word))?, works(parts_of(word))?);
        // Where neither shows, the record is refused as it would be with text.
        self.content[role as usize] = Takes::of(takes_text || !takes_parts, takes_parts);
        self.lacks_developer |= role == Role::Developer && !takes_text && !takes_parts;
        Ok(())
    }

    /// The conversation in spellings that the template takes.
    pub fn adapted(&self, mut conversation: Conversation) -> Conversation {
        for tool in &mut conversation.tools {
            let entries = entries_of(tool).unwrap_or_default();
            match (self.tools, get(&entries, "function")) {
                (Takes::First, None) if get(&entries, "name").is_some() => {
                    *tool = stand_ins::wrapped(tool.clone());
                }
                (Takes::Second, Some(bare)) => *tool = bare.clone(),
                _ => {}
            }
        }
        conversation
            .messages
            .iter_mut()
            .for_each(|it| self.adapt(it));
        conversation
    }

    fn adapt(&self, message: &mut Message) {
        if message.role == Role::Developer && self.lacks_developer {
            message.role = Role::System;
        }
        let only_calls = !message.calls.is_empty() && message.content.texts().all(str::is_empty);
        if !only_calls || !self.beside_calls.contains(&message.content) {
            let safest = self.beside_calls.first().filter(|_| only_calls).cloned();
            let content = match std::mem::replace(&mut message.content, Content::Absent) {
                Content::Absent => text_of(""),
                content => content,
            };
            message.content = safest.unwrap_or_else(|| self.content_for(message.role, content));
        }
        for call in &mut message.calls {
            let given = get(&call.function, "arguments")
                .cloned()
                .unwrap_or_default();
            let respelt = match (self.arguments, given.as_str()) {
                (Takes::First, Some("")) => from_json(b"{}").ok(),
                (Takes::First, Some(json)) => from_json(json.as_bytes()).ok(),
                (Takes::Second, None) => Some(to_json(&given).into()),
                _ => None,
            };
            set(&mut call.function, "arguments", respelt.unwrap_or(given));
        }
    }

    fn content_for(&self, role: Role, content: Content) -> Content {
        match (self.content[role as usize], content) {
            (Takes::First, parts @ Content::Parts(_)) => Content::Text(parts.joined().into()),
            (Takes::Second, Content::Text(text)) => Content::Parts(vec![text]),
            (_, content) => content,
        }
    }
}

fn text_of(text: &str) -> Content {
    Content::Text(text.into())
}

fn parts_of(text: &str) -> Content {
    Content::Parts(vec![Value::from(text)])
}

fn exchange(content: fn(&str) -> Content) -> Conversation {
    let message = |(role, text)| Message {
        content: content(text),
        ..stand_ins::message(role, "")
    };
    let messages = [(Role::User, QUESTION), (Role::Assistant, ANSWER)];
    Conversation::default().with_messages(messages.map(message))
}

/// A question, a call, its result and an answer.
fn with_call() -> Conversation {
    let mut conversation = exchange(text_of);
    let call = stand_ins::call(Content::Absent, stand_ins::arguments());
    let between = [call, stand_ins::message(Role::Tool, RESULT)];
    conversation.messages.splice(1..1, between);
    conversation
}

fn shows(printer: &Printer, conversation: Conversation, words: &[&str]) -> Result<bool> {
    let text = printer.try_out(&conversation, Ending::LastMessage)?;
    Ok(text.is_some_and(|text| words.iter().all(|word| text.contains(word))))
}
