//! What was seen while reading, for the warnings at the end of a pack. No sign changes a document.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    /// The separator divided some text.
    Separator,
    /// A later text field was passed over, though it had text.
    SecondText,
    /// Undivided text is lines of JSON.
    JsonLines,
    /// Undivided text is one XML element after another.
    Elements,
    /// A file that is read in another encoding starts as UTF-8 does.
    Utf8,
    /// A cell outside quotes holds what would be a backslash escape inside them.
    UnquotedEscape,
    /// A cell is sound only if backslashes escape its quotes, and was taken as it stands.
    EscapedQuotes,
    /// The template left out the reasoning of a supervised message.
    DroppedReasoning,
    /// The template renders a supervised turn in another way than it would as the last.
    RewrittenTurn,
    /// No marker ends a supervised turn.
    NoStopMarker,
    /// A conversation spells a special token, which stays text.
    TypedSpecial,
    /// A conversation spells a marker of its template that is no special token.
    TypedMarker,
    /// A conversation was rendered by Jinja2.
    Sandbox,
}
