//! The language of conditions.
//!
//! ```text
//! any        = all { "or" all }
//! all        = term { "and" term }
//! term       = "not" term | "(" any ")" | comparison
//! comparison = FIELD OPERATOR VALUE | FIELD "~" VALUE | FIELD ["not"] "in" "(" VALUE {"," VALUE} ")"
//! ```
//!
//! A field or value without quotes may hold spaces and paired parentheses, and ends at the word
//! `and` or `or`. The words may be in any case.

use glob::Pattern;

use super::comparison::{Operator, Test, Value};
use super::expression::{Comparison, Expression};
use super::text::{is_space, strip};

const MAX_NESTING: usize = 100;

/// What should have stood at the byte `at`.
#[derive(Debug)]
pub struct Expected {
    pub what: &'static str,
    pub at: usize,
}

type Parsed<T> = Result<T, Expected>;

pub fn parse(written: &str) -> Parsed<Expression> {
    let mut scanner = Scanner {
        length: written.len(),
        rest: written,
    };
    let expression = scanner.any(0)?;
    match strip(scanner.rest) {
        "" => Ok(expression),
        _ => Err(scanner.expected("`and`, `or` or the end")),
    }
}

/// What follows `word`, if `text` starts with it after any whitespace.
fn after_word<'t>(text: &'t str, word: &str) -> Option<&'t str> {
    let (head, tail) = text
        .trim_start_matches(is_space)
        .split_at_checked(word.len())?;
    let ends_word = tail
        .chars()
        .next()
        .is_none_or(|it| is_space(it) || it == '(');
    (head.eq_ignore_ascii_case(word) && ends_word).then_some(tail)
}

/// What follows, if `text` starts with whitespace and then `and` or `or`.
pub fn after_connective(text: &str) -> Option<&str> {
    let text = text.strip_prefix(is_space)?;
    after_word(text, "and").or_else(|| after_word(text, "or"))
}

/// What follows, if `text` starts with `in` or `not in`; and which it was.
pub fn after_in(text: &str) -> Option<(&str, bool)> {
    let negated = after_word(text, "not");
    let list = after_word(negated.unwrap_or(text), "in")?;
    Some((list.trim_start_matches(is_space), negated.is_some()))
}

fn starts_with_test(text: &str) -> bool {
    let is_list = || after_in(text).is_some_and(|(list, _)| list.starts_with('('));
    text.starts_with(['<', '>', '=', '!', '~']) || text.starts_with(is_space) && is_list()
}

struct Scanner<'t> {
    length: usize,
    rest: &'t str,
}

impl<'t> Scanner<'t> {
    fn any(&mut self, depth: usize) -> Parsed<Expression> {
        let mut parts = vec![self.all(depth)?];
        while self.eat_word("or") {
            parts.push(self.all(depth)?);
        }
        Ok(joined(parts, Expression::Any))
    }

    fn all(&mut self, depth: usize) -> Parsed<Expression> {
        let mut parts = vec![self.term(depth)?];
        while self.eat_word("and") {
            parts.push(self.term(depth)?);
        }
        Ok(joined(parts, Expression::All))
    }

    fn term(&mut self, depth: usize) -> Parsed<Expression> {
        if depth > MAX_NESTING {
            return Err(self.expected("less nesting"));
        }
        if self.eat_word("not") {
            return Ok(Expression::Not(Box::new(self.term(depth + 1)?)));
        }
        if self.eat('(') {
            let inner = self.any(depth + 1)?;
            return self.close("`)`").map(|()| inner);
        }
        let name = self.field()?;
        Ok(Expression::Compare(Comparison::new(name, self.test()?)))
    }

