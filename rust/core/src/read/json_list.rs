//! Frames a JSON list, or values that follow one another, without holding the whole file.

use super::block::{Frames, Row};
use super::frame::{Framer, count_lines};
use super::json;
use super::json_problem::ENDS_EARLY;

#[derive(Clone, Copy, PartialEq)]
enum Expect {
    ListStart,
    FirstItem,
    Item,
    Comma,
    Nothing,
    /// Any number of values, with no list around them.
    Values,
}

pub struct JsonList {
    expect: Expect,
    lines: u64,
}

impl JsonList {
    pub fn new(is_list: bool) -> Self {
        let expect = if is_list {
            Expect::ListStart
        } else {
            Expect::Values
        };
        Self { expect, lines: 0 }
    }
}

impl Framer for JsonList {
    fn frame(&mut self, data: &[u8], at_end: bool, out: &mut Frames) -> Result<usize, String> {
        let (mut at, first_line, mut is_cut) = (0, self.lines, false);
        while let Some(&byte) = data.get(at) {
            let mut end = at + 1;
            match (self.expect, byte) {
                (_, b' ' | b'\t' | b'\n') => {}
                (Expect::ListStart, b'[') => self.expect = Expect::FirstItem,
                (Expect::FirstItem | Expect::Comma, b']') => self.expect = Expect::Nothing,
                (Expect::Comma, b',') => self.expect = Expect::Item,
                (Expect::FirstItem | Expect::Item | Expect::Values, _)
                    if !b",]}".contains(&byte) =>
                {
                    end = match value_length(&data[at..]) {
                        Some(length) => at + length,
                        None if at_end => match json::value_end(&data[at..]) {
                            // More than this value would be lost with it.
                            Err(problem) if problem.cause != ENDS_EARLY => {
                                let line = self.lines + 1 + count_lines(&data[at..at + problem.at]);
                                return Err(format!("{} on line {line}", problem.cause));
                            }
                            _ => {
                                is_cut = true;
                                data.len()
                            }
                        },
                        None => break,
                    };
                    let mut row = Row::new(out.places, at..end);
                    row.line = self.lines + 1;
                    out.rows.push(row);
                    if self.expect != Expect::Values {
                        self.expect = Expect::Comma;
                        out.places += 1;
                    }
                }
                _ => {
                    let (found, line) = (byte.escape_ascii(), self.lines + 1);
                    return Err(format!(
                        "broken JSON: an unexpected `{found}` on line {line}"
                    ));
                }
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
            row.problem = Some(format!(
                "broken JSON: the list is not closed on line {}",
                self.lines + 1
            ));
            out.rows.push(row);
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
