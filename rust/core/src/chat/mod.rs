//! A conversation as text, with the places of what is supervised and of what the record says.
//! `docs/conversations.md` has the rules.

mod anchors;
mod conversation;
mod habits;
mod markers;
mod messages;
mod nonce;
mod placing;
mod printer;
mod shapes;
mod spans;
mod stand_ins;
mod transcriber;
mod values;

pub use conversation::{Conversation, Label, Message, Role};
pub use messages::{messages_in, messages_spelt_in, tools_in, variables_in};
pub use printer::TemplateVariables;
pub use spans::overlaps;
pub use transcriber::{ChatTemplates, Transcriber, Transcript};
pub use values::{items_of, list_in};
