//! Marks the ends of a conversation's texts, so that a rendering tells where each has gone.

use std::ops::Range;

use minijinja::Value;

use super::conversation::{Content, Conversation, Message, Role};
use super::nonce::{Mark, MarkKind, Nonce};
use super::values::{entries_of, get, set, with_texts};
use crate::template::dict_of;

const THINK_TAGS: [&str; 2] = ["<think>", "</think>"];

#[derive(Clone, Copy, PartialEq)]
pub enum TextKind {
    Content,
    /// Content that is empty, or all whitespace. A template may well leave it out.
    Blank,
    Reasoning,
    CallName,
    Argument,
    ToolName,
}

/// One text that can be anchored. They are numbered in the conversation's order.
pub struct Place {
    pub kind: TextKind,
    /// None for a tool's name.
    pub message: Option<usize>,
    /// How much whitespace lies before its first anchor.
    pub indent: usize,
    /// The text, if it has no anchors.
    pub unanchored: Option<String>,
}

/// What a text can have in it without changing the rendering.
#[derive(Clone, Copy, PartialEq)]
pub enum Marking {
    Anchors,
    /// Only breaks, wherever a special token could start once the template has cut the text.
    Breaks,
    Nothing,
}

/// Where the text of a place lies in a rendering, less the whitespace around it.
#[derive(Clone)]
pub struct Region {
    pub range: Range<usize>,
    pub place: usize,
}

struct Anchorer<'a> {
    nonce: &'a Nonce,
    /// For each place. Those past its end get anchors.
    markings: &'a [Marking],
    places: Vec<Place>,
    message: Option<usize>,
}

/// The conversation with its texts marked, and all its places.
pub fn anchored(
    conversation: &Conversation,
    nonce: &Nonce,
    markings: &[Marking],
) -> (Conversation, Vec<Place>) {
    let mut anchorer = Anchorer {
        nonce,
        markings,
        places: Vec::new(),
        message: None,
    };
    let mut marked = conversation.clone();
    for tool in &mut marked.tools {
        *tool = anchorer.tool(tool).unwrap_or_else(|| tool.clone());
    }
    for (index, message) in marked.messages.iter_mut().enumerate() {
        anchorer.message = Some(index);
        anchorer.mark_message(message);
    }
    (marked, anchorer.places)
}

impl Anchorer<'_> {
    fn tool(&mut self, tool: &Value) -> Option<Value> {
        let mut entries = entries_of(tool)?;
        match get(&entries, "function") {
            Some(function) => {
                let function = self.tool(function)?;
                set(&mut entries, "function", function);
            }
            None => {
                let name = self.all_in(get(&entries, "name")?, TextKind::ToolName);
                set(&mut entries, "name", name);
            }
        }
        Some(dict_of(entries))
    }

    fn mark_message(&mut self, message: &mut Message) {
        if let Some(reasoning) = &mut message.reasoning {
            *reasoning = self.all_in(reasoning, TextKind::Reasoning);
        }
        let texts = match &mut message.content {
            Content::Absent | Content::Null => &mut [],
            Content::Text(text) => std::slice::from_mut(text),
            Content::Parts(texts) => &mut texts[..],
        };
        let is_alone = texts.len() == 1 && message.calls.is_empty();
        for value in texts {
            let (text, mut marked) = (value.as_str().unwrap_or_default(), String::new());
            if text.trim().is_empty() && is_alone {
                self.mark(text, TextKind::Blank, &mut marked);
            } else if message.role == Role::Assistant {
                self.mark_answer(text, &mut marked);
            } else {
                self.mark_unless_blank(text, TextKind::Content, &mut marked);
            }
            *value = marked.into();
        }
        for call in &mut message.calls {
            for (key, kind) in [
                ("name", TextKind::CallName),
                ("arguments", TextKind::Argument),
            ] {
                let marked = get(&call.function, key).map(|value| self.all_in(value, kind));
                set(&mut call.function, key, marked.unwrap_or_default());
            }
        }
    }

    fn all_in(&mut self, value: &Value, kind: TextKind) -> Value {
        with_texts(value, false, &mut |text| {
            let mut marked = String::new();
            self.mark_unless_blank(text, kind, &mut marked);
            Some(marked)
        })
    }

    /// Templates cut an answer at its think tags, so each piece between those is a place.
    fn mark_answer(&mut self, text: &str, out: &mut String) {
        let mut done = 0;
        for at in memchr::memchr_iter(b'<', text.as_bytes()) {
            let Some(&tag) = THINK_TAGS.iter().find(|tag| text[at..].starts_with(*tag)) else {
                continue;
            };
            let is_reasoning = tag == THINK_TAGS[1];
            let kind = if is_reasoning {
                TextKind::Reasoning
            } else {
                TextKind::Content
            };
            self.mark_unless_blank(&text[done..at], kind, out);
            out.push_str(tag);
            done = at + tag.len();
        }
        self.mark_unless_blank(&text[done..], TextKind::Content, out);
    }

    fn mark_unless_blank(&mut self, text: &str, kind: TextKind, out: &mut String) {
        match text.trim() {
            "" => out.push_str(text),
            _ => self.mark(text, kind, out),
        }
    }

    /// The anchors stand inside any outer whitespace, which many templates trim.
    fn mark(&mut self, text: &str, kind: TextKind, out: &mut String) {
        let place = self.places.len();
        let indent = text.len() - text.trim_start().len();
        let end = text.trim_end().len().max(indent);
        let marking = *self.markings.get(place).unwrap_or(&Marking::Anchors);
        self.places.push(Place {
            kind,
            message: self.message,
            indent,
            unanchored: (marking != Marking::Anchors).then(|| self.nonce.take_out(text.into()).0),
        });
        match marking {
            Marking::Anchors => {
                out.reserve(text.len() + 64);
                out.push_str(&text[..indent]);
                self.nonce.push(MarkKind::Open, place, out);
                out.push_str(&text[indent..end]);
                self.nonce.push(MarkKind::Close, place, out);
                out.push_str(&text[end..]);
            }
            Marking::Breaks => {
                let starts = memchr::memchr2_iter(b'<', b'[', text.as_bytes());
                out.push_str(self.nonce.broken(text, starts).as_deref().unwrap_or(text));
            }
            Marking::Nothing => out.push_str(text),
        }
    }
}

/// In the rendering's order. A text that is there twice has two, and one that was cut has none.
pub fn regions_of(marks: &[Mark], places: usize) -> Vec<Region> {
    let (mut regions, mut open) = (Vec::new(), None);
    for &Mark { at, kind, place } in marks {
        match (kind, open) {
            (MarkKind::Open, _) => open = Some((place, at)),
            (MarkKind::Close, Some((opened, start))) if opened == place && place < places => {
                regions.push(Region {
                    range: start..at,
                    place,
                });
                open = None;
            }
            _ => {}
        }
    }
    regions
}
