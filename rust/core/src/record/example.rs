//! Reads a record as an example for fine-tuning. An error is a bad record's cause.

use minijinja::Value;

use super::field::{FIELD_NAMES_SHOWN, checked_text};
use crate::base::settings::PackSettings;
use crate::chat::{
    Conversation, Label, Message, Role, items_of, list_in, messages_in, tools_in, variables_in,
};
use crate::read::{Ingredient, Kind, Reading, Record, advice_on_examples};
use crate::template::from_json;

pub enum Example<'r> {
    Conversation(Conversation),
    /// Chosen and rejected. Each has the prompt's messages, none of which is trained on.
    Conversations([Conversation; 2]),
    /// A prompt with its completion, or with its chosen and its rejected one.
    Texts(&'r str, Vec<&'r str>),
}

impl Example<'_> {
    /// Appends all that it holds, which is what dedup and splits hash.
    pub fn spell(&self, out: &mut String) {
        match self {
            Self::Conversation(conversation) => conversation.spell(out),
            Self::Conversations(sides) => sides.iter().for_each(|side| side.spell(out)),
            Self::Texts(prompt, answers) => {
                for text in [prompt].into_iter().chain(answers) {
                    out.push_str(text);
                    out.push('\0');
                }
            }
        }
    }

    /// What people would call its text. A pair's prompt comes once.
    pub fn said(&self) -> Vec<&str> {
        match self {
            Self::Conversation(whole) => whole.messages.iter().flat_map(Message::said).collect(),
            Self::Conversations([chosen, rejected]) => {
                let own = rejected
                    .messages
                    .iter()
                    .skip_while(|it| !it.is_supervised());
                let messages = chosen.messages.iter().chain(own);
                messages.flat_map(Message::said).collect()
            }
            Self::Texts(prompt, answers) => [&[*prompt], &answers[..]].concat(),
        }
    }
}

/// None if the fields that would hold it are null.
pub fn example_in<'r>(
    record: &Record<'r>,
    reading: &Reading,
    settings: &PackSettings,
) -> Result<Option<Example<'r>>, String> {
    let fields = Ingredients { record, reading };
    match (settings.chat, settings.preference) {
        (true, true) => Ok(fields.conversations()?.map(Example::Conversations)),
        (true, false) => Ok(fields.conversation()?.map(Example::Conversation)),
        (false, true) => fields.texts_of_pair(),
        (false, false) => fields.completion(),
    }
}

struct Ingredients<'a, 'r> {
    record: &'a Record<'r>,
    reading: &'a Reading,
}

