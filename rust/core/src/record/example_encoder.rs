//! Examples for fine-tuning, stored as ids with a loss mask.

use std::ops::Range;

use twox_hash::XxHash3_128;

use super::Encoded;
use super::example::Example;
use super::masker::{MaskedIds, Masker, Specials};
use crate::Result;
use crate::base::buffer::Buffer;
use crate::base::settings::{PackSettings, TrainOn};
use crate::base::token::IdFormat;
use crate::chat::{ChatTemplates, Conversation, Role, Transcriber, Transcript};
use crate::encode::{Surfaces, Unencodable};
use crate::read::Sign;
use crate::store::DocumentsHash;
use crate::template::RenderError;

/// One of the documents that an example gives.
pub struct MaskedDocument {
    /// Where its ids are stored. Its mask follows them, and then a pair's entry.
    pub data: Range<usize>,
    pub encoded: Encoded,
    pub text_bytes: usize,
    /// Tells the documents apart that one conversation can give. It is 0 for the usual one.
    pub variant: u64,
    pub signs: Vec<Sign>,
}

/// A document, or one side of a pair.
#[derive(Default)]
struct Sequence {
    tokens: MaskedIds,
    text_bytes: usize,
    has_marker: bool,
    signs: Vec<Sign>,
}

/// One thread's means of turning examples into stored documents.
pub struct ExampleEncoder<'a> {
    settings: &'a PackSettings,
    ids: IdFormat,
    masker: Masker<'a>,
    /// None without `--chat`. The second is for conversations with tools.
    transcribers: [Option<Transcriber<'a>>; 2],
}

impl<'a> ExampleEncoder<'a> {
    pub(super) fn new(
        settings: &'a PackSettings,
        ids: IdFormat,
        surfaces: &'a Surfaces,
        masker: Masker<'a>,
        templates: Option<ChatTemplates<'a>>,
    ) -> Result<Self> {
        let mut transcribers = [None, None];
        if let Some(ChatTemplates {
            default,
            tool_use,
            variables,
        }) = templates
        {
            let new =
                |template| Transcriber::new(template, variables, surfaces, settings.parse_special);
            transcribers = [Some(new(default)?), tool_use.map(new).transpose()?];
        }
        Ok(Self {
            settings,
            ids,
            masker,
            transcribers,
        })
    }

    /// Appends its documents to `out`. It gives none if there is nothing to supervise.
    pub fn encode(
        &mut self,
        example: Example,
        spelling: &str,
        out: &mut Buffer,
    ) -> Result<Vec<MaskedDocument>, RenderError> {
        let sides = match example {
            Example::Conversation(whole) => return self.encode_turns(whole, spelling, out),
            Example::Conversations(sides) => self.sides_of(sides, spelling)?,
            Example::Texts(prompt, answers) => {
                let sides = answers.iter().map(|answer| self.completed(prompt, answer));
                sides.collect::<Result<_, _>>().map_err(unencodable)?
            }
        };
        Ok(Vec::from_iter(self.store(sides, 0, out)))
    }

    fn encode_turns(
        &mut self,
        mut conversation: Conversation,
        spelling: &str,
        out: &mut Buffer,
    ) -> Result<Vec<MaskedDocument>, RenderError> {
        let messages = &mut conversation.messages;
        let marked_off = (0_u64..)
            .zip(&*messages)
            .filter(|it| it.1.role == Role::Assistant && !it.1.is_trained);
        let marked_off: Vec<u64> = marked_off.map(|it| it.0).collect();
        if self.settings.train_on == TrainOn::Last {
            let last = messages.iter().rposition(|it| it.role == Role::Assistant);
            let earlier = messages.iter_mut().take(last.unwrap_or(0));
            earlier.for_each(|message| message.is_trained = false);
        }
        let turns: Vec<usize> = (0..messages.len())
            .filter(|&it| messages[it].is_supervised())
            .collect();
        if messages.is_empty() || turns.is_empty() && self.settings.train_on != TrainOn::All {
            return Ok(Vec::new());
        }
        if !self.settings.split_turns {
            let sequence = self.transcribed(conversation, spelling, 0)?;
            return Ok(Vec::from_iter(self.store(
                vec![sequence],
                variant_of(&marked_off),
                out,
            )));
        }
        let (mut documents, mut first_new) = (Vec::new(), 0);
        for turn in turns {
            let mut so_far = conversation.with_messages(&conversation.messages[..=turn]);
            so_far.messages[..turn]
                .iter_mut()
                .for_each(|it| it.is_trained = false);
            let sequence = self.transcribed(so_far, spelling, first_new)?;
            documents.extend(self.store(vec![sequence], variant_of(&[turn as u64]), out));
            first_new = turn + 1;
        }
        Ok(documents)
    }

