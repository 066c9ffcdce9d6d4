//! A template's source, made such that minijinja reads it as Jinja2 does, or else refused.

use minijinja::machinery::{Span, Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::strings::is_digits;

/// Why a template is left to Jinja2.
pub type Refusable<T> = Result<T, String>;

/// Chains of operators and of `elif` make trees that minijinja walks by recursion, with no limit.
const MAX_TAG_TOKENS: usize = 1000;
const MAX_ELIFS: usize = 1000;
/// Looking up a name takes the same fuel whatever its length.
pub const MAX_NAME_BYTES: usize = 100;
/// The two engines differ in the white space that they strip around these.
const AMBIGUOUS: &[&str] = &["endraw", "{#-#}", "{#+#}", "\x1c", "\x1d", "\x1e", "\x1f"];

pub fn syntax() -> SyntaxConfig {
    let mut builder = SyntaxConfig::builder();
    let built = builder.trim_blocks(true).lstrip_blocks(true).build();
    built.expect("the delimiters are the default ones")
}

/// With Jinja2's line ends, and `with` for `generation`: either only opens a scope.
pub fn normalized(source: &str) -> Refusable<String> {
    if let Some(found) = AMBIGUOUS.iter().find(|text| source.contains(**text)) {
        return Err(format!("it has {found:?}"));
    }
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let (mut out, mut copied) = (String::new(), 0);
    let (mut tag_tokens, mut elifs) = (0, 0);
    // The spellings of the three tokens before this one.
    let mut before = [""; 3];
    for token in tokenize(&source, false, syntax()) {
        let (token, span) = token.map_err(|error| unreadable(&error))?;
        let (start, end) = (span.start_offset as usize, span.end_offset as usize);
        let text = &source[start..end];
        if !is_read_alike(&token, text) {
            return Err(has(span, text));
        }
        match token {
            Token::BlockStart | Token::VariableStart => tag_tokens = 0,
            Token::Ident("elif") => elifs += 1,
            Token::Ident("is") if matches!(before, [_, "is", _] | ["is", "not", _]) => {
                return Err(has(span, "a test of a test"));
            }
            Token::Ident(word @ ("generation" | "endgeneration"))
                if before[2].starts_with("{%") =>
            {
                out.push_str(&source[copied..start]);
                out.push_str(&word.replace("generation", "with"));
                copied = end;
            }
            _ => tag_tokens += 1,
        }
        if tag_tokens > MAX_TAG_TOKENS || elifs > MAX_ELIFS {
            return Err(has(span, "too long a chain"));
        }
        before = [before[1], before[2], text];
    }
    Ok(out + &source[copied..])
}

fn is_read_alike(token: &Token, text: &str) -> bool {
    match token {
        Token::String(_) => has_common_escapes(text),
        Token::Int(_) | Token::Int128(_) => {
            is_digits(text) && (text == "0" || !text.starts_with('0'))
        }
        Token::Float(number) => {
            let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
            number.is_finite() && mantissa.split('.').all(is_digits) && !text.contains('_')
        }
        Token::Ident(name) => name.len() <= MAX_NAME_BYTES,
        Token::VariableEnd => !text.starts_with('+'),
        _ => true,
    }
}

fn has_common_escapes(literal: &str) -> bool {
    let mut characters = literal.chars();
    while characters.any(|character| character == '\\') {
        let escape = characters.next();
        let rest = characters.as_str();
        let is_common = match escape {
            Some('/' | 'a' | 'v' | 'N' | 'U' | '\n') | None => false,
            // Python does not join surrogates.
            Some('u') => !rest.starts_with(['d', 'D', '+']),
            Some('x') => !rest.starts_with('+'),
            Some(other) => other.is_ascii(),
        };
        if !is_common {
            return false;
        }
    }
    true
}

pub fn has(span: Span, what: &str) -> String {
    let what: String = what.chars().take(60).collect();
    format!("line {} has {what}", span.start_line)
}

pub fn unreadable(error: &minijinja::Error) -> String {
    let cause = error
        .detail()
        .map_or(error.kind().to_string(), String::from);
    format!("line {}: {cause}", error.line().unwrap_or(1))
}
