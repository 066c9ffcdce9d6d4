//! Puts markers around the documents of a caller's arrays.

use crate::{Error, Result};

/// Checks that `offsets` start at 0, never fall, and stay within `len`.
pub fn check_offsets(offsets: &[i64], len: usize) -> Result<()> {
    let problem = match (offsets.first(), offsets.last()) {
        (Some(0), Some(&last)) => match offsets.windows(2).position(|pair| pair[0] > pair[1]) {
            Some(at) => format!(
                "offsets fall from {} to {} at index {}",
                offsets[at],
                offsets[at + 1],
                at + 1
            ),
            None if last as u64 > len as u64 => {
                format!("offsets end at {last}, past the {len} values")
            }
            None => return Ok(()),
        },
        _ => "offsets must start with 0".into(),
    };
    Err(Error::Argument(problem))
}

/// Tokens are `item` bytes each, of any integer type; so are `bos` and `eos`, or else empty.
/// `offsets` have passed `check_offsets`.
pub fn add_markers(
    tokens: &[u8],
    item: usize,
    offsets: &[i64],
    [bos, eos]: [&[u8]; 2],
    mut out: &mut [u8],
) -> Result<()> {
    let misfit = || Error::Argument("the offsets do not fit the arrays".into());
    for pair in offsets.windows(2) {
        let document = tokens
            .get(pair[0] as usize * item..pair[1] as usize * item)
            .ok_or_else(misfit)?;
        for part in [bos, document, eos] {
            out.split_off_mut(..part.len())
                .ok_or_else(misfit)?
                .copy_from_slice(part);
        }
    }
    Ok(())
}
