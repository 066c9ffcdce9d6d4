//! Reads a pattern as 0.23 does, which runs Oniguruma with Ruby's syntax.

use fancy_regex::internal::{FLAG_MULTI, FLAG_ONIGURUMA_MODE, FLAG_UNICODE};
use fancy_regex::{Expr, RegexBuilder};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use crate::base::error::Unencodable;

/// In Ruby, anchors match at every line.
pub fn builder(pattern: &str) -> RegexBuilder {
    let mut builder = RegexBuilder::new(pattern);
    builder.oniguruma_mode(true).multi_line(true);
    builder
}

/// The tree of the regex that `builder` makes.
pub fn parse(pattern: &str) -> Result<Expr, Unencodable> {
    let flags = FLAG_MULTI | FLAG_ONIGURUMA_MODE | FLAG_UNICODE;
    Ok(Expr::parse_tree_with_flags(pattern, flags)?.expr)
}

/// The characters of a class in the `regex` crate's syntax.
pub fn set_of(class: &str) -> Result<ClassUnicode, Unencodable> {
    match regex_syntax::parse(class)?.into_kind() {
        HirKind::Class(Class::Unicode(set)) => return Ok(set),
        HirKind::Literal(literal) => {
            if let Ok(only) = str::from_utf8(&literal.0)?.parse() {
                return Ok(ClassUnicode::new([ClassUnicodeRange::new(only, only)]));
            }
        }
        _ => {}
    }
    Err(format!("{class} is not one character").into())
}

/// The characters that `part` matches, if it always matches one.
pub fn one_character(part: &Expr) -> Option<ClassUnicode> {
    match part {
        Expr::Group(inner) => one_character(inner),
        Expr::Any { .. } | Expr::Literal { .. } | Expr::Delegate { .. } => {
            let mut class = String::new();
            part.to_str(&mut class, 0);
            set_of(&class).ok()
        }
        _ => None,
    }
}
