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
