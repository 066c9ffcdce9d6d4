//! Made-up messages, with which a template is asked what it does. Each text is a word of its own.

use minijinja::Value;

use super::conversation::{Content, Label, Message, Role, ToolCall};
use super::values::{entries, object};

pub const INSTRUCTION: &str = "zq0instruction";
pub const QUESTION: &str = "zq1question";
pub const REASONING: &str = "zq2reasoning";
pub const ANSWER: &str = "zq3answer";
const FUNCTION: &str = "zq4function";
pub const ARGUMENT: &str = "zq5argument";
pub const RESULT: &str = "zq6result";
pub const NEXT_QUESTION: &str = "zq7question";
pub const NEXT_ANSWER: &str = "zq8answer";
pub const DESCRIPTION: &str = "zq9description";
/// Mistral's templates take only ids of nine letters or digits.
const CALL_ID: &str = "call00001";

pub fn message(role: Role, text: &str) -> Message {
    let mut message = Message::new(role, text, Label::Number(0));
    if role == Role::Tool {
        message.others = entries([("name", FUNCTION.into()), ("tool_call_id", CALL_ID.into())]);
    }
    message
}

pub fn arguments() -> Value {
    object([("x", ARGUMENT.into())])
}

pub fn call(content: Content, arguments: Value) -> Message {
    let call = ToolCall {
        outer: entries([("id", CALL_ID.into()), ("type", "function".into())]),
        function: entries([("name", FUNCTION.into()), ("arguments", arguments)]),
    };
    Message {
        content,
        calls: vec![call],
        ..message(Role::Assistant, "")
    }
}

/// The definition of the function that `call` calls, with nothing around it.
pub fn bare_tool() -> Value {
    let x = object([("type", "string".into()), ("description", "x".into())]);
    let parameters = object([
        ("type", "object".into()),
        ("properties", object([("x", x)])),
        ("required", Value::from_iter(["x"])),
    ]);
    object([
        ("name", FUNCTION.into()),
        ("description", DESCRIPTION.into()),
        ("parameters", parameters),
    ])
}

pub fn wrapped(tool: Value) -> Value {
    object([("type", "function".into()), ("function", tool)])
}
