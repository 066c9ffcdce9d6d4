//! `--where`: any text against the release's parser, and printed trees against a naive evaluator.
//!
//! An input is one choice, and then a condition or the choices of a tree.

#![no_main]

use std::cmp::Ordering;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::{Map, Value, json};
use tokbale_core::base::settings::PackSettings;
use tokbale_core::pack::Recipe;
use tokbale_core::read::Format;
use tokbale_core::{Error, Result};
use tokbale_fuzz::{Choices, read, settings};

/// Python's `\s`, for use within brackets.
const SPACE: &str = r"\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000";

fn regex(pattern: &str) -> Regex {
    Regex::new(&pattern.replace(r"\s", SPACE)).unwrap()
}

/// The whole grammar of the release, and its numbers.
static RELEASED: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^[\s]*([^<>=!]*[^<>=!\s])[\s]*(>=|<=|!=|==|=|<|>)[\s]*([^<>=\s].*?)[\s]*$")
});
static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"));
/// Something that joins, between two things that test.
static SECOND_COMPARISON: LazyLock<Regex> = LazyLock::new(|| {
    let test = r"([<>=~]|[\s]in[\s]*[(\[{])";
    regex(&format!(r"(?is){test}.*([\s)](and|or)|&|\|).*{test}"))
});
/// A field that the language has no other reading of.
static PLAIN_FIELD: LazyLock<Regex> = LazyLock::new(|| regex(r"^[\w.-]+$"));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut choices = Choices(input);
    if choices.flag() {
        check_tree(&mut choices);
    } else if let Ok(written) = str::from_utf8(choices.rest()) {
        check_text(written);
    }
});

/// Whether each record meets the condition.
fn admitted(written: &str, records: &[Value]) -> Result<Vec<bool>> {
    let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
    let recipe = Recipe::try_from(PackSettings {
        conditions: vec![written.into()],
        unit_bytes: Some(4096),
        ..settings(&["text"], Some(Format::Jsonl))
    })?;
    Ok(read("a", lines.as_bytes(), &recipe).admitted)
}

/// Any text parses or is an argument error, and one comparison means what it did in the release.
fn check_text(written: &str) {
    let lone = RELEASED
        .captures(written)
        .filter(|_| !SECOND_COMPARISON.is_match(written));
    let Some((_, [name, operator, value])) = lone.map(|found| found.extract()) else {
        let result = admitted(written, &[json!({"a": "x", "b": 1})]);
        assert!(
            matches!(result, Ok(_) | Err(Error::Argument(_))),
            "{written:?}: {result:?}"
        );
        return;
    };
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    let quoted = inside('"').or(inside('\''));
    let (text, is_number) = (quoted.unwrap_or(value), NUMBER.is_match(value));
    let values = [
        json!(text),
        json!(value),
        json!(""),
        json!("m"),
        json!(3),
        json!(true),
    ];
    let holds = |found| compares(&text_of(found).unwrap(), operator, text, is_number);
    let mut expected: Vec<bool> = values.iter().map(holds).collect();
    let mut records: Vec<Value> = values.iter().map(|found| json!({ name: found })).collect();
    if PLAIN_FIELD.is_match(name) && !name.eq_ignore_ascii_case("not") {
        records.push(json!({}));
        expected.push(false);
    }
    let found = admitted(written, &records).map_err(|error| error.to_string());
    assert_eq!(found, Ok(expected), "{written:?}");
}

