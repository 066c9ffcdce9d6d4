//! What the standard library has only in a newer Rust than the oldest that builds tokbale.

/// The most bytes that a character takes in UTF-8.
pub const MAX_CHAR_BYTES: usize = 4;

/// Every `N` neighbours, as an array.
#[inline(always)]
pub fn array_windows<T, const N: usize>(items: &[T]) -> impl ExactSizeIterator<Item = &[T; N]> {
    items
        .windows(N)
        .map(|window| window.try_into().expect("a window has N items"))
}

/// The last place up to `at` where `text` can be cut.
#[inline]
pub fn floor_char_boundary(text: &str, at: usize) -> usize {
    (0..=at.min(text.len()))
        .rfind(|&place| text.is_char_boundary(place))
        .unwrap_or(0)
}

/// The first place from `at` on where `text` can be cut, or its end.
#[inline]
pub fn ceil_char_boundary(text: &str, at: usize) -> usize {
    (at..text.len())
        .find(|&place| text.is_char_boundary(place))
        .unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_moves_to_the_nearest_character() {
        let text = "aé😀";
        let floors = (0..9).map(|at| floor_char_boundary(text, at));
        let ceilings = (0..9).map(|at| ceil_char_boundary(text, at));
        assert!(floors.eq([0, 1, 1, 3, 3, 3, 3, 7, 7]));
        assert!(ceilings.eq([0, 1, 3, 3, 7, 7, 7, 7, 7]));
    }
}
