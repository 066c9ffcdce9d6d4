//! Comparisons of 16 bytes at once, in instructions that every processor has.

use wide::u8x16;

#[inline(always)]
pub fn between(bytes: u8x16, low: u8, high: u8) -> u8x16 {
    let above = bytes - u8x16::splat(low);
    above.min(u8x16::splat(high - low)).simd_eq(above)
}

/// A bit for each byte that passes `test`.
#[inline(always)]
pub fn mask(block: &[u8; 64], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let quarters = block.as_chunks().0.iter().rev();
    quarters.fold(0, |mask, bytes| {
        mask << 16 | u64::from(test(u8x16::new(*bytes)).to_bitmask())
    })
}

/// Visits each block of `text` with its offset. The last has at least one `filler` after the text.
#[inline(always)]
pub fn blocks(text: &[u8], filler: u8, mut visit: impl FnMut(&[u8; 64], usize)) {
    let (whole, rest) = text.as_chunks();
    let mut last = [filler; 64];
    last[..rest.len()].copy_from_slice(rest);
    for (block, base) in whole.iter().chain([&last]).zip((0..).step_by(64)) {
        visit(block, base);
    }
}
