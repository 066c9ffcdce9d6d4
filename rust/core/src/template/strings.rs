//! The methods of Python's strings. Each takes the string and then the method's arguments.

use minijinja::Value;

use super::access::listed;
use super::bounds::{ITEM_BYTES, claim, claimed, spend, spend_slowly};
use super::fault::{Outcome, fails, too_large, unsure};
use super::kind::{PyKind, items_of, kind_of};

pub type StrMethod = fn(&Value, &str, &[Value]) -> Outcome;

pub fn str_method(name: &str) -> Option<StrMethod> {
    Some(match name {
        "strip" => |whole, text, args| part_of(whole, strip(text, args, true, true)?),
        "lstrip" => |whole, text, args| part_of(whole, strip(text, args, true, false)?),
        "rstrip" => |whole, text, args| part_of(whole, strip(text, args, false, true)?),
        "startswith" => |_, text, args| has_affix(args, |affix| text.starts_with(affix)),
        "endswith" => |_, text, args| has_affix(args, |affix| text.ends_with(affix)),
        "removeprefix" => {
            |whole, text, args| part_of(whole, text.strip_prefix(sole_str(args)?).unwrap_or(text))
        }
        "removesuffix" => {
            |whole, text, args| part_of(whole, text.strip_suffix(sole_str(args)?).unwrap_or(text))
        }
        "find" => |_, text, args| Ok(character_index(text, text.find(sole_str(args)?))),
        "rfind" => |_, text, args| Ok(character_index(text, text.rfind(sole_str(args)?))),
        "count" => |_, text, args| {
            spend(text.len())?;
            Ok(text.matches(sole_str(args)?).count().into())
        },
        "split" => |_, text, args| split(text, args, false),
        "rsplit" => |_, text, args| split(text, args, true),
        "splitlines" => |_, text, args| {
            if args.is_empty() {
                pieces(lines(text))
            } else {
                unsure()
            }
        },
        "replace" => replace,
        "join" => |_, text, args| join(text, args),
        "lower" => |_, text, args| claimed(settled_case(text, args)?.to_lowercase()),
        "upper" => |_, text, args| claimed(settled_case(text, args)?.to_uppercase()),
        "capitalize" => |_, text, args| capitalize(text, args),
        "title" => |_, text, args| title(text, args, |previous| !previous.is_ascii_alphabetic()),
        _ => return None,
    })
}

/// Python counts the four separators from U+001C too.
pub fn is_space(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\x1c'..='\x1f')
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn str_argument(value: &Value) -> Outcome<&str> {
    match kind_of(value) {
        PyKind::Str(text) => spend(text.len()).map(|()| text),
        _ => unsure(),
    }
}

fn sole_str(args: &[Value]) -> Outcome<&str> {
    if let [only] = args {
        str_argument(only)
    } else {
        unsure()
    }
}

/// Shares the string where the part is all of it.
fn part_of(whole: &Value, part: &str) -> Outcome {
    match whole.as_str() {
        Some(text) if text.len() == part.len() => Ok(whole.clone()),
        _ => claimed(part),
    }
}

pub fn strip<'a>(mut text: &'a str, args: &[Value], start: bool, end: bool) -> Outcome<&'a str> {
    let characters = match args {
        [] => None,
        [none] if none.is_none() => None,
        _ => Some(sole_str(args)?),
    };
    if let Some(many) = characters.filter(|characters| characters.len() > ITEM_BYTES) {
        spend(many.len().saturating_mul(text.len()))?;
    }
    let goes = |c| characters.map_or_else(|| is_space(c), |characters| characters.contains(c));
    let length = text.len();
    if start {
        text = text.trim_start_matches(goes);
    }
    if end {
        text = text.trim_end_matches(goes);
    }
    spend(length - text.len())?;
    Ok(text)
}

fn has_affix(args: &[Value], has: impl Fn(&str) -> bool) -> Outcome {
    match args {
        [choices] if choices.is_tuple() => {
            for choice in items_of(choices) {
                spend(ITEM_BYTES)?;
                if has(str_argument(&choice)?) {
                    return Ok(true.into());
                }
            }
            Ok(false.into())
        }
        _ => Ok(has(sole_str(args)?).into()),
    }
}

fn character_index(text: &str, byte: Option<usize>) -> Value {
    byte.map_or(Value::from(-1), |byte| text[..byte].chars().count().into())
}

