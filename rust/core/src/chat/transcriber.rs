//! Renders a conversation, proves that all of it has arrived, and says what is supervised.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;

use super::anchors::{Place, TextKind};
use super::conversation::{Conversation, Message, Role};
use super::habits::{Bridge, Habits, Prober};
use super::nonce::Nonce;
use super::placing::PlacedTexts;
use super::printer::{Printer, TemplateVariables};
use super::shapes::Shapes;
use super::spans::{SpanFinder, TurnSpan};
use super::stand_ins;
use crate::Result;
use crate::encode::Surfaces;
use crate::read::Sign;
use crate::template::{RenderError, Template, dict_of, to_json};

/// Records with variables of their own may each have other habits.
const HABITS_KEPT: usize = 256;

#[derive(Clone, Copy)]
pub struct ChatTemplates<'a> {
    pub default: &'a Template,
    /// For conversations that have tools, where there is one for those.
    pub tool_use: Option<&'a Template>,
    pub variables: &'a TemplateVariables,
}

#[derive(Default)]
pub struct Transcript {
    pub text: String,
    /// The turns of the supervised messages, and those of the other assistant's messages.
    pub supervised: Vec<Range<usize>>,
    pub marked_off: Vec<Range<usize>>,
    /// What the record itself has said, in order.
    pub typed: Vec<Range<usize>>,
    pub signs: Vec<Sign>,
}

/// One thread's means of transcribing with one template.
pub struct Transcriber<'a> {
    printer: Printer<'a>,
    shapes: Shapes,
    surfaces: &'a Surfaces,
    parse_special: bool,
    /// By whether there are instructions and tools, and the JSON of the record's variables.
    habits: HashMap<(bool, bool, String), Habits>,
}

/// By the question that they follow, and whether a tool's result has come between.
type KnownBridges = HashMap<(Option<usize>, bool), Option<Bridge>>;

impl<'a> Transcriber<'a> {
    pub fn new(
        template: &'a Template,
        variables: &'a TemplateVariables,
        surfaces: &'a Surfaces,
        parse_special: bool,
    ) -> Result<Self> {
        let printer = Printer {
            template,
            variables,
            has_used_sandbox: Cell::default(),
        };
        Ok(Self {
            shapes: Shapes::of(&printer)?,
            printer,
            surfaces,
            parse_special,
            habits: HashMap::new(),
        })
    }

    /// `spelling` is all that the record holds. The messages before `first_new` have been in
    /// another document already, so the template may drop what it will of them.
    pub fn transcribe(
        &mut self,
        conversation: Conversation,
        spelling: &str,
        first_new: usize,
    ) -> Result<Transcript, RenderError> {
        let nonce = Nonce::for_record(spelling);
        let mut conversation = self.shapes.adapted(conversation);
        let key = self
            .learn_habits(&conversation)
            .map_err(RenderError::Host)?;
        if !self.parse_special {
            conversation.change_texts(&mut |text| {
                let specials = self.surfaces.specials_in(text);
                nonce.broken(text, specials.map(|special| special.range.start))
            });
        }
        self.printer.has_used_sandbox.set(false);
        let found = PlacedTexts::of(&conversation, &self.printer, &nonce)?;
        let mut signs =
            Vec::from_iter(self.printer.has_used_sandbox.get().then_some(Sign::Sandbox));
        signs.extend(found.losses(&conversation, first_new)?);

        let (typed, habits) = (found.typed_ranges(), &self.habits[&key]);
        let finder = SpanFinder {
            text: &found.text,
            messages: &conversation.messages,
            habits,
            surfaces: self.surfaces,
            typed: &typed,
        };
        let mut known = KnownBridges::new();
        let mut own_bridge =
            |message, role| self.own_bridge(&conversation, message, role, habits, &mut known);
        let turns = finder.find(&found.places, &found.regions, &mut own_bridge)?;
        signs.extend(doubts(&conversation, &found.places, &turns, habits));

        let is_typed = |marker: &String| {
            typed.iter().any(|it| {
                found
                    .text
                    .get(it.clone())
                    .is_some_and(|it| it.contains(marker))
            })
        };
        if !self.parse_special && habits.unprotected.iter().any(is_typed) {
            signs.push(Sign::TypedMarker);
        }

        let (mut supervised, mut marked_off) = (Vec::new(), Vec::new());
        for turn in turns {
            match conversation.messages[turn.message].is_trained {
                true => supervised.push(turn.range),
                false => marked_off.push(turn.range),
            }
        }
        Ok(Transcript {
            text: found.text,
            supervised,
            marked_off,
            typed,
            signs,
        })
    }

