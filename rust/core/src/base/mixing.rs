//! The one mixing function behind shuffles and MinHash, both of which are format.

/// SplitMix64's output for the state `key + value`, spaced by its increment.
#[inline(always)]
pub fn derive(key: u64, value: u64) -> u64 {
    let mut mixed = key.wrapping_add(value.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}
