//! Takes every text from a JSON value, however deep it lies.

use super::{json, json_string};
use crate::base::buffer::Buffer;
use crate::base::memory;
use crate::likeness::WordHashes;

/// Its error is the cause of a bad record.
pub type VisitText<'v> = dyn FnMut(&[u8]) -> Result<(), String> + 'v;

/// A key of so many words is a text, as BIG-bench's choices are, and no field's name.
const LEAST_KEY_WORDS: usize = 8;

/// The texts within `text`, if it is the JSON of a list or an object, as APPS' solutions are.
pub fn texts_within(text: &str) -> Vec<String> {
    let (json, mut texts) = (text.as_bytes().trim_ascii(), Vec::new());
    let is_whole = |end| end == json.len();
    if matches!(json, [b'[' | b'{', ..]) && json::value_end(json, 0).is_ok_and(is_whole) {
        memory::require_for(text, 2);
        // An escape that stands for no character ends the search. `text` itself is still sound.
        let _ = for_each(json, &mut Buffer::default(), &mut |bytes| {
            texts.push(String::from_utf8_lossy(bytes).into_owned());
            Ok(())
        });
    }
    texts
}

/// Visits each string but the names of fields. `json` is known to be sound, so any quote outside a
/// string opens one. `text` is working memory.
pub fn for_each(json: &[u8], text: &mut Buffer, visit: &mut VisitText) -> Result<(), String> {
    let (mut at, mut words) = (0, WordHashes::default());
    while let Some(before_quote) = memchr::memchr(b'"', &json[at..]) {
        text.clear();
        let end = json_string::unescape(json, at + before_quote + 1, text);
        at = end.map_err(|problem| problem.cause)?;
        let is_key = json[at..].trim_ascii_start().starts_with(b":");
        if !is_key || is_text(text.filled(), &mut words) {
            visit(text.filled())?;
        }
    }
    Ok(())
}

fn is_text(key: &[u8], words: &mut WordHashes) -> bool {
    // Nearly every key is too short to hold that many words and what parts them.
    if key.len() < 2 * LEAST_KEY_WORDS - 1 {
        return false;
    }
    words.clear();
    words.extend(&String::from_utf8_lossy(key));
    words.hashes().len() >= LEAST_KEY_WORDS
}
