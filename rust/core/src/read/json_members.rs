//! Steps through the members of a JSON object. For guesses and advice: `json` is the fast path.

use super::json_problem::{ENDS_EARLY, Problem};
use super::{json, json_string};
use crate::base::buffer::Buffer;

pub struct Member {
    pub key: String,
    /// Where its value starts, and with which byte.
    pub start: usize,
    pub opener: u8,
}

pub struct Members<'a> {
    json: &'a [u8],
    at: usize,
    /// `at` is the start of the last member's value, which is only read if another is asked for.
    is_at_value: bool,
}

impl<'a> Members<'a> {
    /// None unless an object starts at `at`, or after whitespace there.
    pub fn of(json: &'a [u8], at: usize) -> Option<Self> {
        let inside = json[at..].trim_ascii_start().strip_prefix(b"{")?;
        Some(Self {
            json,
            at: json.len() - inside.len(),
            is_at_value: false,
        })
    }

    pub fn next(&mut self) -> Result<Option<Member>, Problem> {
        if self.is_at_value {
            self.at = json::value_end(self.json, self.at)?;
        }
        if self.peek()? == b'}' {
            return Ok(None);
        }
        if self.is_at_value {
            self.expect(b',')?;
        }
        self.expect(b'"')?;
        let mut key = Buffer::default();
        self.at = json_string::unescape(self.json, self.at, &mut key)?;
        self.expect(b':')?;
        let opener = self.peek()?;
        self.is_at_value = true;
        Ok(Some(Member {
            key: String::from_utf8_lossy(key.filled()).into(),
            start: self.at,
            opener,
        }))
    }

    /// Up to `most` members, or those before a fault.
    pub fn first(mut self, most: usize) -> Vec<Member> {
        let members = std::iter::from_fn(|| self.next().ok().flatten());
        members.take(most).collect()
    }

    fn peek(&mut self) -> Result<u8, Problem> {
        let rest = self.json[self.at..].trim_ascii_start();
        self.at = self.json.len() - rest.len();
        let first = rest.first().copied();
        first.ok_or(Problem::new(self.at, ENDS_EARLY))
    }

    fn expect(&mut self, byte: u8) -> Result<(), Problem> {
        if self.peek()? != byte {
            return Err(Problem::new(
                self.at,
                "broken JSON: the object is malformed",
            ));
        }
        self.at += 1;
        Ok(())
    }
}