impl<'r> Ingredients<'_, 'r> {
    /// The fields that may hold it, each with its name.
    fn cells(&self, wanted: Ingredient) -> impl Iterator<Item = (&str, Kind, &'r [u8])> {
        let ingredients = self.reading.ingredients.iter().flatten().enumerate();
        let indices = ingredients.filter(move |(_, it)| **it == wanted);
        indices.map(|(index, _)| {
            let (kind, bytes) = self.record.field(index);
            // pandas writes NaN for what is not there.
            let is_nan = kind == Kind::Number && bytes.eq_ignore_ascii_case(b"nan");
            let kind = if is_nan { Kind::Null } else { kind };
            (&*self.reading.fields[index], kind, bytes)
        })
    }

    fn first(&self, wanted: Ingredient) -> Option<(&str, Kind, &'r [u8])> {
        (self.cells(wanted)).find(|cell| !matches!(cell.1, Kind::Missing | Kind::Null))
    }

    fn has(&self, wanted: Ingredient) -> bool {
        self.cells(wanted).any(|cell| cell.1 != Kind::Missing)
    }

    fn value(&self, wanted: Ingredient) -> Result<Option<Value>, String> {
        let Some((name, kind, bytes)) = self.first(wanted) else {
            return Ok(None);
        };
        let text = checked_text(bytes, self.reading)?;
        let parsed = match kind {
            Kind::Text => Ok(text.into()),
            _ => from_json(bytes).map_err(|cause| format!("the field {name:?}: {cause}")),
        };
        parsed.map(Some)
    }

    fn text(&self, wanted: Ingredient) -> Result<Option<&'r str>, String> {
        match self.first(wanted) {
            None => Ok(None),
            Some((_, Kind::Text, bytes)) => checked_text(bytes, self.reading).map(Some),
            Some((name, Kind::List, _)) => Err(format!(
                "the field {name:?} is a list, not text. If it holds messages, say --chat"
            )),
            Some((name, ..)) => Err(format!("the field {name:?} is not text")),
        }
    }

    /// The error of a record that lacks what is `wanted`.
    fn lacking(&self, wanted: &str) -> String {
        let has = self.record.field_names(FIELD_NAMES_SHOWN);
        let advice = advice_on_examples(&has).unwrap_or("Name its fields with --field");
        format!("no {wanted}; the record has {has:?}. {advice}")
    }

    fn require(&self, wanted: Ingredient) -> Result<(), String> {
        match self.cells(wanted).next() {
            Some((name, ..)) if !self.has(wanted) => Err(self.lacking(&format!("field {name:?}"))),
            _ => Ok(()),
        }
    }

    fn completion(&self) -> Result<Option<Example<'r>>, String> {
        self.require(Ingredient::Prompt)?;
        self.require(Ingredient::Completion)?;
        let prompt = self.text(Ingredient::Prompt)?.unwrap_or_default();
        let completion = self.text(Ingredient::Completion)?;
        Ok(completion.map(|completion| Example::Texts(prompt, vec![completion])))
    }

    fn texts_of_pair(&self) -> Result<Option<Example<'r>>, String> {
        self.require(Ingredient::Chosen)?;
        self.require(Ingredient::Rejected)?;
        let sides = (
            self.text(Ingredient::Chosen)?,
            self.text(Ingredient::Rejected)?,
        );
        let (Some(chosen), Some(rejected)) = sides else {
            return Ok(None);
        };
        Ok(Some(match self.text(Ingredient::Prompt)? {
            Some(prompt) => Example::Texts(prompt, vec![chosen, rejected]),
            None => {
                let end = implicit_prompt_end(chosen, rejected);
                Example::Texts(&chosen[..end], vec![&chosen[end..], &rejected[end..]])
            }
        }))
    }

    fn conversation(&self) -> Result<Option<Conversation>, String> {
        let messages = if let Some(messages) = self.messages()? {
            messages
        } else if let Some(completion) = self.turns(Ingredient::Completion, "completion")? {
            self.require(Ingredient::Prompt)?;
            let prompt = self.turns(Ingredient::Prompt, "prompt")?;
            [untrained(prompt.unwrap_or_default()), completion].concat()
        } else if let Some(output) = self.text(Ingredient::Output)? {
            self.require(Ingredient::Instruction)?;
            let answer = Message::new(Role::Assistant, output, Label::Whole("output"));
            [self.alpaca_prompt()?, vec![answer]].concat()
        } else {
            let kinds = [
                Ingredient::Messages,
                Ingredient::Completion,
                Ingredient::Output,
            ];
            return match kinds.into_iter().any(|kind| self.has(kind)) {
                true => Ok(None),
                false => Err(self.lacking("conversation")),
            };
        };
        self.around(messages).map(Some)
    }

    fn conversations(&self) -> Result<Option<[Conversation; 2]>, String> {
        self.require(Ingredient::Chosen)?;
        self.require(Ingredient::Rejected)?;
        let (Some(chosen), Some(rejected)) = (
            self.turns(Ingredient::Chosen, "chosen side")?,
            self.turns(Ingredient::Rejected, "rejected side")?,
        ) else {
            return Ok(None);
        };
        // Each side keeps its last message, even if that is the same as the other's.
        let most = chosen.len().min(rejected.len()).saturating_sub(1);
        let is_shared = |&index: &usize| chosen[index].says_the_same_as(&rejected[index]);
        let shared = (0..most).take_while(is_shared).count();
        let prompt = untrained(self.prompt_of_pair(&chosen[..shared])?);
        let side = |messages: &[Message]| {
            let own = &messages[shared..];
            if let Some(other) = own.first().filter(|it| it.role != Role::Assistant) {
                return Err(format!(
                    "{}: the two sides differ before their answers",
                    other.label
                ));
            }
            if let Some(off) = own
                .iter()
                .find(|it| it.role == Role::Assistant && !it.is_trained)
            {
                return Err(format!(
                    "{}: a side's own answer cannot be marked off",
                    off.label
                ));
            }
            self.around([&prompt, own].concat())
        };
        Ok(Some([side(&chosen)?, side(&rejected)?]))
    }

    /// `shared` is what both sides start with.
    fn prompt_of_pair(&self, shared: &[Message]) -> Result<Vec<Message>, String> {
        let given = self.turns(Ingredient::Prompt, "prompt")?;
        if shared.iter().any(|message| message.role == Role::User) {
            // Many data sets repeat in `prompt` what the sides hold already.
            let is_new = |message: &Message| {
                message.role.gives_instructions() && !shared[0].role.gives_instructions()
            };
            let instructions = given.into_iter().flatten().take_while(is_new);
            return Ok(instructions.chain(shared.iter().cloned()).collect());
        }
        let prompt = match given.map_or_else(|| self.messages(), |given| Ok(Some(given)))? {
            Some(prompt) => prompt,
            None if self.first(Ingredient::Instruction).is_some() => self.alpaca_prompt()?,
            None => {
                return Err(
                    "the pair has no prompt, and its sides start with no message of a user. \
                    Name its fields with --field, or pack plain texts without --chat"
                        .into(),
                );
            }
        };
        Ok([&prompt, shared].concat())
    }

    fn messages(&self) -> Result<Option<Vec<Message>>, String> {
        let Some(value) = self.value(Ingredient::Messages)? else {
            return Ok(None);
        };
        let name = self.first(Ingredient::Messages).unwrap_or_default().0;
        let items = list_in(&value);
        let items = items.ok_or_else(|| format!("the field {name:?} is not a list of messages"))?;
        messages_in(&items, Label::Number).map(Some)
    }

    /// A prompt or an answer, which may be a text, a message or a list of them.
    fn turns(
        &self,
        wanted: Ingredient,
        name: &'static str,
    ) -> Result<Option<Vec<Message>>, String> {
        let Some(value) = self.value(wanted)? else {
            return Ok(None);
        };
        if value.as_str().is_some() {
            let is_prompt = wanted == Ingredient::Prompt;
            let role = if is_prompt {
                Role::User
            } else {
                Role::Assistant
            };
            return Ok(Some(vec![Message::new(role, value, Label::Whole(name))]));
        }
        match items_of(&value) {
            Some(items) => messages_in(&items, |number| Label::Item(name, number)).map(Some),
            None => messages_in(&[value], |_| Label::Whole(name)).map(Some),
        }
    }

    fn alpaca_prompt(&self) -> Result<Vec<Message>, String> {
        let mut messages = Vec::new();
        let history = self.value(Ingredient::History)?;
        let history = history.filter(|history| history.as_str() != Some(""));
        let wrong = "the history is not a list of pairs of texts";
        for pair in history
            .map_or(Some(Vec::new()), |it| list_in(&it))
            .ok_or(wrong)?
        {
            let texts = items_of(&pair).filter(|texts| texts.len() == 2);
            for (role, text) in [Role::User, Role::Assistant]
                .into_iter()
                .zip(texts.ok_or(wrong)?)
            {
                let label = Label::Item("history", messages.len() + 1);
                messages.push(Message::new(role, text.as_str().ok_or(wrong)?, label));
            }
        }
        let parts = [
            self.text(Ingredient::Instruction)?,
            self.text(Ingredient::Input)?,
        ];
        let parts: Vec<_> = parts
            .into_iter()
            .flatten()
            .filter(|it| !it.is_empty())
            .collect();
        messages.push(Message::new(
            Role::User,
            parts.join("\n"),
            Label::Whole("instruction"),
        ));
        Ok(messages)
    }

    /// With what the record has beside its messages.
    fn around(&self, mut messages: Vec<Message>) -> Result<Conversation, String> {
        let is_filled = |&(_, kind, bytes): &(_, Kind, &[u8])| match kind {
            Kind::Text => !bytes.is_empty(),
            Kind::List => bytes.iter().any(|byte| !b"[] \t\n".contains(byte)),
            _ => kind == Kind::Object,
        };
        if let Some((name, ..)) = self.cells(Ingredient::Media).find(is_filled) {
            return Err(format!(
                "the record has {name:?}, and only text can be packed"
            ));
        }
        if let Some(text) = self.text(Ingredient::System)?.filter(|it| !it.is_empty()) {
            let label = Label::Whole("system prompt");
            match messages.first().filter(|it| it.role.gives_instructions()) {
                None => messages.insert(0, Message::new(Role::System, text, label)),
                Some(first) if first.said().eq([text]) => {}
                Some(first) => {
                    return Err(format!("{} and the field \"system\" differ", first.label));
                }
            }
        }
        let (tools, variables) = (
            self.value(Ingredient::Tools)?,
            self.value(Ingredient::Variables)?,
        );
        Ok(Conversation {
            messages,
            tools: tools.as_ref().map_or(Ok(Vec::new()), tools_in)?,
            variables: variables.map_or(Ok(Vec::new()), |it| {
                variables_in(&it, "chat_template_kwargs")
            })?,
        })
    }
}

fn untrained(mut messages: Vec<Message>) -> Vec<Message> {
    messages.iter_mut().for_each(|it| it.is_trained = false);
    messages
}

/// Where the sides first differ. A space before that goes with the answers, as in trl.
fn implicit_prompt_end(chosen: &str, rejected: &str) -> usize {
    let pairs = chosen.char_indices().zip(rejected.chars());
    let mut last = 0;
    for ((at, ours), theirs) in pairs {
        if ours != theirs {
            return at - usize::from(chosen[..at].ends_with(' '));
        }
        last = at;
    }
    last
}
