//! Checks one JSON record and takes the wanted fields from it, without building the rest.
//! It accepts what Python's `json` does, `NaN` and `Infinity` included.

use super::json_problem::{ENDS_EARLY, Problem};
use super::name::match_name;
use super::{Cell, Kind, json_string};
use crate::base::bits::ones;
use crate::base::buffer::Buffer;

pub const MAX_DEPTH: usize = 512;

/// One cell for each wanted field.
#[derive(Default)]
pub struct Found {
    pub data: Buffer,
    pub cells: Vec<Cell>,
    /// Whether a list or an object is to be kept too, as its JSON.
    pub keeps_nested: bool,
}

/// The fields, as bits, whose parts up to so many `dots` name the object being read.
#[derive(Clone, Copy, Default)]
struct FieldPaths {
    fields: u64,
    exact: u64,
    dots: usize,
}

struct Parser<'a> {
    json: &'a [u8],
    at: usize,
    fields: &'a [String],
    found: &'a mut Found,
}

/// A record that is no object stands for its first field.
pub fn parse(json: &[u8], fields: &[String], found: &mut Found) -> Result<(), Problem> {
    let mut parser = Parser::new(json, fields, found);
    parser.record()?;
    match parser.peek() {
        None => Ok(()),
        Some(_) => Err(parser.expected("broken JSON: more follows the record")),
    }
}

/// Where the value that starts at `start` ends.
pub fn value_end(json: &[u8], start: usize) -> Result<usize, Problem> {
    let mut found = Found::default();
    let mut parser = Parser::new(json, &[], &mut found);
    parser.at = start;
    parser.value(0, false, FieldPaths::default())?;
    Ok(parser.at)
}

impl<'a> Parser<'a> {
    fn new(json: &'a [u8], fields: &'a [String], found: &'a mut Found) -> Self {
        found.data.clear();
        found.cells.clear();
        found.cells.resize(fields.len(), Cell::default());
        Self {
            json,
            at: 0,
            fields,
            found,
        }
    }

    fn record(&mut self) -> Result<(), Problem> {
        let all = u64::MAX >> (64 - self.fields.len().clamp(1, 64));
        let path = FieldPaths {
            fields: all,
            exact: all,
            dots: 0,
        };
        let cell = self.value(0, true, path)?;
        if cell.kind != Kind::Object {
            self.found.cells[0] = cell;
        }
        Ok(())
    }

    fn peek(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\t' | b'\n' | b'\r') = self.json.get(self.at) {
            self.at += 1;
        }
        self.json.get(self.at).copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn expected(&self, cause: &'static str) -> Problem {
        let ended = self.at >= self.json.len();
        Problem::new(self.at, if ended { ENDS_EARLY } else { cause })
    }

    fn value(&mut self, depth: usize, keep: bool, path: FieldPaths) -> Result<Cell, Problem> {
        if depth > MAX_DEPTH {
            return Err(self.expected("JSON nested deeper than the limit of 512 levels"));
        }
        let (mut start, opener) = (self.found.data.len, self.peek());
        let start_in_json = self.at;
        let kind = match opener {
            Some(b'"') => {
                self.at = match keep {
                    true => json_string::unescape(self.json, self.at + 1, &mut self.found.data)?,
                    false => json_string::skip(self.json, self.at + 1)?,
                };
                Kind::Text
            }
            Some(b'{') => self.object(depth, path).map(|()| Kind::Object)?,
            Some(b'[') => self.list(depth).map(|()| Kind::List)?,
            _ => self.literal(keep)?,
        };
        let is_field = kind == Kind::List || kind == Kind::Object && depth > 0;
        if keep && self.found.keeps_nested && is_field {
            start = self
                .found
                .data
                .push(&self.json[start_in_json..self.at])
                .start;
        }
        let range = start..self.found.data.len;
        Ok(Cell { kind, range })
    }

    fn literal(&mut self, keep: bool) -> Result<Kind, Problem> {
        let rest = &self.json[self.at..];
        let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let word = &rest[..rest.iter().take_while(in_word).count()];
        let kind = match word {
            b"null" => Kind::Null,
            b"true" | b"false" => Kind::Bool,
            b"NaN" | b"Infinity" | b"-Infinity" => Kind::Number,
            _ if is_number(word) => Kind::Number,
            _ if self.at > 0 && word.len() == rest.len() => {
                return Err(Problem::new(self.json.len(), ENDS_EARLY));
            }
            _ => return Err(self.expected("broken JSON: expected a value")),
        };
        if keep {
            self.found.data.push(word);
        }
        self.at += word.len();
        Ok(kind)
    }

    fn list(&mut self, depth: usize) -> Result<(), Problem> {
        self.at += 1;
        let mut open = !self.eat(b']');
        while open {
            self.value(depth + 1, false, FieldPaths::default())?;
            open = self.eat(b',');
            if !open && !self.eat(b']') {
                return Err(self.expected("broken JSON: expected `,` or `]`"));
            }
        }
        Ok(())
    }

