//! JSON as Python's `json.loads` reads it. serde_json has no NaN, and rounds long integers.

use std::cell::RefCell;

use minijinja::Value;

use super::dict::dict_of;
use super::kind::{Opaque, int_value};
use crate::base::buffer::Buffer;
use crate::base::memory::require_for;
use crate::read::unescape;

pub const MAX_JSON_DEPTH: usize = 128;
/// Python refuses a longer integer.
const MAX_DIGITS: usize = 4300;
const SHORT_BYTES: usize = 24;

thread_local! {
    /// Making one takes longer than reading a record.
    static UNESCAPED: RefCell<Buffer> = RefCell::default();
}

type JsonOutcome<T = Value> = Result<T, &'static str>;

/// Keys keep their order, and the last of a repeated key wins. The error is a short cause.
pub fn from_json(json: &[u8]) -> Result<Value, String> {
    let text = simdutf8::basic::from_utf8(json).map_err(|_| "invalid UTF-8")?;
    require_for(text, 3);
    let mut parser = ValueParser { text, at: 0 };
    let value = parser.value(0).and_then(|value| match parser.peek() {
        None => Ok(value),
        Some(_) => Err("text after the value"),
    });
    value.map_err(|cause| format!("{cause} at byte {}", parser.at + 1))
}

struct ValueParser<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> ValueParser<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        while let [b' ' | b'\t' | b'\n' | b'\r', ..] = self.rest() {
            self.at += 1;
        }
        self.rest().first().copied()
    }

    fn skip(&mut self, word: &str) -> bool {
        let found = self.rest().starts_with(word.as_bytes());
        if found {
            self.at += word.len();
        }
        found
    }

    fn skip_mark(&mut self, mark: u8) -> bool {
        let found = self.peek() == Some(mark);
        if found {
            self.at += 1;
        }
        found
    }

    fn value(&mut self, depth: usize) -> JsonOutcome {
        match self.peek() {
            Some(b'"') => self.string(),
            Some(b'[' | b'{') if depth == MAX_JSON_DEPTH => Err("too deeply nested"),
            Some(b'[') => Ok(self.items(b']', |parser| parser.value(depth + 1))?.into()),
            Some(b'{') => Ok(dict_of(
                self.items(b'}', |parser| parser.member(depth + 1))?,
            )),
            _ if self.skip("null") => Ok(().into()),
            _ if self.skip("true") => Ok(true.into()),
            _ if self.skip("false") => Ok(false.into()),
            _ if self.skip("NaN") => Ok(f64::NAN.into()),
            _ if self.skip("Infinity") => Ok(f64::INFINITY.into()),
            _ if self.skip("-Infinity") => Ok(f64::NEG_INFINITY.into()),
            Some(b'-' | b'0'..=b'9') => self.number(),
            _ => Err("expected a value"),
        }
    }

    fn items<T>(
        &mut self,
        close: u8,
        item: impl Fn(&mut Self) -> JsonOutcome<T>,
    ) -> JsonOutcome<Vec<T>> {
        self.at += 1;
        let mut items = Vec::new();
        while !self.skip_mark(close) {
            if !items.is_empty() && !self.skip_mark(b',') {
                return Err("expected a comma or a closing bracket");
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn member(&mut self, depth: usize) -> JsonOutcome<(Value, Value)> {
        if self.peek() != Some(b'"') {
            return Err("expected a key");
        }
        let key = self.string()?;
        if !self.skip_mark(b':') {
            return Err("expected a colon");
        }
        Ok((key, self.value(depth)?))
    }

    fn digits(&mut self) -> JsonOutcome<usize> {
        let count = self
            .rest()
            .iter()
            .take_while(|b| b.is_ascii_digit())
            .count();
        self.at += count;
        if count == 0 {
            Err("expected a digit")
        } else {
            Ok(count)
        }
    }

    fn number(&mut self) -> JsonOutcome {
        let start = self.at;
        self.skip("-");
        let digits = if self.skip("0") { 1 } else { self.digits()? };
        let whole_end = self.at;
        if self.skip(".") {
            self.digits()?;
        }
        if self.skip("e") || self.skip("E") {
            if !self.skip("+") {
                self.skip("-");
            }
            self.digits()?;
        }
        let spelling = &self.text[start..self.at];
        if self.at > whole_end {
            return Ok(spelling
                .parse::<f64>()
                .map_err(|_| "invalid number")?
                .into());
        }
        match spelling.parse() {
            Ok(number) => Ok(int_value(number)),
            Err(_) if digits > MAX_DIGITS => Err("too long an integer"),
            Err(_) => Ok(Value::from_object(Opaque::BigInt(spelling.into()))),
        }
    }

    /// Python lets a lone surrogate pass, but no tokenizer takes one.
    fn string(&mut self) -> JsonOutcome {
        let start = self.at + 1;
        // Keys and roles are short and have no escapes, so they need no copy.
        let head = self.text.as_bytes()[start..].iter().take(SHORT_BYTES);
        let length = head
            .take_while(|&&byte| !matches!(byte, b'"' | b'\\' | ..b' '))
            .count();
        self.at = start + length;
        if self.skip("\"") {
            return Ok(self.text[start..start + length].into());
        }
        UNESCAPED.with_borrow_mut(|buffer| {
            buffer.clear();
            self.at = unescape(self.text.as_bytes(), start, buffer).map_err(|problem| {
                self.at = problem.at;
                problem.cause
            })?;
            let text = simdutf8::basic::from_utf8(buffer.filled());
            Ok(text.map_err(|_| "invalid UTF-8")?.into())
        })
    }
}
