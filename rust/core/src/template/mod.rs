//! Chat templates: a context to the text that transformers renders.
//!
//! minijinja runs the control flow. Its operators and filters differ from Python's, so a template
//! is first rewritten to call ours, each of which gives Python's result or leaves it to Jinja2.

mod access;
mod arithmetic;
mod bounds;
mod builtins;
mod comparing;
mod date;
mod dict;
mod engine;
mod expressions;
mod fault;
mod json_reader;
mod json_writer;
mod kind;
mod making;
mod names;
mod predicates;
mod scalars;
mod sequences;
mod source;
mod spelling;
mod statements;
mod strings;

pub use date::DEFAULT_DATE;
pub use dict::dict_of;
pub use engine::{RenderError, Rendered, Sandbox, Template};
pub use json_reader::from_json;
pub use json_writer::to_json;