    /// With a made-up tool in place of the conversation's own, which may be long.
    fn prober(&self, conversation: &Conversation, instructions: Option<&str>) -> Prober<'_> {
        let has_tools = !conversation.tools.is_empty();
        let tool = has_tools.then(|| stand_ins::wrapped(stand_ins::bare_tool()));
        let first =
            instructions.map(|text| stand_ins::message(conversation.messages[0].role, text));
        Prober {
            printer: &self.printer,
            shapes: &self.shapes,
            surfaces: self.surfaces,
            start: Conversation {
                messages: Vec::from_iter(first),
                tools: Vec::from_iter(tool),
                variables: conversation.variables.clone(),
            },
        }
    }

    /// Returns the key under which they are kept.
    fn learn_habits(&mut self, conversation: &Conversation) -> Result<(bool, bool, String)> {
        let has_instructions = instructions_of(conversation).is_some();
        let variables = match &conversation.variables[..] {
            [] => String::new(),
            variables => to_json(&dict_of(variables.to_vec())),
        };
        let key = (has_instructions, !conversation.tools.is_empty(), variables);
        if !self.habits.contains_key(&key) {
            let instructions = has_instructions.then_some(stand_ins::INSTRUCTION);
            let habits = self.prober(conversation, instructions).habits()?;
            if self.habits.len() >= HABITS_KEPT {
                self.habits.clear();
            }
            self.habits.insert(key.clone(), habits);
        }
        Ok(key)
    }

    /// `known` spares the many turns that may follow one question a rendering each.
    fn own_bridge(
        &self,
        conversation: &Conversation,
        message: usize,
        role: Role,
        habits: &Habits,
        known: &mut KnownBridges,
    ) -> Result<Option<Bridge>> {
        let earlier = &conversation.messages[..message];
        let question = earlier.iter().rposition(|it| it.role == Role::User);
        let key = (question, role == Role::Tool);
        if let Some(bridge) = known.get(&key) {
            return Ok(bridge.clone());
        }
        let instructions = instructions_of(conversation).map(|it| it.content.joined());
        let text = question.map(|it| earlier[it].content.joined());
        let prober = self.prober(conversation, instructions.as_deref());
        let bridge = prober.bridge(&text.unwrap_or_default(), role, &habits.stop_markers)?;
        known.insert(key, bridge.clone());
        Ok(bridge)
    }
}

fn instructions_of(conversation: &Conversation) -> Option<&Message> {
    let first = conversation.messages.first();
    first.filter(|message| message.role.gives_instructions())
}

fn doubts(
    conversation: &Conversation,
    places: &[Place],
    turns: &[TurnSpan],
    habits: &Habits,
) -> impl Iterator<Item = Sign> {
    let messages = &conversation.messages;
    let mut supervised = turns.iter().filter(|it| messages[it.message].is_trained);
    let last_question = messages.iter().rposition(|it| it.role == Role::User);
    let is_earlier = |index: usize| Some(index) < last_question && messages[index].is_trained;
    let mut reasoned = places.iter().filter(|it| it.kind == TextKind::Reasoning);
    let is_rewritten = habits.rewrites[0] && supervised.clone().any(|it| is_earlier(it.message))
        || habits.rewrites[1] && reasoned.any(|it| it.message.is_some_and(is_earlier));
    let lacks_stop = supervised.any(|turn| !turn.has_stop_marker);
    let signs = [
        (is_rewritten, Sign::RewrittenTurn),
        (lacks_stop, Sign::NoStopMarker),
    ];
    signs
        .into_iter()
        .filter_map(|(is_seen, sign)| is_seen.then_some(sign))
}
