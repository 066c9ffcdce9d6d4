//! What a template puts before and after an assistant's turn, as seen on made-up conversations.

use super::conversation::{Content, Conversation, Message, Role};
use super::markers::{markers_in, shared_start};
use super::printer::{Ending, Printer};
use super::shapes::Shapes;
use super::stand_ins::{
    self, ANSWER, ARGUMENT, NEXT_ANSWER, NEXT_QUESTION, QUESTION, REASONING, RESULT, message,
};
use crate::Result;
use crate::encode::Surfaces;

/// All that lies between the end of a text and the end of the generation prompt after it.
#[derive(Clone, Default)]
pub struct Bridge {
    pub text: String,
    /// Where it has closed the message before, and begins to open the assistant's.
    pub header_start: usize,
}

impl Bridge {
    pub fn header(&self) -> &str {
        &self.text[self.header_start..]
    }
}

#[derive(Default)]
pub struct Habits {
    pub after_user: Bridge,
    /// None if the template takes no tool's result.
    pub after_tool: Option<Bridge>,
    pub stop_markers: Vec<String>,
    /// The markers that open or end a turn, and that no special token protects from being typed.
    pub unprotected: Vec<String>,
    /// What opens the message after an assistant's, for templates that have no markers.
    pub openings: Vec<String>,
    /// Whether a turn is rendered in another way once more have followed, without reasoning and with.
    pub rewrites: [bool; 2],
}

/// Renders made-up messages under the conditions of a real conversation.
pub struct Prober<'a> {
    pub printer: &'a Printer<'a>,
    pub shapes: &'a Shapes,
    pub surfaces: &'a Surfaces,
    /// Its variables, any tools, and the messages that come before the made-up ones.
    pub start: Conversation,
}

