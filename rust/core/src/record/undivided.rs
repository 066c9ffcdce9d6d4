//! Notices a plain text that is a run of records, and so was hardly meant as one document.

use crate::read::Sign;

const LINES_EXAMINED: usize = 20;
/// What dumps call their records, also where a root element lies around them.
const RECORD_ELEMENTS: [&str; 6] = ["doc", "DOC", "document", "page", "record", "row"];
/// What a piece of one web page may well be a run of.
const PAGE_ELEMENTS: [&str; 21] = [
    "a",
    "article",
    "blockquote",
    "div",
    "h1",
    "h2",
    "h3",
    "h4",
    "li",
    "link",
    "meta",
    "ol",
    "p",
    "script",
    "section",
    "span",
    "style",
    "table",
    "template",
    "tr",
    "ul",
];

pub fn sign_of_records(text: &str) -> Option<Sign> {
    let text = text.trim_ascii();
    if is_json_lines(text) {
        Some(Sign::JsonLines)
    } else if text.starts_with('<') && is_run_of_elements(text) {
        Some(Sign::Elements)
    } else {
        None
    }
}

/// A comment or a title may stand among them.
fn is_json_lines(text: &str) -> bool {
    let lines = text.lines().map(str::trim_ascii);
    let (mut records, mut others) = (0, 0);
    for line in lines.filter(|line| !line.is_empty()).take(LINES_EXAMINED) {
        match line.trim_end_matches(',').as_bytes() {
            [b'{', b'"' | b'\'', .., b'}'] | [b'[', b'"' | b'{', .., b']'] => records += 1,
            _ => others += 1,
        }
        if others > 3 {
            return false;
        }
    }
    records > 1 && records > others
}

fn is_run_of_elements(text: &str) -> bool {
    let first = text.lines().find_map(opening_tag).unwrap_or_default();
    let is_closed_at_the_end = text.ends_with(&format!("</{first}>"));
    let own = (is_closed_at_the_end && !PAGE_ELEMENTS.contains(&first)).then_some(first);
    let mut seen = Vec::new();
    for line in text.lines() {
        // An indented one of its own name is a child of the first, as in a layout or a drawing.
        let name = opening_tag(line).filter(|&name| Some(name) == own);
        let usual = opening_tag(line.trim_ascii_start());
        if let Some(name) = name.or(usual.filter(|name| RECORD_ELEMENTS.contains(name))) {
            if seen.contains(&name) {
                return true;
            }
            seen.push(name);
        }
    }
    false
}

fn opening_tag(line: &str) -> Option<&str> {
    let tag = line.strip_prefix('<')?;
    let name = &tag[..tag.find([' ', '>'])?];
    name.starts_with(char::is_alphabetic).then_some(name)
}