    fn transcript(
        &mut self,
        conversation: Conversation,
        spelling: &str,
        first_new: usize,
    ) -> Result<Transcript, RenderError> {
        let [default, tool_use] = &mut self.transcribers;
        let chosen = tool_use.as_mut().filter(|_| !conversation.tools.is_empty());
        match chosen.or(default.as_mut()) {
            Some(transcriber) => transcriber.transcribe(conversation, spelling, first_new),
            None => Err(RenderError::Host(crate::Error::internal(
                "there is no template",
            ))),
        }
    }

    fn transcribed(
        &mut self,
        conversation: Conversation,
        spelling: &str,
        first_new: usize,
    ) -> Result<Sequence, RenderError> {
        let mut transcript = self.transcript(conversation, spelling, first_new)?;
        if self.settings.train_on == TrainOn::All {
            transcript.supervised = all_but(&transcript.marked_off, transcript.text.len());
        }
        self.sequence_of(transcript)
    }

    fn sequence_of(&mut self, transcript: Transcript) -> Result<Sequence, RenderError> {
        let Transcript {
            text,
            supervised,
            typed,
            mut signs,
            ..
        } = transcript;
        let specials = match self.settings.parse_special {
            true => Specials::Tokens,
            false => Specials::TokensOutside(&typed),
        };
        let tokens = self
            .masker
            .encode(&text, specials, &supervised)
            .map_err(unencodable)?;
        signs.extend(tokens.has_typed_special.then_some(Sign::TypedSpecial));
        Ok(Sequence {
            tokens,
            text_bytes: text.len(),
            has_marker: false,
            signs,
        })
    }

    fn sides_of(
        &mut self,
        sides: [Conversation; 2],
        spelling: &str,
    ) -> Result<Vec<Sequence>, RenderError> {
        let [chosen, rejected] = sides.map(|side| self.transcript(side, spelling, 0));
        let mut sides = [chosen?, rejected?];
        let starts = sides
            .each_ref()
            .map(|side| Some(side.supervised.first()?.start));
        let [Some(chosen_start), Some(rejected_start)] = starts else {
            return Ok(Vec::new());
        };
        // One answer may go further along the generation prompt than the other.
        let start = chosen_start.min(rejected_start);
        if sides[0].text.as_bytes()[..start] != sides[1].text.as_bytes()[..start] {
            let cause = "the chat template renders the prompt in another way for each side";
            return Err(RenderError::Record(cause.into()));
        }
        sides
            .iter_mut()
            .for_each(|side| side.supervised[0].start = start);
        sides
            .into_iter()
            .map(|side| self.sequence_of(side))
            .collect()
    }

