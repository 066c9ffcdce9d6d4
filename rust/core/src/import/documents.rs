//! Documents that are at hand already: a caller's arrays, or some of another bale.

use std::ops::Range;

use super::token_files::{IdType, outside};
use super::{Import, Imported};
use crate::base::buffer::Buffer;
use crate::base::token::{Dtype, Markers};
use crate::store::Documents;
use crate::{Error, Result};

impl Import<'_> {
    /// `name` is what messages call them.
    pub fn documents(
        self,
        documents: &Documents,
        piece: Range<u64>,
        name: &str,
    ) -> Result<Imported> {
        let id_type = match documents.dtype {
            Dtype::Uint16 => IdType::Uint16,
            Dtype::Uint32 => IdType::Uint32,
        };
        // Arrays may hold markers that their owner has not named.
        let known = Markers {
            bos: documents.markers.bos.or(self.target.ids.bos),
            eos: documents.markers.eos.or(self.target.ids.eos),
        };
        let mut stored = Buffer::default();
        self.build(|builder| {
            documents.visit_reading(piece, Some(|it| it.expect_both()), |document| {
                let whole = document.whole();
                stored.clear();
                let outcome = id_type.store(&whole.ids()?, self.target, &mut stored);
                outcome.map_err(|(at, id)| {
                    let (index, cause) = (document.index, outside(id, self.target));
                    Error::Source(format!("{name}, document {index}, token {at}: {cause}"))
                })?;
                builder.account.lines += 1;
                builder.push(
                    stored.filled(),
                    whole.mask()?.as_deref(),
                    known,
                    builder.account.lines,
                )
            })
        })
    }
}