/// None where there is nothing to compare.
fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// One comparison, as the release made it.
fn compares(found: &str, operator: &str, wanted: &str, is_number: bool) -> bool {
    let is_boolean = |text: &str| ["true", "false"].contains(&&*text.to_ascii_lowercase());
    let order = if is_number {
        let Ok(number) = found.trim_ascii().parse::<f64>() else {
            return operator == "!=" && !found.is_empty();
        };
        match (found.trim_ascii().parse::<i128>(), wanted.parse::<i128>()) {
            (Ok(found), Ok(wanted)) => Some(found.cmp(&wanted)),
            _ => number.partial_cmp(&wanted.parse().unwrap()),
        }
    } else if is_boolean(found) && is_boolean(wanted) {
        Some(found.to_ascii_lowercase().cmp(&wanted.to_ascii_lowercase()))
    } else {
        Some(found.cmp(wanted))
    };
    match order {
        None => false,
        Some(Ordering::Less) => ["<", "<=", "!="].contains(&operator),
        Some(Ordering::Equal) => ["=", "==", "<=", ">="].contains(&operator),
        Some(Ordering::Greater) => [">", ">=", "!="].contains(&operator),
    }
}

/// A name or value, and whether it must be quoted.
type Word = (&'static str, bool);

const NAMES: [Word; 10] = [
    ("a", false),
    ("b", false),
    ("notes", false),
    ("order", false),
    ("made in", false),
    ("size (kb)", false),
    ("meta.lang", false),
    ("über", false),
    ("x and y", true),
    ("a<b", true),
];
const VALUES: [Word; 16] = [
    ("en", false),
    ("3", false),
    ("3.0", false),
    ("-1e2", false),
    ("9007199254740993", false),
    ("9007199254740992", false),
    ("True", false),
    ("android or_else", false),
    ("f(x, y)", false),
    ("it's", false),
    ("é/n", false),
    ("", true),
    ("War and Peace", true),
    ("x or b=1", true),
    ("a, b", true),
    (":)", true),
];
const GLOBS: [Word; 6] = [
    ("*", false),
    ("e?", false),
    ("*n", false),
    ("3**", false),
    ("?/*", false),
    ("* and *", true),
];

/// Prints a random condition, and works out on the way whether `record` meets it.
struct Printer<'a, 'c> {
    choices: &'a mut Choices<'c>,
    record: &'a Map<String, Value>,
    /// A lone comparison takes its field as it stands, so only a longer one may quote it.
    may_quote_names: bool,
    comparisons: usize,
}

/// How tightly a printed condition holds together.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Or,
    And,
    Term,
}

fn check_tree(choices: &mut Choices) {
    let mut record = Map::new();
    for (name, _) in NAMES {
        let text = choices.pick(&VALUES).0;
        let value = match choices.below(5) {
            0 | 1 => json!(text),
            2 => serde_json::from_str(&text.to_lowercase()).unwrap_or(Value::Null),
            3 => json!([text]),
            _ => continue,
        };
        record.insert(name.into(), value);
    }
    let mut printer = Printer {
        may_quote_names: choices.flag(),
        choices,
        record: &record,
        comparisons: 0,
    };
    let (written, holds) = printer.condition(Binding::Or, 4);
    if printer.comparisons == 1 && printer.may_quote_names {
        return;
    }
    let found = admitted(&written, &[record.clone().into()]).map_err(|error| error.to_string());
    assert_eq!(found, Ok(vec![holds]), "{written:?} on {record:?}");
}

impl Printer<'_, '_> {
    /// It is put in parentheses if it binds less than is `needed`, and sometimes anyway.
    fn condition(&mut self, needed: Binding, depth: usize) -> (String, bool) {
        let form = if depth == 0 { 0 } else { self.choices.below(4) };
        let (binding, (text, holds)) = match form {
            0 => (Binding::Term, self.comparison()),
            1 => {
                let not = self.choices.pick(&["not", "NOT"]);
                let (inner, holds) = self.condition(Binding::Term, depth - 1);
                (Binding::Term, (self.followed(not, &inner), !holds))
            }
            2 => (Binding::And, self.joined(Binding::And, depth - 1)),
            _ => (Binding::Or, self.joined(Binding::Or, depth - 1)),
        };
        if binding < needed || self.choices.below(4) == 1 {
            return (
                format!("({}{text}{})", self.any_gap(), self.any_gap()),
                holds,
            );
        }
        (text, holds)
    }

