//! Reads a record as an example for fine-tuning. An error is a bad record's cause.

use super::ingredients::Ingredients;
use crate::base::settings::PackSettings;
use crate::chat::{
    Conversation, Label, Message, Role, items_of, list_in, messages_in, messages_spelt_in,
    tools_in, variables_in,
};
use crate::read::Ingredient;

pub enum Example<'r> {
    Conversation(Conversation),
    /// Chosen and rejected. Each has the prompt's messages, none of which is trained on.
    Conversations([Conversation; 2]),
    /// A prompt with its completion, or with its chosen and its rejected one.
    Texts(&'r str, Vec<&'r str>),
}

impl Example<'_> {
    fn conversations(&self) -> &[Conversation] {
        match self {
            Self::Conversation(conversation) => std::slice::from_ref(conversation),
            Self::Conversations(sides) => sides,
            Self::Texts(..) => &[],
        }
    }

    fn spell_texts(&self, out: &mut String) {
        if let Self::Texts(prompt, answers) = self {
            for text in [prompt].into_iter().chain(answers) {
                out.extend([text, "\0"]);
            }
        }
    }

    /// Appends all that it holds. Returns how much of that dedup and splits hash: all but metadata.
    pub fn spell(&self, out: &mut String) -> usize {
        self.spell_texts(out);
        self.conversations().iter().for_each(|it| it.spell(out));
        let hashed = out.len();
        (self.conversations().iter()).for_each(|it| it.spell_metadata(out));
        hashed
    }

    /// What its words are taken from: what sets a conversation up, and all that is said.
    pub fn instructions_and_rest(&self) -> (String, String) {
        let (mut instructions, mut rest) = (String::new(), String::new());
        self.spell_texts(&mut rest);
        for conversation in self.conversations() {
            conversation.spell_words(&mut instructions, &mut rest);
        }
        (instructions, rest)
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
    fields: &Ingredients<'_, 'r>,
    settings: &PackSettings,
) -> Result<Option<Example<'r>>, String> {
    match (settings.chat, settings.preference) {
        (true, true) => Ok(fields.conversations()?.map(Example::Conversations)),
        (true, false) => Ok(fields.conversation()?.map(Example::Conversation)),
        (false, true) => fields.texts_of_pair(),
        (false, false) => fields.completion(),
    }
}

impl<'r> Ingredients<'_, 'r> {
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
            if let Some(last) = own.last().filter(|it| it.role != Role::Assistant) {
                return Err(format!("{}: a side must end with an answer", last.label));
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
        if let Some(items) = messages_spelt_in(&value) {
            let messages = messages_in(&items, |number| Label::Item(name, number))?;
            // An answer may well be the JSON of a conversation that it was asked to write.
            if wanted != Ingredient::Completion || messages[0].role == Role::Assistant {
                return Ok(Some(messages));
            }
        }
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

    /// The conversation of `messages`, with the record's system prompt, tools and variables.
    fn around(&self, mut messages: Vec<Message>) -> Result<Conversation, String> {
        self.refuse_media()?;
        let has_instructions = messages
            .first()
            .is_some_and(|it| it.role.gives_instructions());
        if let Some(text) = self
            .text(Ingredient::System)?
            .filter(|it| !it.is_empty() && !has_instructions)
        {
            messages.insert(
                0,
                Message::new(Role::System, text, Label::Whole("system prompt")),
            );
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