    /// A prompt and its answer as one sequence, between the bale's markers.
    fn completed(&mut self, prompt: &str, answer: &str) -> Result<Sequence, Unencodable> {
        let text = [prompt, answer].concat();
        let is_all = self.settings.train_on == TrainOn::All;
        let supervised = if is_all { 0 } else { prompt.len() }..text.len();
        let specials = match self.settings.parse_special {
            true => Specials::Tokens,
            false => Specials::Text,
        };
        let mut tokens = self
            .masker
            .encode(&text, specials, std::slice::from_ref(&supervised))?;
        let has_marker = self.ids.markers().ids().any(|id| tokens.ids.contains(&id));
        if tokens.ids.is_empty() {
            return Ok(Sequence::default());
        }
        if let Some(bos) = self.ids.bos {
            tokens.ids.insert(0, bos);
            tokens.mask.insert(0, is_all.into());
        }
        if let Some(eos) = self.ids.eos {
            tokens.ids.push(eos);
            tokens.mask.push(1);
        }
        Ok(Sequence {
            tokens,
            text_bytes: text.len(),
            has_marker,
            signs: Vec::new(),
        })
    }

    /// One sequence, or the two of a pair. None if any has no token to predict.
    fn store(
        &self,
        mut sides: Vec<Sequence>,
        variant: u64,
        out: &mut Buffer,
    ) -> Option<MaskedDocument> {
        if let [chosen, rejected] = &mut sides[..] {
            share_prompt(&mut chosen.tokens, &mut rejected.tokens);
        }
        let has_target = |side: &Sequence| side.tokens.mask.iter().skip(1).any(|&it| it == 1);
        if sides.is_empty() || !sides.iter().all(has_target) {
            return None;
        }
        let start = out.len;
        sides
            .iter()
            .for_each(|it| self.ids.dtype.store(&it.tokens.ids, out));
        let data = start..out.len;
        sides.iter().for_each(|it| _ = out.push(&it.tokens.mask));
        let mask = data.end..out.len;
        if let [chosen, _] = &sides[..] {
            out.push(&(chosen.tokens.ids.len() as u64).to_le_bytes());
        }
        let parts = [data.clone(), mask.clone(), mask.end..out.len];
        let mut signs: Vec<Sign> = Vec::new();
        for &sign in sides.iter().flat_map(|side| &side.signs) {
            // The others count documents, and this one messages.
            if sign == Sign::DroppedReasoning || !signs.contains(&sign) {
                signs.push(sign);
            }
        }
        Some(MaskedDocument {
            encoded: Encoded {
                tokens: mask.len() as u64,
                tokens_hash: DocumentsHash::of_parts(parts.map(|part| &out.filled()[part])),
                has_marker: sides.iter().any(|side| side.has_marker),
            },
            data,
            text_bytes: sides.iter().map(|side| side.text_bytes).sum(),
            variant,
            signs,
        })
    }
}

fn unencodable(cause: Unencodable) -> RenderError {
    match cause.downcast::<crate::Error>() {
        Ok(error) => RenderError::Host(*error),
        Err(cause) => RenderError::Record(format!("the text cannot be encoded: {cause}")),
    }
}

fn variant_of(message_indices: &[u64]) -> u64 {
    match message_indices {
        [] => 0,
        _ => XxHash3_128::oneshot(bytemuck::cast_slice(message_indices)) as u64,
    }
}

/// What is left of `0..length` without the `gaps`, which rise.
fn all_but(gaps: &[Range<usize>], length: usize) -> Vec<Range<usize>> {
    let starts = [0].into_iter().chain(gaps.iter().map(|gap| gap.end));
    let ends = gaps.iter().map(|gap| gap.start).chain([length]);
    starts.zip(ends).map(|(start, end)| start..end).collect()
}

/// Where the prompt's last token merges with only one answer, it is a part of both answers.
fn share_prompt(chosen: &mut MaskedIds, rejected: &mut MaskedIds) {
    let is_shared = |&index: &usize| {
        chosen.ids[index] == rejected.ids[index] && chosen.mask[index] + rejected.mask[index] == 0
    };
    let shared = (0..chosen.ids.len().min(rejected.ids.len()))
        .take_while(is_shared)
        .count();
    for side in [chosen, rejected] {
        let first = side.mask.iter().position(|&it| it == 1);
        side.mask[shared..first.unwrap_or(shared)].fill(1);
    }
}
