//! Chat templates: a context to the text that transformers renders.

mod dict;
mod engine;
mod fault;
mod json_reader;
mod json_writer;
mod kind;
mod spelling;

pub use engine::{RenderError, Rendered, Sandbox, Template};
pub use json_reader::from_json;
pub use json_writer::to_json;
