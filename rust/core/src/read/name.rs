//! How a field that the user names is found among a record's keys or a table's columns. The rule
//! is the same in every format: dots reach into objects, and where no name is spelt exactly as the
//! field is, the first in another letter case is taken.

/// A key that is the whole of a field, or its part before a dot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NameMatch<'f> {
    /// What is left of the field after that dot. None if the key is all of it.
    pub rest: Option<&'f str>,
    pub is_exact: bool,
}

#[inline]
pub fn match_name<'f>(field: &'f str, key: &[u8]) -> Option<NameMatch<'f>> {
    // Each key meets each field, and most differ in their first letter.
    match (field.as_bytes().first(), key.first()) {
        (Some(one), Some(other))
            if (one | other).is_ascii() && !one.eq_ignore_ascii_case(other) =>
        {
            None
        }
        _ => match_whole_name(field, key),
    }
}

fn match_whole_name<'f>(field: &'f str, key: &[u8]) -> Option<NameMatch<'f>> {
    let length = if field.is_ascii() && key.is_ascii() {
        let head = field.as_bytes().get(..key.len())?;
        head.eq_ignore_ascii_case(key).then_some(key.len())?
    } else {
        recased_length(field, str::from_utf8(key).ok()?)?
    };
    let (head, tail) = field.split_at(length);
    let rest = match tail {
        "" => None,
        _ => Some(tail.strip_prefix('.')?),
    };
    Some(NameMatch {
        rest,
        is_exact: head.as_bytes() == key,
    })
}

/// How much of `field` is `key` in some letter case. A letter's length depends on its case.
fn recased_length(field: &str, key: &str) -> Option<usize> {
    let dots = field.match_indices('.').map(|(at, _)| at);
    let mut ends = dots.chain([field.len()]);
    ends.find(|&end| lower_case(&field[..end]).eq(lower_case(key)))
}

fn lower_case(name: &str) -> impl Iterator<Item = char> {
    // A capital sigma has two small forms.
    let one_sigma = |letter| if letter == 'ς' { 'σ' } else { letter };
    name.chars().flat_map(char::to_lowercase).map(one_sigma)
}

/// Which of `names`, none of which holds an object, is `field`.
pub fn position_of(field: &str, names: &[impl AsRef<str>]) -> Option<usize> {
    let is_recased = |name: &str| {
        match_name(field, name.as_bytes()).is_some_and(|matched| matched.rest.is_none())
    };
    let exact = names.iter().position(|name| name.as_ref() == field);
    exact.or_else(|| names.iter().position(|name| is_recased(name.as_ref())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_matches_up_to_a_dot_in_any_case() {
        for (field, key, expected) in [
            ("text", "text", Some((None, true))),
            ("text", "TEXT", Some((None, false))),
            ("text", "tex", None),
            ("tex", "text", None),
            ("a.b.c", "a.b", Some((Some("c"), true))),
            ("über.a", "ÜBER", Some((Some("a"), false))),
            ("über", "ÜBE", None),
            ("οδος", "ΟΔΟΣ", Some((None, false))),
            ("k.a", "\u{212a}", Some((Some("a"), false))),
        ] {
            let found = match_name(field, key.as_bytes());
            assert_eq!(found.map(|it| (it.rest, it.is_exact)), expected, "{field}");
        }
    }
}
