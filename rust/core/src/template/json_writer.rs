//! Values as Python's `json.dumps` writes them.

use minijinja::Value;

use super::bounds::check_size;
use super::dict::pairs_of;
use super::fault::{Outcome, fails, unsure};
use super::kind::{Opaque, PyKind, items_of, kind_of};
use super::spelling::float_repr;

/// How many bytes of a string are tested at once for one that needs an escape.
const STRIDE: usize = 16;

pub struct JsonStyle<'a> {
    pub ensure_ascii: bool,
    pub indent: Option<&'a str>,
    pub after_item: &'a str,
    pub after_key: &'a str,
    pub sort_keys: bool,
    /// The most bytes to write.
    pub limit: usize,
    /// Leaves out an undefined member, and writes null for whatever else JSON cannot hold.
    pub lenient: bool,
}

/// As `json.dumps(value, ensure_ascii=False)`.
pub fn to_json(value: &Value) -> String {
    let style = JsonStyle {
        ensure_ascii: false,
        indent: None,
        after_item: ", ",
        after_key: ": ",
        sort_keys: false,
        limit: usize::MAX,
        lenient: true,
    };
    let mut out = String::new();
    let written = style.write(&mut out, value, 0);
    debug_assert!(written.is_ok());
    out
}

impl JsonStyle<'_> {
    pub fn write(&self, out: &mut String, value: &Value, depth: usize) -> Outcome<()> {
        match kind_of(value) {
            PyKind::Str(text) | PyKind::Markup(text) => self.write_string(out, text),
            PyKind::None => out.push_str("null"),
            PyKind::Bool(truth) => out.push_str(if truth { "true" } else { "false" }),
            PyKind::Int(number) => out.push_str(&number.to_string()),
            PyKind::Opaque(Opaque::BigInt(digits)) => out.push_str(digits),
            PyKind::Float(f64::INFINITY) => out.push_str("Infinity"),
            PyKind::Float(f64::NEG_INFINITY) => out.push_str("-Infinity"),
            PyKind::Float(number) if number.is_nan() => out.push_str("NaN"),
            PyKind::Float(number) => out.push_str(&float_repr(number)),
            PyKind::List | PyKind::Tuple => {
                self.write_all(out, ['[', ']'], items_of(value), depth, |out, item| {
                    self.write(out, &item, depth + 1)
                })?;
            }
            PyKind::Dict if self.sort_keys => {
                let mut pairs: Vec<_> = pairs_of(value).collect();
                if pairs.iter().any(|(key, _)| key.as_str().is_none()) {
                    return unsure();
                }
                pairs.sort_by(|left, right| left.0.as_str().cmp(&right.0.as_str()));
                self.write_members(out, pairs.into_iter(), depth)?;
            }
            PyKind::Dict => self.write_members(out, pairs_of(value), depth)?,
            _ if self.lenient => out.push_str("null"),
            other => return fails(format!("{} cannot be written as JSON", other.name())),
        }
        check_size(out.len(), self.limit)
    }

    fn write_members(
        &self,
        out: &mut String,
        pairs: impl Iterator<Item = (Value, Value)>,
        depth: usize,
    ) -> Outcome<()> {
        let pairs = pairs.filter(|(_, member)| !(self.lenient && member.is_undefined()));
        self.write_all(out, ['{', '}'], pairs, depth, |out, (key, member)| {
            match key.as_str() {
                Some(name) => self.write_string(out, name),
                None => self.write_string(out, &to_json(&key)),
            }
            out.push_str(self.after_key);
            self.write(out, &member, depth + 1)
        })
    }

    fn write_all<T>(
        &self,
        out: &mut String,
        [open, close]: [char; 2],
        items: impl Iterator<Item = T>,
        depth: usize,
        write_item: impl Fn(&mut String, T) -> Outcome<()>,
    ) -> Outcome<()> {
        out.push(open);
        let mut is_empty = true;
        for item in items {
            if !is_empty {
                out.push_str(self.after_item);
            }
            is_empty = false;
            self.start_line(out, depth + 1)?;
            write_item(out, item)?;
        }
        if !is_empty {
            self.start_line(out, depth)?;
        }
        out.push(close);
        Ok(())
    }

    fn start_line(&self, out: &mut String, depth: usize) -> Outcome<()> {
        if let Some(indent) = self.indent {
            out.push('\n');
            for _ in 0..depth {
                out.push_str(indent);
                check_size(out.len(), self.limit)?;
            }
        }
        Ok(())
    }

    fn write_string(&self, out: &mut String, mut text: &str) {
        out.reserve(text.len() + 2);
        out.push('"');
        loop {
            let (plain, rest) = text.split_at(self.plain_length(text.as_bytes()));
            out.push_str(plain);
            let mut characters = rest.chars();
            match characters.next() {
                None => break,
                Some('"') => out.push_str("\\\""),
                Some('\\') => out.push_str("\\\\"),
                Some('\n') => out.push_str("\\n"),
                Some('\r') => out.push_str("\\r"),
                Some('\t') => out.push_str("\\t"),
                Some('\x08') => out.push_str("\\b"),
                Some('\x0c') => out.push_str("\\f"),
                Some(other) => {
                    for unit in other.encode_utf16(&mut [0; 2]) {
                        out.push_str(&format!("\\u{unit:04x}"));
                    }
                }
            }
            text = characters.as_str();
        }
        out.push('"');
    }

    fn plain_length(&self, bytes: &[u8]) -> usize {
        plain_length(bytes, if self.ensure_ascii { b'~' } else { u8::MAX })
    }
}

/// How many bytes come before the first that is above `highest`, or that JSON must escape.
#[inline]
fn plain_length(bytes: &[u8], highest: u8) -> usize {
    let is_special =
        |&byte: &u8| (byte < b' ') | (byte == b'"') | (byte == b'\\') | (byte > highest);
    // With no early exit inside a stride, the compiler tests it as one vector.
    let is_plain =
        |stride: &&[u8; STRIDE]| !stride.iter().fold(false, |any, b| any | is_special(b));
    let skipped = STRIDE * bytes.as_chunks().0.iter().take_while(is_plain).count();
    let rest = &bytes[skipped..];
    skipped + rest.iter().position(is_special).unwrap_or(rest.len())
}