    fn field(&mut self) -> Parsed<&'t str> {
        let ends_field = |after: &str| starts_with_test(after) || starts_with_test(strip(after));
        if let Some(quoted) = self.quoted(&['"', '\'', '`'], ends_field) {
            return Ok(&quoted[1..quoted.len() - 1]);
        }
        if after_word(self.rest, "and")
            .or(after_word(self.rest, "or"))
            .is_some()
        {
            return Err(self.expected("a field"));
        }
        let ends_field = |rest: &str| starts_with_test(rest) || after_connective(rest).is_some();
        self.unquoted(ends_field, "a field")
    }

    fn test(&mut self) -> Parsed<Test> {
        if let Some((list, is_negated)) = after_in(self.rest) {
            self.rest = list;
            let values = self.list()?;
            return Ok(if is_negated {
                Test::NotIn(values)
            } else {
                Test::In(values)
            });
        }
        let ends_value = |rest: &str| after_connective(rest).is_some();
        if self.eat('~') {
            let invalid = self.expected("a glob whose `[` is closed");
            let glob = self.value(ends_value)?.text;
            return pattern(&glob).map(Test::Glob).ok_or(invalid);
        }
        let (operator, rest) = Operator::starting(self.rest)
            .ok_or_else(|| self.expected("one of = != < <= > >= ~, or `in (`"))?;
        self.rest = rest;
        Ok(Test::Compare(operator, self.value(ends_value)?))
    }

    fn list(&mut self) -> Parsed<Vec<Value>> {
        if !self.eat('(') {
            return Err(self.expected("`(`"));
        }
        let mut values = Vec::new();
        loop {
            values.push(self.value(|rest| rest.starts_with(','))?);
            // Python writes a tuple of one with a last comma.
            if !self.eat(',') || strip(self.rest).starts_with(')') {
                return self.close("`,` or `)`").map(|()| values);
            }
        }
    }

    fn value(&mut self, ends_value: impl Fn(&str) -> bool) -> Parsed<Value> {
        self.skip_spaces();
        let ends_quoted = |after: &str| {
            let next = after.chars().next();
            next.is_none_or(|it| is_space(it) || it == ')' || it == ',')
        };
        if let Some(quoted) = self.quoted(&['"', '\''], ends_quoted) {
            return Ok(Value::new(quoted));
        }
        if self.rest.starts_with(['<', '>', '=', '"', '\'']) {
            return Err(self.expected("a value, with any quote closed"));
        }
        self.unquoted(ends_value, "a value").map(Value::new)
    }

    /// With its quotes. A quote closes it only where what follows `may_follow`.
    fn quoted(&mut self, quotes: &[char], may_follow: impl Fn(&str) -> bool) -> Option<&'t str> {
        let quote = self.rest.chars().next().filter(|it| quotes.contains(it))?;
        let mut ends = self.rest.match_indices(quote).skip(1).map(|(at, _)| at + 1);
        let end = ends.find(|&end| may_follow(&self.rest[end..]))?;
        Some(self.take(end))
    }

    /// Up to where it `ends`, or to a parenthesis that it has not opened.
    fn unquoted(&mut self, ends: impl Fn(&str) -> bool, what: &'static str) -> Parsed<&'t str> {
        let (mut open, mut end, mut previous) = (0_usize, self.rest.len(), 'a');
        for (at, character) in self.rest.char_indices() {
            // Looking ahead from each of many spaces would take quadratic time.
            let is_more_space = is_space(character) && is_space(previous);
            let may_end = open == 0 && !is_more_space;
            if may_end && (character == ')' || ends(&self.rest[at..])) {
                end = at;
                break;
            }
            open = open + usize::from(character == '(') - usize::from(character == ')');
            previous = character;
        }
        let text = strip(&self.rest[..end]);
        if text.is_empty() || text.contains('\n') {
            return Err(self.expected(what));
        }
        self.take(end);
        if open > 0 {
            return Err(self.expected("`)`"));
        }
        Ok(text)
    }

    fn take(&mut self, length: usize) -> &'t str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn skip_spaces(&mut self) {
        self.rest = self.rest.trim_start_matches(is_space);
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.skip_spaces();
        let after = self.rest.strip_prefix(wanted);
        after.inspect(|&after| self.rest = after).is_some()
    }

    fn eat_word(&mut self, word: &str) -> bool {
        let after = after_word(self.rest, word);
        after.inspect(|&after| self.rest = after).is_some()
    }

    fn close(&mut self, what: &'static str) -> Parsed<()> {
        if self.eat(')') {
            Ok(())
        } else {
            Err(self.expected(what))
        }
    }

    fn expected(&self, what: &'static str) -> Expected {
        let at = self.length - self.rest.trim_start_matches(is_space).len();
        Expected { what, at }
    }
}

fn joined(mut parts: Vec<Expression>, join: fn(Vec<Expression>) -> Expression) -> Expression {
    if parts.len() == 1 {
        parts.remove(0)
    } else {
        join(parts)
    }
}

/// A star matches slashes too, so two mean no more than one.
fn pattern(glob: &str) -> Option<Pattern> {
    let mut characters: Vec<char> = glob.chars().collect();
    characters.dedup_by(|one, next| (*one, *next) == ('*', '*'));
    Pattern::new(&String::from_iter(characters)).ok()
}