    fn joined(&mut self, binding: Binding, depth: usize) -> (String, bool) {
        let (left, left_holds) = self.condition(binding, depth);
        let (right, right_holds) = self.condition(binding, depth);
        let (word, holds) = match binding {
            Binding::And => (
                self.choices.pick(&["and", "AND"]),
                left_holds && right_holds,
            ),
            _ => (self.choices.pick(&["or", "Or"]), left_holds || right_holds),
        };
        (
            format!("{left}{}{}", self.gap(), self.followed(word, &right)),
            holds,
        )
    }

    fn comparison(&mut self) -> (String, bool) {
        self.comparisons += 1;
        let (name, spelled_name) = if self.may_quote_names {
            self.word(&NAMES, &["\"", "'", "`"])
        } else {
            let name = self.choices.pick(&NAMES[..8]).0;
            (name, name.into())
        };
        let found = self.record.get(name).and_then(text_of);
        let (test, holds) = self.test(found.as_deref().unwrap_or_default());
        (spelled_name + &test, holds && found.is_some())
    }

    fn test(&mut self, found: &str) -> (String, bool) {
        let operators = ["=", "==", "!=", "<", "<=", ">", ">=", "~", "in", "not in"];
        let operator = self.choices.pick(&operators);
        if operator.ends_with("in") {
            let each = if operator == "in" { "=" } else { "!=" };
            let (values, outcomes): (Vec<_>, Vec<_>) = (0..1 + self.choices.below(3))
                .map(|_| self.value(found, each))
                .unzip();
            let list = format!("({})", values.join(self.choices.pick(&[",", ", ", " ,"])));
            let holds = if operator == "in" {
                outcomes.contains(&true)
            } else {
                !outcomes.contains(&false)
            };
            return (
                format!("{}{}", self.gap(), self.followed(operator, &list)),
                holds,
            );
        }
        let (value, holds) = if operator == "~" {
            let (glob, spelled) = self.word(&GLOBS, &["\"", "'"]);
            (spelled, matches_glob(glob, found))
        } else {
            self.value(found, operator)
        };
        (
            format!("{}{operator}{}{value}", self.any_gap(), self.any_gap()),
            holds,
        )
    }

    fn value(&mut self, found: &str, operator: &str) -> (String, bool) {
        let (text, spelled) = self.word(&VALUES, &["\"", "'"]);
        let holds = compares(found, operator, text, NUMBER.is_match(&spelled));
        (spelled, holds)
    }

    /// One of `words`, as it is meant and as it is spelt.
    fn word(&mut self, words: &[Word], quotes: &[&str]) -> (&'static str, String) {
        let (word, needs_quotes) = self.choices.pick(words);
        let is_quoted = needs_quotes || self.choices.flag();
        let quote = if is_quoted {
            self.choices.pick(quotes)
        } else {
            ""
        };
        (word, format!("{quote}{word}{quote}"))
    }

    /// A parenthesis needs no space before it.
    fn followed(&mut self, keyword: &str, text: &str) -> String {
        let gap = if text.starts_with('(') {
            self.any_gap()
        } else {
            self.gap()
        };
        format!("{keyword}{gap}{text}")
    }

    fn gap(&mut self) -> &'static str {
        self.choices.pick(&[" ", "  ", "\t", "\u{a0}", "\n"])
    }

    fn any_gap(&mut self) -> &'static str {
        if self.choices.flag() { self.gap() } else { "" }
    }
}

fn matches_glob(glob: &str, text: &str) -> bool {
    let (mut rest_of_glob, mut rest) = (glob.chars(), text.chars());
    match (rest_of_glob.next(), rest.next()) {
        (None, first) => first.is_none(),
        (Some('*'), first) => {
            matches_glob(rest_of_glob.as_str(), text)
                || first.is_some() && matches_glob(glob, rest.as_str())
        }
        (Some(_), None) => false,
        (Some(wanted), Some(first)) => {
            (wanted == '?' || wanted == first) && matches_glob(rest_of_glob.as_str(), rest.as_str())
        }
    }
}
