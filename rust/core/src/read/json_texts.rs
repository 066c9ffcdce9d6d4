//! Takes every text from a JSON value, however deep it lies.

use super::json_string;
use crate::base::buffer::Buffer;

/// Its error is the cause of a bad record.
pub type VisitText<'v> = dyn FnMut(&[u8]) -> Result<(), String> + 'v;

/// Visits each string but the keys. `json` is known to be sound, so any quote outside a string
/// opens one. `text` is working memory.
pub fn for_each(json: &[u8], text: &mut Buffer, visit: &mut VisitText) -> Result<(), String> {
    let mut at = 0;
    while let Some(before_quote) = memchr::memchr(b'"', &json[at..]) {
        text.clear();
        let end = json_string::unescape(json, at + before_quote + 1, text);
        at = end.map_err(|problem| problem.cause)?;
        let is_key = json[at..].trim_ascii_start().starts_with(b":");
        if !is_key {
            visit(text.filled())?;
        }
    }
    Ok(())
}
