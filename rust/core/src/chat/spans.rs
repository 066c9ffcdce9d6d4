//! Finds each assistant's turn in a rendering: from the end of the generation prompt to the end of
//! the stop marker. It is only ever sought between the texts of the other messages.

use std::ops::Range;

use super::anchors::{Place, Region, TextKind};
use super::conversation::{Message, Role};
use super::habits::{Bridge, Habits};
use super::markers::{markers_in, shared_start};
use crate::encode::Surfaces;
use crate::template::RenderError;

pub struct TurnSpan {
    pub message: usize,
    pub range: Range<usize>,
    pub has_stop_marker: bool,
}

/// Texts of one message with no other message's between them.
struct TextRun {
    message: Option<usize>,
    range: Range<usize>,
    /// The whitespace that the first of them started with.
    indent: usize,
}

/// Where a turn is sought.
struct Window {
    /// From the text before it to the text after it.
    range: Range<usize>,
    /// From the start of its own first text to the end of its last, where those are known.
    own: Option<Range<usize>>,
    indent: usize,
    /// The role of the message before it, if `range` starts right after the text of that.
    follows: Option<Role>,
}

pub struct SpanFinder<'a> {
    pub text: &'a str,
    pub messages: &'a [Message],
    pub habits: &'a Habits,
    pub surfaces: &'a Surfaces,
    /// What the record itself has said, in order. No marker is taken from there.
    pub typed: &'a [Range<usize>],
}

/// Gives the bridge to a message under the conversation's own instructions and question.
pub type OwnBridge<'f> = &'f mut dyn FnMut(usize, Role) -> crate::Result<Option<Bridge>>;