/// How many times to split or replace. A negative count is no limit.
fn count_argument(arg: Option<&Value>) -> Outcome<usize> {
    match arg
        .map_or(Some(-1), |arg| kind_of(arg).int())
        .map(isize::try_from)
    {
        Some(Ok(count)) => Ok(usize::try_from(count).unwrap_or(usize::MAX)),
        _ => unsure(),
    }
}

fn pieces<'a>(parts: impl Iterator<Item = &'a str>) -> Outcome {
    let piece = |part: &str| spend(part.len() + 2 * ITEM_BYTES).map(|()| Value::from(part));
    Ok(parts.map(piece).collect::<Outcome<Vec<_>>>()?.into())
}

fn split(text: &str, args: &[Value], from_end: bool) -> Outcome {
    let most = count_argument(args.get(1))?.saturating_add(1);
    let separator = args.first().filter(|separator| !separator.is_none());
    match separator.map(str_argument).transpose()? {
        _ if args.len() > 2 => unsure(),
        None if most == usize::MAX => {
            spend(text.len())?;
            pieces(text.split(is_space).filter(|word| !word.is_empty()))
        }
        None | Some("") => unsure(),
        Some(separator) if from_end => {
            let backwards = pieces(text.rsplitn(most, separator))?;
            let mut parts: Vec<_> = items_of(&backwards).collect();
            parts.reverse();
            Ok(parts.into())
        }
        Some(separator) => pieces(text.splitn(most, separator)),
    }
}

pub fn lines(mut text: &str) -> impl Iterator<Item = &str> {
    let is_break =
        |c| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let (line, rest) = text.split_at(text.find(is_break).unwrap_or(text.len()));
        let after_break = rest.strip_prefix("\r\n").or(rest.strip_prefix(is_break));
        text = after_break.unwrap_or(rest);
        Some(line)
    })
}

pub fn replace(whole: &Value, text: &str, args: &[Value]) -> Outcome {
    let ([old, new] | [old, new, _]) = args else {
        return unsure();
    };
    let (old, new) = (str_argument(old)?, str_argument(new)?);
    let count = text.matches(old).take(count_argument(args.get(2))?).count();
    if count == 0 {
        return Ok(whole.clone());
    }
    let Some(added) = count.checked_mul(new.len()) else {
        return too_large();
    };
    claim(added.saturating_add(text.len() - count * old.len()))?;
    spend(text.len())?;
    Ok(text.replacen(old, new, count).into())
}

fn join(separator: &str, args: &[Value]) -> Outcome {
    let [items] = args else { return unsure() };
    let items = listed(items)?;
    let Some(texts) = items.iter().map(Value::as_str).collect::<Option<Vec<_>>>() else {
        return fails("only strings can be joined");
    };
    claim(texts.iter().map(|text| text.len() + separator.len()).sum())?;
    Ok(texts.join(separator).into())
}

/// The text, if its upper and lower case are the same in every version of Unicode.
pub fn settled_case<'a>(text: &'a str, args: &[Value]) -> Outcome<&'a str> {
    let is_settled = |c: char| {
        let is_old = matches!(c, ..'\u{180}' | '\u{400}'..'\u{500}');
        // The lower case of a sigma depends on the classes of its neighbours.
        let is_greek = matches!(c, '\u{386}'..='\u{3ce}') && c != 'Σ';
        is_old || is_greek || !(c.is_lowercase() || c.to_lowercase().ne([c]))
    };
    match args {
        [] if text.is_ascii() => Ok(text),
        [] if text.chars().all(is_settled) => spend_slowly(text.len()).map(|()| text),
        _ => unsure(),
    }
}

/// Rust has no title case, which beyond ASCII is not always the upper case.
fn capitalize(text: &str, args: &[Value]) -> Outcome {
    if text.starts_with(|c: char| !c.is_ascii() && (c.is_lowercase() || c.is_uppercase())) {
        return unsure();
    }
    let mut text = settled_case(text, args)?.to_lowercase();
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    claimed(text)
}

pub fn title(text: &str, args: &[Value], starts_word_after: fn(char) -> bool) -> Outcome {
    if !args.is_empty() || !text.is_ascii() {
        return unsure();
    }
    let previous = std::iter::once(' ').chain(text.chars());
    let cased = text.chars().zip(previous).map(|(character, previous)| {
        if starts_word_after(previous) {
            character.to_ascii_uppercase()
        } else {
            character.to_ascii_lowercase()
        }
    });
    claimed(cased.collect::<String>())
}
