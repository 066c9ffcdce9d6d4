//! JSON as Python's `json.loads` reads it. serde_json has no NaN, and rounds long integers.

use minijinja::Value;

use super::dict::dict_of;
use super::json_writer::plain_length;
use super::kind::{Opaque, int_value};
use crate::base::memory::require_for;

pub const MAX_JSON_DEPTH: usize = 128;
/// Python refuses a longer integer.
const MAX_DIGITS: usize = 4300;

type JsonOutcome<T = Value> = Result<T, &'static str>;

/// Keys keep their order, and the last of a repeated key wins. The error is a short cause.
pub fn from_json(json: &[u8]) -> Result<Value, String> {
    let text = simdutf8::basic::from_utf8(json).map_err(|_| "invalid UTF-8")?;
    require_for(text, 3);
    let mut parser = ValueParser {
        text,
        at: 0,
        unescaped: String::new(),
    };
    let value = parser.value(0).and_then(|value| match parser.peek() {
        None => Ok(value),
        Some(_) => Err("text after the value"),
    });
    value.map_err(|cause| format!("{cause} at byte {}", parser.at + 1))
}

struct ValueParser<'a> {
    text: &'a str,
    at: usize,
    unescaped: String,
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

    fn string(&mut self) -> JsonOutcome {
        self.at += 1;
        self.unescaped.clear();
        loop {
            let start = self.at;
            self.at += plain_length(self.rest(), u8::MAX);
            let plain = &self.text[start..self.at];
            let is_last = self.skip("\"");
            if is_last && self.unescaped.is_empty() {
                return Ok(plain.into());
            }
            self.unescaped.push_str(plain);
            if is_last {
                return Ok(self.unescaped.as_str().into());
            }
            let character = self.escape()?;
            self.unescaped.push(character);
        }
    }

    fn escape(&mut self) -> JsonOutcome<char> {
        let character = match self.rest() {
            [b'\\', b'u', ..] => return self.unicode_escape(),
            [b'\\', b'n', ..] => '\n',
            [b'\\', b'r', ..] => '\r',
            [b'\\', b't', ..] => '\t',
            [b'\\', b'b', ..] => '\x08',
            [b'\\', b'f', ..] => '\x0c',
            [b'\\', same @ (b'"' | b'\\' | b'/'), ..] => char::from(*same),
            [] | [b'\\'] => return Err("an unclosed string"),
            [b'\\', ..] => return Err("an invalid escape"),
            _ => return Err("a control character in a string"),
        };
        self.at += 2;
        Ok(character)
    }

    /// Python lets a lone surrogate pass, but no tokenizer takes one.
    fn unicode_escape(&mut self) -> JsonOutcome<char> {
        let first = self.code_unit().ok_or("an invalid escape")?;
        char::from_u32(first.into())
            .or_else(|| char::decode_utf16([first, self.code_unit()?]).next()?.ok())
            .ok_or("a lone surrogate")
    }

    fn code_unit(&mut self) -> Option<u16> {
        let digits = self.rest().strip_prefix(b"\\u")?.get(..4)?;
        let mut unit = [0; 2];
        hex::decode_to_slice(digits, &mut unit).ok()?;
        self.at += 6;
        Some(u16::from_be_bytes(unit))
    }
}