impl SpanFinder<'_> {
    pub fn find(
        &self,
        places: &[Place],
        regions: &[Region],
        own_bridge: OwnBridge,
    ) -> Result<Vec<TurnSpan>, RenderError> {
        let runs = self.runs(places, regions);
        let mut of_message = vec![Vec::new(); self.messages.len()];
        for (index, run) in runs.iter().enumerate() {
            run.message.inspect(|&it| of_message[it].push(index));
        }
        let mut spans: Vec<TurnSpan> = Vec::new();
        for message in (0..self.messages.len()).filter(|&it| self.is_assistant(Some(it))) {
            let mut done = spans.last().map_or(0, |span| span.range.end);
            // A template may put a tool's result between a message's call and its text.
            let own = of_message[message].iter().copied().map(Some);
            let unanchored = of_message[message].is_empty().then_some(None);
            for run in own.chain(unanchored) {
                let window = match run {
                    Some(index) => self.window_around(&runs, index, done),
                    None => self.window_after(&runs, &of_message, message, done)?,
                };
                let Some(start) = self.start(&window, message, own_bridge)? else {
                    continue;
                };
                let (end, has_stop_marker) = self.end(&window, start);
                spans.push(TurnSpan {
                    message,
                    range: start..end,
                    has_stop_marker,
                });
                done = end;
            }
        }
        let unplaced = self.messages.iter().zip(&of_message);
        for (message, _) in unplaced.filter(|it| it.0.role != Role::Assistant && it.1.is_empty()) {
            self.check_outside(message, &spans)?;
        }
        Ok(spans)
    }

    /// For a message without anchors, which cannot have bounded any turn.
    fn check_outside(&self, message: &Message, spans: &[TurnSpan]) -> Result<(), RenderError> {
        let ranges: Vec<_> = spans.iter().map(|span| span.range.clone()).collect();
        for text in message.said().map(str::trim).filter(|it| !it.is_empty()) {
            let mut places = self
                .text
                .match_indices(text)
                .map(|(at, _)| at..at + text.len());
            if self.text.contains(text) && places.all(|place| overlaps(&ranges, &place)) {
                return Err(RenderError::Record(format!(
                    "{}: the chat template puts this text inside an assistant's turn, \
                     and there is no telling where it ends",
                    message.label
                )));
            }
        }
        Ok(())
    }

    fn is_assistant(&self, message: Option<usize>) -> bool {
        message.is_some_and(|it| self.messages[it].role == Role::Assistant)
    }

    fn runs(&self, places: &[Place], regions: &[Region]) -> Vec<TextRun> {
        let (mut all, mut is_seen) = (Vec::<TextRun>::new(), vec![false; places.len()]);
        for Region { range, place } in regions {
            let Place {
                kind,
                message,
                indent,
                ..
            } = places[*place];
            // Templates repeat a call's name where they give its result.
            if std::mem::replace(&mut is_seen[*place], true) && kind == TextKind::CallName {
                continue;
            }
            match all.last_mut() {
                Some(last) if last.message == message => last.range.end = range.end,
                _ => all.push(TextRun {
                    message,
                    range: range.clone(),
                    indent,
                }),
            }
        }
        all
    }

    fn window_around(&self, runs: &[TextRun], index: usize, done: usize) -> Window {
        let own = &runs[index];
        let before = index.checked_sub(1).map(|it| &runs[it]);
        let start = before.map_or(0, |it| it.range.end);
        let end = runs.get(index + 1).map(|it| it.range.start);
        let previous = before.and_then(|it| it.message).filter(|&previous| {
            let is_result = self.messages[previous].role == Role::Tool;
            start >= done && (Some(previous + 1) == own.message || is_result)
        });
        Window {
            range: start.max(done).min(own.range.start)..end.unwrap_or(self.text.len()),
            own: Some(own.range.clone()),
            indent: own.indent,
            follows: previous.map(|it| self.messages[it].role),
        }
    }

    /// For a message that has no anchor: it is empty, or the template looks at its ends.
    fn window_after(
        &self,
        runs: &[TextRun],
        of_message: &[Vec<usize>],
        message: usize,
        done: usize,
    ) -> Result<Window, RenderError> {
        let (mut start, mut follows) = (done, None);
        // Any message between it and the last that was found must have no text to be mistaken.
        for earlier in (0..message).rev() {
            let Message { role, label, .. } = self.messages[earlier];
            if role == Role::Assistant {
                break;
            }
            if let Some(&index) = of_message[earlier].last() {
                start = runs[index].range.end.max(done);
                follows = (earlier + 1 == message).then_some(role);
                break;
            }
            if !self.messages[earlier].said().all(|it| it.trim().is_empty()) {
                return Err(RenderError::Record(format!(
                    "{label}: the template alters this text and the answer to it, \
                     so there is no telling where one ends and the other starts"
                )));
            }
        }
        let next = runs.partition_point(|it| it.range.start < start || it.range.end <= start);
        let end = runs.get(next).map_or(self.text.len(), |it| it.range.start);
        Ok(Window {
            range: start..end,
            own: None,
            indent: 0,
            follows,
        })
    }

    /// None if the template has left the turn out.
    fn start(
        &self,
        window: &Window,
        message: usize,
        own_bridge: OwnBridge,
    ) -> Result<Option<usize>, RenderError> {
        let role = window.follows.unwrap_or(Role::User);
        let after_tool = self
            .habits
            .after_tool
            .as_ref()
            .filter(|_| role == Role::Tool);
        let mut start = self.after_bridge(window, after_tool.unwrap_or(&self.habits.after_user));
        let first_text = window.own.as_ref().map(|own| own.start);
        let is_plain = |(start, text)| self.text[start..text].trim().is_empty();
        // What lies before the text may be the prompt's or the turn's, and a flag such as
        // `/no_think` in the conversation may decide which.
        if !start.zip(first_text).is_some_and(is_plain)
            && let Some(bridge) = own_bridge(message, role).map_err(RenderError::Host)?
        {
            start = self.after_bridge(window, &bridge);
        }
        Ok(start.or(first_text.map(|text| {
            let before = &self.text[window.range.start..text];
            text - window.indent.min(before.len() - before.trim_end().len())
        })))
    }

    /// Where the generation prompt stops matching.
    fn after_bridge(&self, window: &Window, bridge: &Bridge) -> Option<usize> {
        let limit = window
            .own
            .as_ref()
            .map_or(window.range.end, |own| own.start);
        let first = limit - self.text[window.range.start..limit].trim_start().len();
        let matched =
            |at: usize, wanted| shared_start(&self.text[at..limit], wanted, self.surfaces);
        // With how much of the header it has matched.
        let mut best = None;
        if window.follows.is_some_and(|role| role != Role::Assistant) {
            let length = matched(first, &bridge.text);
            if length == bridge.text.len() {
                return Some(first + length);
            }
            let of_header = length.checked_sub(bridge.header_start);
            best = of_header.map(|of_header| (first + length, of_header));
        }
        // Else the header is sought, since the template has put something of its own before it.
        let header = bridge.header();
        let marker = markers_in(header, self.surfaces).into_iter().next();
        let word = header.split(char::is_whitespace).next().unwrap_or_default();
        let lead = marker
            .filter(|it| it.start == 0)
            .map_or(word, |it| &header[it]);
        for at in self.occurrences(lead, first..limit) {
            let length = matched(at, header);
            // The start of some other turn matches in part too, and that turn ends before the text.
            let is_anothers = length < header.len()
                && window.own.is_some()
                && self.first_stop(at + length..limit).is_some();
            let beats = |(_, known)| length > known || length == known && window.own.is_some();
            if !is_anothers && best.is_none_or(beats) {
                best = Some((at + length, length));
            }
        }
        // With no header of its own, a turn goes on from where the last one has ended.
        let is_bare = window.own.is_none() && window.follows.is_none() && first < limit;
        let is_closed_at_once = || {
            self.first_stop(first..limit)
                .is_some_and(|it| it.start == first)
        };
        best.map(|it| it.0)
            .or((is_bare && is_closed_at_once()).then_some(first))
    }

    /// Also says whether a stop marker is what ends it.
    fn end(&self, window: &Window, start: usize) -> (usize, bool) {
        let rest = window.own.as_ref().map_or(start, |own| own.end)..window.range.end;
        if let Some(stop) = self.first_stop(rest.clone()) {
            return (stop.end, true);
        }
        let tail = &self.text[rest.clone()];
        let mut openings = self.habits.openings.iter().map(|it| it.trim());
        let opening = openings.find_map(|it| tail.find(it).filter(|_| !it.is_empty()));
        let at_the_end = (rest.end == self.text.len()).then_some(tail.len());
        let length = opening.or(at_the_end).unwrap_or(0);
        (rest.start + tail[..length].trim_end().len(), false)
    }

    fn first_stop(&self, within: Range<usize>) -> Option<Range<usize>> {
        let first = |marker: &String| {
            let at = self.occurrences(marker, within.clone()).next()?;
            Some(at..at + marker.len())
        };
        let found = self.habits.stop_markers.iter().filter_map(first);
        found.min_by_key(|range| range.start)
    }

    /// Where the template itself, and not the record, has written `wanted`.
    fn occurrences(&self, wanted: &str, within: Range<usize>) -> impl Iterator<Item = usize> {
        let searched = if wanted.is_empty() {
            None
        } else {
            self.text.get(within.clone())
        };
        let found = searched
            .into_iter()
            .flat_map(move |it| it.match_indices(wanted));
        found
            .map(move |(at, _)| within.start + at)
            .filter(move |&at| !overlaps(self.typed, &(at..at + wanted.len())))
    }
}

/// `ranges` rise, and do not overlap one another.
pub fn overlaps(ranges: &[Range<usize>], range: &Range<usize>) -> bool {
    let first = ranges.partition_point(|it| it.end <= range.start);
    ranges.get(first).is_some_and(|it| it.start < range.end)
}
