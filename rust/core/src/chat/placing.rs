//! Finds where each text of a conversation lies in its rendering, and which are not there.
//!
//! It is rendered twice: as it is, and with anchors in its texts. If the second is the first once
//! the anchors are taken out, they show where each text lies.

use std::ops::Range;

use super::anchors::{Marking, Place, Region, TextKind, anchored, regions_of};
use super::conversation::Conversation;
use super::nonce::{Mark, MarkKind, Nonce};
use super::printer::{Ending, Printer};
use crate::read::Sign;
use crate::template::RenderError;

const ANOTHER_TEMPLATE: &str =
    "Give another with --chat-template, or drop such records with --on-error skip";

pub struct PlacedTexts {
    /// The rendering, without any marks.
    pub text: String,
    pub places: Vec<Place>,
    pub regions: Vec<Region>,
    marks: Vec<Mark>,
}

impl PlacedTexts {
    pub fn of(
        conversation: &Conversation,
        printer: &Printer,
        nonce: &Nonce,
    ) -> Result<Self, RenderError> {
        let rendering = printer.print(conversation, Ending::LastMessage);
        let rendering = rendering.map_err(|error| with_message(error, conversation, printer))?;
        let (text, mut marks) = nonce.take_out(rendering);
        let mut is_unchanged_by = |marked: Conversation| {
            let rendering = printer.try_out(&marked, Ending::LastMessage);
            let found = rendering
                .map_err(RenderError::Host)?
                .map(|it| nonce.take_out(it));
            let found = found.filter(|found| found.0 == text);
            Ok(found.map(|found| marks = found.1).is_some())
        };
        let (marked, mut places) = anchored(conversation, nonce, &[]);
        if !is_unchanged_by(marked)? {
            let markings = tolerated(places.len(), |markings| {
                is_unchanged_by(anchored(conversation, nonce, markings).0)
            })?;
            places = anchored(conversation, nonce, &markings).1;
        }
        Ok(Self {
            text,
            regions: regions_of(&marks, places.len()),
            places,
            marks,
        })
    }

    /// Fails at a text that is not in the rendering. Lost reasoning only gives a sign. The messages
    /// before `first_new` may be lost.
    pub fn losses(
        &self,
        conversation: &Conversation,
        first_new: usize,
    ) -> Result<Vec<Sign>, RenderError> {
        let has_words = |place: &Place| {
            place
                .unanchored
                .as_ref()
                .is_some_and(|it| self.has_words_of(it))
        };
        let mut has_arrived: Vec<_> = self.places.iter().map(has_words).collect();
        for region in &self.regions {
            has_arrived[region.place] = true;
        }
        let mut lacking_reasoning = Vec::new();
        for (place, _) in self.places.iter().zip(has_arrived).filter(|it| !it.1) {
            let Some(index) = place.message else {
                return Err(RenderError::Record(format!(
                    "the chat template leaves out the record's tools. {ANOTHER_TEMPLATE}"
                )));
            };
            let message = &conversation.messages[index];
            let what = match place.kind {
                _ if index < first_new => continue,
                TextKind::Blank => continue,
                TextKind::Reasoning => {
                    lacking_reasoning.extend(message.is_trained.then_some(index));
                    continue;
                }
                TextKind::CallName => "tool call",
                TextKind::Argument => "tool call's arguments",
                _ => "text",
            };
            let (label, role) = (message.label, message.role.name());
            return Err(RenderError::Record(format!(
                "{label}: the chat template leaves out this {role} message's {what}, \
                 wholly or in part. {ANOTHER_TEMPLATE}"
            )));
        }
        lacking_reasoning.dedup();
        Ok(vec![Sign::DroppedReasoning; lacking_reasoning.len()])
    }

    /// Whether the words of `text` are in the rendering, in their order. Flags such as `/no_think`
    /// and markers are what templates take out on purpose.
    fn has_words_of(&self, text: &str) -> bool {
        let plain = text
            .split_whitespace()
            .filter(|it| !it.contains(['/', '<']));
        let mut words = plain.flat_map(|it| it.split(|letter: char| !letter.is_alphanumeric()));
        let after = |rest, word| Some(str::split_once(rest, word)?.1);
        words.try_fold(&*self.text, after).is_some()
    }

    /// What the record itself has said: the regions, and the byte before each break outside them.
    pub fn typed_ranges(&self) -> Vec<Range<usize>> {
        let breaks = self.marks.iter().filter(|it| it.kind == MarkKind::Break);
        let mut typed: Vec<_> = breaks.map(|it| it.at.saturating_sub(1)..it.at).collect();
        typed.extend(self.regions.iter().map(|region| region.range.clone()));
        typed.retain(|range| !range.is_empty());
        typed.sort_unstable_by_key(|range| (range.start, usize::MAX - range.end));
        typed.dedup_by(|later, earlier| later.end <= earlier.end);
        typed
    }
}

/// For a template that looks at the ends of some texts: finds which by halving, and gives each of
/// so many `places` the most marks that leave the rendering as it is.
fn tolerated(
    places: usize,
    mut is_unchanged_by: impl FnMut(&[Marking]) -> Result<bool, RenderError>,
) -> Result<Vec<Marking>, RenderError> {
    let halves = |range: Range<usize>| {
        let middle = range.start + range.len() / 2;
        [middle..range.end, range.start..middle].map(|half| (half, Marking::Anchors))
    };
    let (mut markings, mut doubtful) =
        (vec![Marking::Nothing; places], Vec::from(halves(0..places)));
    while let Some((range, marking)) = doubtful.pop() {
        markings[range.clone()].fill(marking);
        if range.is_empty() || is_unchanged_by(&markings)? {
            continue;
        }
        markings[range.clone()].fill(Marking::Nothing);
        if range.len() > 1 {
            doubtful.extend(halves(range));
        } else if marking == Marking::Anchors {
            doubtful.push((range, Marking::Breaks));
        }
    }
    Ok(markings)
}

/// Adds to a template's complaint the first message with which it comes.
fn with_message(error: RenderError, conversation: &Conversation, printer: &Printer) -> RenderError {
    let RenderError::Record(cause) = error else {
        return error;
    };
    let messages = &conversation.messages;
    let first = Vec::from_iter(1..messages.len()).partition_point(|&count| {
        let start = conversation.with_messages(&messages[..count]);
        let outcome = printer.print(&start, Ending::LastMessage);
        !matches!(outcome, Err(RenderError::Record(other)) if other == cause)
    });
    let label = messages[first].label;
    RenderError::Record(format!("{label}: the chat template fails: {cause:.500}"))
}
