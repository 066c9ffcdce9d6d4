//! Frames a JSON list, also one under a key, or values that follow one another, without holding
//! the whole file.

use super::block::{Frames, Row};
use super::framer::{Framer, count_lines};
use super::json_problem::ENDS_EARLY;
use super::{Reading, json, json_wrapper};

#[derive(Clone, Copy, PartialEq)]
pub enum Expect {
    /// An object, as far as the list that it wraps.
    Wrapper,
    ListStart,
    FirstItem,
    Item,
    Comma,
    /// What is left of so many `objects` around the list, within so many `brackets` of their other
    /// members.
    RestOfWrapper {
        objects: usize,
        brackets: usize,
    },
    Nothing,
    /// Any number of values, with no list around them.
    Values,
}

pub struct JsonList {
    expect: Expect,
    /// The fields as the items have them, and the keys that lead to their list.
    fields: Vec<String>,
    text_fields: usize,
    keys: Vec<String>,
    lines: u64,
}

impl JsonList {
    pub fn new(expect: Expect, reading: &Reading) -> Self {
        Self {
            expect,
            fields: reading.fields.clone(),
            // An example's other fields are sought beside its first.
            text_fields: (reading.ingredients.as_ref()).map_or(reading.text_fields, |_| 1),
            keys: Vec::new(),
            lines: 0,
        }
    }

    /// Where the wrapped list starts. None until that is within `data`.
    fn enter_wrapper(&mut self, data: &[u8], at_end: bool) -> Result<Option<usize>, String> {
        let list = match json_wrapper::find(data, &self.fields[0]) {
            Ok(Some(list)) => list,
            // The guess has seen the list, so it is yet to come.
            _ if !at_end => return Ok(None),
            _ => return Err("broken JSON: the list of records is not there".into()),
        };
        let text_fields = &self.fields[..self.text_fields];
        if let Some(other) = text_fields.iter().find(|field| !list.lies_on(field)) {
            return Err(format!(
                "the field {other:?} is not in the list {:?}, and one list of a file is read. \
                 Pack each by itself",
                list.keys.join(".")
            ));
        }
        for field in &mut self.fields {
            *field = list.field_within(field);
        }
        self.expect = Expect::ListStart;
        self.lines = count_lines(&data[..list.start]);
        self.keys = list.keys;
        Ok(Some(list.start))
    }

    /// Passes over the next piece of what follows a wrapped list, and returns its length. None
    /// until all of it is there.
    fn pass_over(
        &mut self,
        rest: &[u8],
        objects: usize,
        brackets: usize,
    ) -> Result<Option<usize>, String> {
        let within = |objects, brackets| match objects {
            0 => Expect::Nothing,
            _ => Expect::RestOfWrapper { objects, brackets },
        };
        match (rest[0], brackets) {
            (b'"', _) => return Ok(value_length(rest)),
            (b',', 0) => return self.next_key(rest, &self.keys[objects - 1]),
            (b']', 0) => return Err(self.unexpected(b']')),
            (b'}', 0) => self.expect = within(objects - 1, 0),
            (b']' | b'}', _) => self.expect = within(objects, brackets - 1),
            (b'[' | b'{', _) => self.expect = within(objects, brackets + 1),
            _ => {}
        }
        Ok(Some(1))
    }

    /// The length of a comma, a key and its colon. Records that had lost their way into the list,
    /// or lay in a second list of its name, would be passed over otherwise.
    fn next_key(&self, rest: &[u8], key_of_list: &str) -> Result<Option<usize>, String> {
        let member = rest[1..].trim_ascii_start();
        let key_length = match member.first() {
            Some(b'"') => value_length(member),
            Some(&other) => return Err(self.unexpected(other)),
            None => None,
        };
        let Some((key, after)) = key_length.map(|length| member.split_at(length)) else {
            return Ok(None);
        };
        if serde_json::from_slice::<String>(key).is_ok_and(|key| key == key_of_list) {
            return Err(format!(
                "the key {key_of_list:?} comes again after line {}",
                self.lines + 1
            ));
        }
        match after.trim_ascii_start() {
            [] => Ok(None),
            [b':', value @ ..] => Ok(Some(rest.len() - value.len())),
            [other, ..] => Err(self.unexpected(*other)),
        }
    }

