//! Small helpers for numbers that stand for sets of bits or runs of bytes.

/// For each count up to 16, the bits of so many first bytes of a little-endian `u128`.
pub const FIRST_BYTES: [u128; 17] = {
    let (mut masks, mut count) = ([u128::MAX; 17], 0);
    while count < 16 {
        masks[count] = (1 << (8 * count)) - 1;
        count += 1;
    }
    masks
};

/// The places of the set bits, from the lowest.
#[inline(always)]
pub fn ones(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then_some(mask.trailing_zeros() as usize % 64);
        mask &= mask.wrapping_sub(1);
        bit
    })
}