    fn object(&mut self, depth: usize, path: FieldPaths) -> Result<(), Problem> {
        self.at += 1;
        let mut open = !self.eat(b'}');
        while open {
            let (here, below) = self.key(path)?;
            if !self.eat(b':') {
                return Err(self.expected("broken JSON: expected `:`"));
            }
            let cell = self.value(depth + 1, here.fields != 0, below)?;
            for field in ones(here.fields) {
                // Of two keys that are the same the last wins, as in Python.
                let known = &mut self.found.cells[field];
                if here.exact >> field & 1 == 1 || known.kind == Kind::Missing {
                    *known = cell.clone();
                }
            }
            open = self.eat(b',');
            if !open && !self.eat(b'}') {
                return Err(self.expected("broken JSON: expected `,` or `}`"));
            }
        }
        Ok(())
    }

    /// Reads a key. Returns the fields that it completes, and those that go on below it.
    fn key(&mut self, path: FieldPaths) -> Result<(FieldPaths, FieldPaths), Problem> {
        if !self.eat(b'"') {
            return Err(self.expected("broken JSON: expected a quoted key"));
        }
        let (start, mark) = (self.at, self.found.data.len);
        self.at = json_string::skip(self.json, start)?;
        let mut key = &self.json[start..self.at - 1];
        if key.contains(&b'\\')
            && json_string::unescape(self.json, start, &mut self.found.data).is_ok()
        {
            key = &self.found.data.filled()[mark..];
        }
        let (mut here, mut below) = (FieldPaths::default(), FieldPaths::default());
        for field in ones(path.fields) {
            let mut name = &*self.fields[field];
            for _ in 0..path.dots {
                name = name.split_once('.').map_or("", |(_, rest)| rest);
            }
            let Some(matched) = match_name(name, key) else {
                continue;
            };
            let side = if matched.rest.is_none() {
                &mut here
            } else {
                &mut below
            };
            side.fields |= 1 << field;
            side.exact |= (u64::from(matched.is_exact) << field) & path.exact;
        }
        if below.fields != 0 {
            below.dots = path.dots + 1 + key.iter().filter(|&&byte| byte == b'.').count();
        }
        self.found.data.len = mark;
        Ok((here, below))
    }
}

/// Whether `word` is a finite number as JSON spells them.
pub fn is_number(word: &[u8]) -> bool {
    fn after_digits(text: &[u8]) -> Option<&[u8]> {
        let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| &text[count..])
    }
    let rest = match word.strip_prefix(b"-").unwrap_or(word) {
        [b'0', rest @ ..] => Some(rest),
        digits => after_digits(digits),
    };
    let rest = match rest {
        Some([b'.', fraction @ ..]) => after_digits(fraction),
        other => other,
    };
    let rest = match rest {
        Some([b'e' | b'E', b'+' | b'-', power @ ..] | [b'e' | b'E', power @ ..]) => {
            after_digits(power)
        }
        other => other,
    };
    rest.is_some_and(<[u8]>::is_empty)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(json: &[u8], field: &str) -> Result<Option<Vec<u8>>, Problem> {
        let mut found = Found::default();
        parse(json, &[field.into()], &mut found)?;
        let Cell { kind, range } = found.cells[0].clone();
        Ok((kind == Kind::Text).then(|| found.data.filled()[range].to_vec()))
    }

    #[test]
    fn agrees_with_serde_on_mutated_records() {
        let sound = r#"{"id":-12.5e3,"m":{"a":[1,true,null,{},[]],"b":"x\"y"},"text":"a\n\u00e9 a long run of plain text é\\","z":0}"#;
        let alphabet = br#"{}[]",:\ tnu019.e-x"#;
        let mut random = fastrand::Rng::with_seed(1);
        let mut accepted = 0;
        for _ in 0..50_000 {
            let mut json: Vec<char> = sound.chars().collect();
            for _ in 0..random.usize(1..3) {
                let at = random.usize(..json.len());
                let letter = char::from(alphabet[random.usize(..alphabet.len())]);
                match random.u8(..3) {
                    0 => json[at] = letter,
                    1 => json.insert(at, letter),
                    _ => drop(json.remove(at)),
                }
            }
            let json: String = json.into_iter().collect();
            let ours = take(json.as_bytes(), "text");
            match serde_json::from_str::<serde_json::Value>(&json) {
                Ok(value) => {
                    let text = value["text"].as_str().map(|text| text.as_bytes().to_vec());
                    assert_eq!(ours.unwrap(), text, "{json}");
                    accepted += 1;
                }
                Err(error) if error.to_string().contains("out of range") => {}
                Err(_) => assert!(ours.is_err(), "{json}"),
            }
        }
        assert!(accepted > 5000);
    }

    #[test]
    fn every_prefix_ends_early() {
        let json = br#"{"a":[1.5e3,true],"text":"x\u00e9\n","b":"\u0041"}"#;
        for end in 1..json.len() {
            assert_eq!(
                take(&json[..end], "text").unwrap_err().cause,
                ENDS_EARLY,
                "{end}"
            );
        }
    }

    #[test]
    fn finds_nested_dotted_and_recased_fields() {
        let text = |json: &str, field| take(json.as_bytes(), field).unwrap().unwrap();
        assert_eq!(text(r#"{"a":{"b":"x"},"b":"y"}"#, "a.b"), b"x");
        assert_eq!(text(r#"{"a.b":"x"}"#, "a.b"), b"x");
        assert_eq!(text(r#"{"TEXT":"x"}"#, "text"), b"x");
        assert_eq!(text(r#"{"text":"x","Text":"y"}"#, "text"), b"x");
        assert_eq!(
            text(r#"{"te\u0078t":"\ud83d\ude00"}"#, "text"),
            "😀".as_bytes()
        );
    }
}
