//! Cuts a long text into pieces that are split into words one by one. The cuts can change a count,
//! so a tokenizer's bytes depend on this rule.

const PIECE_CHARACTERS: usize = 1 << 20;

/// Each piece but the last ends before the first line feed that follows its first 2^20 characters.
pub fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let mut left = Some(text);
    std::iter::from_fn(move || {
        let text = left?;
        let (piece, rest) = text.split_at(first_cut(text).unwrap_or(text.len()));
        left = (!rest.is_empty()).then_some(rest);
        Some(piece)
    })
}

fn first_cut(text: &str) -> Option<usize> {
    if text.len() <= PIECE_CHARACTERS {
        return None;
    }
    let mut characters = text.chars();
    characters.nth(PIECE_CHARACTERS - 1)?;
    let rest = characters.as_str();
    Some(text.len() - rest.len() + memchr::memchr(b'\n', rest.as_bytes())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_by_characters_and_before_the_line_feed() {
        let almost = "é".repeat(PIECE_CHARACTERS - 1);
        let text = format!("{almost}\n\n{almost}ab\n{almost}");
        let lengths: Vec<_> = pieces(&text).map(|it| it.len() - almost.len()).collect();
        assert_eq!(lengths, [1, 3, 1]);
        assert_eq!(pieces(&format!("{almost}\n")).count(), 1);
        assert_eq!(pieces(&format!("{almost}a\n")).last(), Some("\n"));
    }
}
