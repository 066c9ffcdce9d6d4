//! Pads ragged samples of any fixed-size type into one block.

use std::ops::Range;

use super::check_offsets;
use crate::base::error::check_index;
use crate::{Error, Result};

/// The chosen samples, each a range of the values' first axis.
pub struct Collation {
    samples: Vec<Range<usize>>,
    len: usize,
}

impl Collation {
    /// `len` is the length of the values' first axis.
    pub fn new(offsets: &[i64], indices: &[i64], len: usize) -> Result<Self> {
        // A batch from a large set must not pay for all its offsets: those it uses are checked.
        if offsets.len() <= 16 * indices.len()
            || offsets.first() != Some(&0)
            || offsets.last() > Some(&(len as i64))
        {
            check_offsets(offsets, len)?;
        }
        let sample = |&index: &i64| {
            let at = check_index("sample", index, offsets.len() as u64 - 1)? as usize;
            match (offsets[at], offsets[at + 1]) {
                (start, end) if 0 <= start && start <= end && end <= len as i64 => {
                    Ok(start as usize..end as usize)
                }
                _ => Err(Error::Argument(format!(
                    "the offsets of sample {index} fall or overrun the {len} values"
                ))),
            }
        };
        Ok(Self {
            samples: indices.iter().map(sample).collect::<Result<_>>()?,
            len,
        })
    }

    pub fn longest(&self) -> usize {
        self.samples.iter().map(Range::len).max().unwrap_or(0)
    }

    /// `out` is `[samples, length, ...]` and `mask` is `[samples, length]`. `pad` is one element.
    pub fn fill(
        &self,
        values: &[u8],
        pad: &[u8],
        left: bool,
        out: &mut [u8],
        mask: &mut [u8],
    ) -> Result<()> {
        let length = mask.len().checked_div(self.samples.len()).unwrap_or(0);
        let step = out.len().checked_div(mask.len()).unwrap_or(0);
        if length < self.longest() || length > 0 && values.len() != self.len * step {
            return Err(Error::Argument(
                "the output does not have the size of the batch".into(),
            ));
        }
        let is_zero = pad.iter().all(|&byte| byte == 0);
        let padding = if is_zero {
            Vec::new()
        } else {
            pad.repeat(length * step / pad.len())
        };
        for (number, sample) in self.samples.iter().enumerate() {
            let gap = length - sample.len();
            let (real, padded) = if left {
                (gap..length, 0..gap)
            } else {
                (0..sample.len(), sample.len()..length)
            };
            let (row, mask) = (
                &mut out[number * length * step..],
                &mut mask[number * length..],
            );
            row[real.start * step..real.end * step]
                .copy_from_slice(&values[sample.start * step..sample.end * step]);
            match &mut row[padded.start * step..padded.end * step] {
                room if is_zero => room.fill(0),
                room => room.copy_from_slice(&padding[..gap * step]),
            }
            mask[real].fill(1);
            mask[padded].fill(0);
        }
        Ok(())
    }
}