impl Prober<'_> {
    pub fn habits(&self) -> Result<Habits> {
        let mut habits = Habits::default();
        let question = message(Role::User, QUESTION);
        let prompt = self.after(QUESTION, &[&question], Ending::GenerationPrompt)?;
        let prompt = prompt.unwrap_or_default();

        let answer = message(Role::Assistant, ANSWER);
        let next = message(Role::User, NEXT_QUESTION);
        let text_turn = self.around(ANSWER, &answer, &next, NEXT_QUESTION)?;
        let call_turn = self.around(ARGUMENT, &call(), &message(Role::Tool, RESULT), RESULT)?;
        // Such a template ends a turn with the next role's marker.
        let has_no_closing = |turn: &(String, String)| self.markers(&turn.0).is_empty();
        let is_open_ended = text_turn.as_ref().is_some_and(has_no_closing);
        for (at_end, before_next) in [text_turn, call_turn].into_iter().flatten() {
            let shared = shared_start(&before_next, &at_end, self.surfaces);
            let (closing, opening) = before_next.split_at(shared);
            let stops = self.stops(closing, opening, &at_end[shared..], &prompt, is_open_ended);
            habits
                .stop_markers
                .extend(stops.into_iter().map(String::from));
            habits.openings.push(opening.into());
        }

        let stops = &habits.stop_markers;
        let bridge = |role| self.bridge(QUESTION, role, stops);
        habits.after_user = bridge(Role::User)?.unwrap_or_default();
        habits.after_tool = bridge(Role::Tool)?;
        let leading = |text| self.markers(text).first().copied();
        let openers = [habits.openings.first(), Some(&habits.after_user.text)];
        let openers = openers.into_iter().filter_map(|text| leading(text?));
        habits.unprotected = (stops.iter().map(String::as_str).chain(openers))
            .filter(|marker| self.surfaces.specials_in(marker).next().is_none())
            .map(String::from)
            .collect();
        habits.rewrites = [
            self.rewrites(answer, stops)?,
            self.rewrites(self.reasoned(), stops)?,
        ];
        Ok(habits)
    }

    /// After a user's message with this text, or with `Role::Tool` after a result that followed it.
    pub fn bridge(&self, question: &str, role: Role, stops: &[String]) -> Result<Option<Bridge>> {
        let (call, result) = (call(), message(Role::Tool, RESULT));
        let question = message(Role::User, &format!("{question} {NEXT_QUESTION}"));
        let (messages, last_word) = match role {
            Role::Tool => (&[&question, &call, &result][..], RESULT),
            _ => (&[&question][..], NEXT_QUESTION),
        };
        let Some(text) = self.after(last_word, messages, Ending::GenerationPrompt)? else {
            return Ok(None);
        };
        let text = text.trim_start().to_owned();
        // With some templates, the next role's marker is the stop marker of an assistant's turn.
        let stop_ends = stops
            .iter()
            .filter_map(|it| Some(text.find(it)? + it.len()));
        let header_start = match stop_ends
            .min()
            .filter(|&end| !text[end..].trim().is_empty())
        {
            Some(end) => end,
            None => {
                let closing = self.after(last_word, messages, Ending::LastMessage)?;
                let closing = closing.unwrap_or_default();
                let shared = shared_start(&text, closing.trim_start(), self.surfaces);
                if text[shared..].trim().is_empty() {
                    0
                } else {
                    shared
                }
            }
        };
        let header_start = text.len() - text[header_start..].trim_start().len();
        Ok(Some(Bridge { text, header_start }))
    }

    fn print(&self, messages: &[&Message], ending: Ending) -> Result<Option<String>> {
        let mut conversation = self.start.clone();
        conversation
            .messages
            .extend(messages.iter().copied().cloned());
        self.printer
            .try_out(&self.shapes.adapted(conversation), ending)
    }

    /// What follows `word`.
    fn after(&self, word: &str, messages: &[&Message], ending: Ending) -> Result<Option<String>> {
        let text = self.print(messages, ending)?.unwrap_or_default();
        Ok(text.rsplit_once(word).map(|(_, rest)| rest.into()))
    }

    /// What follows the `word` of a turn where that is the last, and what leads on to `next`'s.
    fn around(
        &self,
        word: &str,
        turn: &Message,
        next: &Message,
        next_word: &str,
    ) -> Result<Option<(String, String)>> {
        let question = message(Role::User, QUESTION);
        let at_end = self.after(word, &[&question, turn], Ending::LastMessage)?;
        let rest = self.after(word, &[&question, turn, next], Ending::LastMessage)?;
        let between = rest.as_ref().and_then(|rest| rest.split_once(next_word));
        Ok(at_end.map(|at_end| {
            let between = between.map_or(&*at_end, |found| found.0).to_owned();
            (at_end, between)
        }))
    }

    fn markers<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let ranges = markers_in(text, self.surfaces).into_iter();
        ranges.map(|range| &text[range]).collect()
    }

    /// `closing` follows a turn in any case. Then comes the `opening` of the next message, or at
    /// the end of the conversation the `trailer`.
    fn stops<'t>(
        &self,
        closing: &'t str,
        opening: &'t str,
        trailer: &'t str,
        prompt: &str,
        is_open_ended: bool,
    ) -> Vec<&'t str> {
        let mut markers = self.markers(closing);
        // A template that always ends with the generation prompt has opened a turn in both cases.
        if markers.len() > 1 && !trailer.trim().is_empty() && prompt.ends_with(trailer) {
            markers.pop();
        }
        if let Some(last) = markers.pop().filter(|_| !is_open_ended) {
            return vec![last];
        }
        let leading = |text: &'t str| {
            let first = self.markers(text).first().copied();
            first.filter(|marker| text.trim_start().starts_with(marker))
        };
        [trailer, opening].into_iter().filter_map(leading).collect()
    }

    fn reasoned(&self) -> Message {
        if !self.shapes.takes_reasoning {
            let text = format!("<think>\n{REASONING}\n</think>\n\n{ANSWER}");
            return message(Role::Assistant, &text);
        }
        Message {
            reasoning: Some(REASONING.into()),
            ..message(Role::Assistant, ANSWER)
        }
    }

    fn rewrites(&self, turn: Message, stops: &[String]) -> Result<bool> {
        let (question, next) = (
            message(Role::User, QUESTION),
            message(Role::User, NEXT_QUESTION),
        );
        let longer = [
            &question,
            &turn,
            &next,
            &message(Role::Assistant, NEXT_ANSWER),
        ];
        let (Some(alone), Some(followed)) = (
            self.print(&longer[..2], Ending::LastMessage)?,
            self.print(&longer, Ending::LastMessage)?,
        ) else {
            return Ok(false);
        };
        let answer_end = alone.rfind(ANSWER).unwrap_or_default();
        let stop_end =
            |stop: &String| Some(answer_end + alone[answer_end..].find(stop)? + stop.len());
        let end = stops.iter().filter_map(stop_end).min();
        Ok(!followed.starts_with(&alone[..end.unwrap_or(answer_end)]))
    }
}

fn call() -> Message {
    stand_ins::call(Content::Absent, stand_ins::arguments())
}