    fn unexpected(&self, byte: u8) -> String {
        let (found, line) = (byte.escape_ascii(), self.lines + 1);
        format!("broken JSON: an unexpected `{found}` on line {line}")
    }
}

impl Framer for JsonList {
    fn frame(&mut self, data: &[u8], at_end: bool, out: &mut Frames) -> Result<usize, String> {
        let (mut at, first_line, mut is_cut) = (0, self.lines, false);
        if self.expect == Expect::Wrapper {
            match self.enter_wrapper(data, at_end)? {
                Some(list_start) => at = list_start,
                None => return Ok(0),
            }
        }
        if !self.keys.is_empty() {
            out.item_fields.clone_from(&self.fields);
            out.item_prefix = self.keys.join(".") + ".";
        }
        while let Some(&byte) = data.get(at) {
            if out.is_full() {
                return Ok(at);
            }
            let mut end = at + 1;
            match (self.expect, byte) {
                (_, b' ' | b'\t' | b'\n') => {}
                (Expect::ListStart, b'[') => self.expect = Expect::FirstItem,
                (Expect::FirstItem | Expect::Comma, b']') => {
                    self.expect = match self.keys.len() {
                        0 => Expect::Nothing,
                        objects => Expect::RestOfWrapper {
                            objects,
                            brackets: 0,
                        },
                    };
                }
                (Expect::RestOfWrapper { objects, brackets }, _) => {
                    match self.pass_over(&data[at..], objects, brackets)? {
                        Some(length) => end = at + length,
                        None if at_end => end = data.len(),
                        None => break,
                    }
                }
                (Expect::Nothing, _) if !self.keys.is_empty() => {
                    return Err(format!(
                        "more follows the object on line {}. A list under a key is read only \
                         in a file that is one object",
                        self.lines + 1
                    ));
                }
                (Expect::Comma, b',') => self.expect = Expect::Item,
                (Expect::FirstItem | Expect::Item | Expect::Values, _)
                    if !b",]}".contains(&byte) =>
                {
                    end = match value_length(&data[at..]) {
                        Some(length) => at + length,
                        None if at_end => match json::value_end(&data[at..], 0) {
                            // More than this value would be lost with it.
                            Err(problem) if problem.cause != ENDS_EARLY => {
                                let line = self.lines + 1 + count_lines(&data[at..at + problem.at]);
                                return Err(format!("{} on line {line}", problem.cause));
                            }
                            // A number may be cut too, which shows in the list's open end.
                            Ok(_) => data.len(),
                            Err(_) => {
                                is_cut = true;
                                data.len()
                            }
                        },
                        None => break,
                    };
                    let mut row = Row::new(out.places, at..end);
                    row.line = self.lines + 1;
                    out.push_row(row);
                    if self.expect != Expect::Values {
                        self.expect = Expect::Comma;
                        out.places += 1;
                    }
                }
                _ => return Err(self.unexpected(byte)),
            }
            self.lines += if end == at + 1 {
                u64::from(byte == b'\n')
            } else {
                count_lines(&data[at..end])
            };
            if self.expect == Expect::Values {
                out.places = self.lines - first_line;
            }
            at = end;
        }
        if at_end && !is_cut && !matches!(self.expect, Expect::Nothing | Expect::Values) {
            let mut row = Row::new(out.places, 0..0);
            let what = match self.expect {
                Expect::RestOfWrapper { .. } => "object",
                _ => "list",
            };
            row.problem = Some(format!(
                "broken JSON: the {what} is not closed on line {}",
                self.lines + 1
            ));
            out.push_row(row);
        }
        Ok(at)
    }
}

/// How long the value at the start of `data` is, judged by quotes and brackets alone.
fn value_length(data: &[u8]) -> Option<usize> {
    if !matches!(data[0], b'"' | b'{' | b'[') {
        return data.iter().position(|byte| b",]} \t\n".contains(byte));
    }
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match data.get(at)? {
            b'"' => loop {
                // A string has no raw line end, so one that is never closed spoils only its line.
                at += 1 + memchr::memchr3(b'"', b'\\', b'\n', data.get(at + 1..)?)?;
                match data[at] {
                    b'\\' => at += 1,
                    _ => break,
                }
            },
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
        if depth == 0 {
            // An object that is never closed seems to end at the list's own bracket.
            return (data[0] != b'{' || data[at - 1] == b'}').then_some(at);
        }
    }
}
