//! Files whose index says where each document is, as Megatron's and datatrove's.

use std::path::Path;

use super::builder::STEP_BYTES;
use super::token_files::{RawIds, read_at};
use super::{Import, Imported, TokenFiles};
use crate::base::backports::array_windows;
use crate::base::buffer::Buffer;
use crate::{Error, Result};

impl Import<'_> {
    /// `bounds` are where each document starts and the last ends. Any `mask` file has a byte for
    /// each token.
    pub fn indexed(
        self,
        files: &TokenFiles,
        bounds: &[u64],
        mask: Option<&Path>,
    ) -> Result<Imported> {
        if !bounds.is_sorted() || bounds.last().is_some_and(|&end| end > files.tokens) {
            return Err(Error::Argument(
                "the documents fall or overrun their file".into(),
            ));
        }
        let (ids, id_bytes) = (self.target.ids, self.target.ids.dtype.bytes());
        let (mut raw, mut stored, mut masks) = (RawIds::default(), Buffer::default(), Vec::new());
        self.build(|builder| {
            let mut rest = bounds;
            while let [first, following @ ..] = rest
                && !following.is_empty()
            {
                let fitting = following
                    .partition_point(|end| (end - first) as usize * id_bytes <= STEP_BYTES);
                let step = &rest[..=fitting.max(1)];
                let last = step[step.len() - 1];
                stored.clear();
                files.read(
                    *first..last,
                    self.target,
                    &mut raw,
                    &mut stored,
                    self.control,
                )?;
                if let Some(path) = mask {
                    masks.resize((last - first) as usize, 0);
                    read_at(path, *first, &mut masks)?;
                    masks.iter_mut().for_each(|byte| *byte = (*byte).min(1));
                }
                for &[start, end] in array_windows(step) {
                    let (start, end) = ((start - first) as usize, (end - first) as usize);
                    let document = &stored.filled()[start * id_bytes..end * id_bytes];
                    builder.account.lines += 1;
                    let line = builder.account.lines;
                    builder.push(
                        document,
                        mask.map(|_| &masks[start..end]),
                        ids.markers(),
                        line,
                    )?;
                }
                rest = &rest[step.len() - 1..];
            }
            Ok(())
        })
    }
}
