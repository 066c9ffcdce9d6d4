//! Where Oniguruma, which 0.23 runs, reads a pattern differently from Rust's regex crates.

use fancy_regex::{Assertion, Expr, Regex};

use super::syntax::{one_character, parse, set_of};
use crate::base::backports::array_windows;
use crate::base::error::Unencodable;

/// Captures what differs. The last choice passes over other escapes.
const DIFFERENT: &str = r"(?sx)
    (
        # POSIX classes, and the properties named after them, hold other characters.
        \[:\^?[a-z]+:\]
      | \\[pP]\{\^? (?i: alnum | graph | print | punct | word | xdigit ) \}
        # Here `m` lets a dot match a newline, and a flag takes in the choices after it.
      | \(\?[a-z-]*m[a-z-]*[:)] | (?<=.)\(\?[a-z-]+\)
        # Comments, and a class that starts with its closing bracket, would mislead `respelled`.
      | \(\?[a-z-]*x[a-z-]*[:)] | \(\?\# | \[\^?\]
        # The first is optional and not lazy, the second is plain text, and the third repeats again.
      | \{\d+\}\? | \{,\} | [*+?}]\?\+
        # These are bytes, plain letters, and an end before at most one newline.
      | \\x[89a-fA-F] | \\[pP](?!\{) | \\[UZ]
    )
    | \\[pPx]\{[^}]*\} | \\.";

/// Fails for a pattern that could give other words than in 0.23.
pub fn refuse_other_dialect(pattern: &str) -> Result<(), Unencodable> {
    let refusal = |part: &str| format!("it reads {part} in the pattern {pattern:?} differently");
    for found in Regex::new(DIFFERENT)?.captures_iter(pattern) {
        if let Some(part) = found?.get(1) {
            return Err(refusal(part.as_str()).into());
        }
    }
    let tree = parse(pattern)?;
    for (is_different, part) in [
        (folds_beyond_ascii as fn(&Expr) -> bool, "(?i)"),
        (subtracts_classes, "-- or ~~"),
        (repeats_nothing, "a repeat of what can be empty"),
    ] {
        if is_different(&tree) || tree.has_descendant(is_different) {
            return Err(refusal(part).into());
        }
    }
    if pattern.contains(r"\G") && can_be_empty(&tree) {
        return Err(refusal(r"\G").into());
    }
    Ok(())
}

/// The same for a `Replace` normaliser, whose pattern the engine runs as it stands.
pub fn refuse_other_replacing(pattern: &str) -> Result<(), Unencodable> {
    refuse_other_dialect(pattern)?;
    let tree = Expr::parse_tree(pattern)?.expr;
    let is_hard = needs_backtracking(&tree) || tree.has_descendant(needs_backtracking);
    if is_hard || has_anchor_or_word(pattern) || tree != parse(pattern)? {
        return Err(format!("it reads the pattern {pattern:?} differently").into());
    }
    Ok(())
}

fn has_anchor_or_word(pattern: &str) -> bool {
    let bare = pattern.replace("[^", "").to_lowercase();
    ["^", "$", "\\w", "\\b"]
        .iter()
        .any(|part| bare.contains(part))
}

/// Such a search can give up on a long text, and the engine would take that for the end of the
/// matches.
fn needs_backtracking(part: &Expr) -> bool {
    !matches!(
        part,
        Expr::Empty
            | Expr::Any { .. }
            | Expr::Assertion(Assertion::StartText | Assertion::EndText)
            | Expr::Literal { .. }
            | Expr::Delegate { .. }
            | Expr::Concat(_)
            | Expr::Alt(_)
            | Expr::Group(_)
            | Expr::Repeat { .. }
    )
}

/// Engines differ in when they stop repeating nothing.
fn repeats_nothing(part: &Expr) -> bool {
    matches!(part, Expr::Repeat { child, hi, .. } if *hi > 1 && can_be_empty(child))
}

/// May also be true of a part that never matches nothing.
fn can_be_empty(part: &Expr) -> bool {
    match part {
        Expr::Any { .. } | Expr::Delegate { .. } => false,
        Expr::Literal { val, .. } => val.is_empty(),
        Expr::Group(inner) => can_be_empty(inner),
        Expr::AtomicGroup(inner) => can_be_empty(inner),
        Expr::Concat(parts) => parts.iter().all(can_be_empty),
        Expr::Alt(choices) => choices.iter().any(can_be_empty),
        Expr::Repeat { child, lo, .. } => *lo == 0 || can_be_empty(child),
        _ => true,
    }
}

/// Where case is ignored, Oniguruma lets `ss` match `ß`, and leaves a lone `\p{Lu}` as it is.
fn folds_beyond_ascii(part: &Expr) -> bool {
    let letter = |part: &Expr| match part {
        Expr::Literal { val, casei: true } => val.to_lowercase(),
        _ => String::new(),
    };
    let class = match part {
        Expr::Concat(parts) => {
            let pair = |[first, second]: &[Expr; 2]| letter(first) + &letter(second);
            let mut pairs = array_windows(parts).map(pair);
            return pairs.any(|pair| ["ff", "fi", "fl", "ss", "st"].contains(&&*pair));
        }
        Expr::Literal { casei: true, .. } | Expr::Delegate { casei: true, .. } => part,
        _ => return false,
    };
    // The long s and the Kelvin sign come with `s` and `k` in both.
    let cased = set_of(r"[\p{Cased}--[a-zA-Z\u{17f}\u{212a}]]");
    let (Some(mut set), Ok(cased)) = (one_character(class), cased) else {
        return true;
    };
    set.intersect(&cased);
    let is_everything = matches!(class, Expr::Delegate { inner, .. } if inner == r"\S");
    !set.ranges().is_empty() && !is_everything
}

/// To Oniguruma these operators are characters.
fn subtracts_classes(part: &Expr) -> bool {
    let Expr::Delegate { inner, .. } = part else {
        return false;
    };
    let unescaped = inner.replace(r"\\", "_").replace(r"\-", "_");
    unescaped.contains("--") || unescaped.contains("~~")
}

/// Spells out `\w`, `\b` and `^`. Oniguruma's `\w` lacks the two joiners, and outside a class has six
/// Latin-1 numbers more. Its lines never start at the end of the text.
pub fn respelled(pattern: &str) -> String {
    let class = |not: &str, more: &str| format!("[{not}[\\w{more}]&&[^\u{200c}\u{200d}]]");
    let word = class("", "²³¹¼-¾");
    let (mut spelled, mut depth, mut characters) = (String::new(), 0_u32, pattern.chars());
    while let Some(character) = characters.next() {
        let escaped = if character == '\\' {
            characters.next()
        } else {
            None
        };
        spelled += &match (escaped, depth) {
            (Some('b'), 0) => format!("(?:(?<={word})(?!{word})|(?<!{word})(?={word}))"),
            (Some('B'), 0) => format!("(?:(?<={word})(?={word})|(?<!{word})(?!{word}))"),
            (Some('w'), 0) => word.clone(),
            (Some('W'), 0) => format!("[^{word}]"),
            (Some('w'), _) => class("", ""),
            (Some('W'), _) => class("^", ""),
            (None, 0) if character == '^' && !spelled.ends_with('{') => r"(?!(?<=[^\n])|\z)".into(),
            _ => [character].into_iter().chain(escaped).collect(),
        };
        match character {
            '[' => depth += 1,
            ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    spelled
}
