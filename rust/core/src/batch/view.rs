//! Anything that has numbered rows: one layout, or a mixture of several.

use std::sync::Arc;

use crate::base::error::check_index;
use crate::base::token::Dtype;
use crate::layout::Rows;
use crate::order::{MixtureOrder, Shuffle};
use crate::{Error, Result};

/// The index of a row that is all padding.
pub const FILLER: i64 = -1;

pub enum View {
    Single(Rows),
    Mixture {
        members: Vec<Arc<View>>,
        order: MixtureOrder,
        len: u64,
        seed: u64,
        /// See `Shuffle::new`.
        block: Option<u64>,
    },
}

pub struct Located<'a> {
    pub rows: &'a Rows,
    pub row: u64,
    pub member: usize,
    /// The index within the member, which differs from `row` where that is a mixture too.
    pub index: u64,
}

impl View {
    pub fn mixture(
        members: Vec<Arc<View>>,
        weights: Vec<u64>,
        len: u64,
        seed: u64,
        block: Option<u64>,
    ) -> Result<Self> {
        let shape = |member: &Arc<View>| {
            (
                member.first().settings.seq_len,
                member.first().settings.shift,
            )
        };
        let agree = members
            .iter()
            .all(|member| member.rows() > 0 && shape(member) == shape(&members[0]));
        if !agree || members.len() != weights.len() {
            return Err(Error::Argument(
                "a mixture needs rows of one width, and a weight for each member".into(),
            ));
        }
        Ok(Self::Mixture {
            members,
            order: MixtureOrder::new(weights)?,
            len,
            seed,
            block,
        })
    }

    pub fn rows(&self) -> u64 {
        match self {
            Self::Single(rows) => rows.size().0,
            Self::Mixture { len, .. } => *len,
        }
    }

    /// The layout whose width all rows have.
    pub fn first(&self) -> &Rows {
        match self {
            Self::Single(rows) => rows,
            Self::Mixture { members, .. } => members[0].first(),
        }
    }

    /// How many rows each member gives.
    pub fn draws(&self) -> Vec<u64> {
        match self {
            Self::Single(_) => vec![self.rows()],
            Self::Mixture { order, len, .. } => order.draws(*len),
        }
    }

    pub fn locate(&self, index: impl Into<i128>) -> Result<Located<'_>> {
        let index = check_index("row", index, self.rows())?;
        match self {
            Self::Single(rows) => Ok(Located {
                rows,
                row: index,
                member: 0,
                index,
            }),
            Self::Mixture {
                members,
                order,
                seed,
                block,
                ..
            } => {
                let (member, draw) = order.at(index);
                let len = members[member].rows();
                let index =
                    Shuffle::new(len, &[*seed, draw / len, member as u64], *block).at(draw % len);
                Ok(Located {
                    member,
                    index,
                    ..members[member].locate(index)?
                })
            }
        }
    }

    fn layouts(&self) -> usize {
        match self {
            Self::Single(_) => 1,
            Self::Mixture { members, .. } => members.iter().map(|it| it.layouts()).sum(),
        }
    }

    /// Which of all the layouts, in the members' order, a row comes from, and its first document.
    pub fn first_document(&self, index: i64) -> Result<(usize, u64)> {
        let found = self.locate(index)?;
        let Self::Mixture { members, .. } = self else {
            let extents = found.rows.extents(found.row)?;
            return Ok((0, extents.first().map_or(0, |it| it.document)));
        };
        let earlier: usize = members[..found.member].iter().map(|it| it.layouts()).sum();
        let (layout, document) = members[found.member].first_document(found.index as i64)?;
        Ok((earlier + layout, document))
    }

    /// Writes whole rows, padding included, as `dtype`, which is at least as wide as the stored one.
    pub fn copy_rows(&self, indices: &[i64], dtype: Dtype, out: &mut [u8]) -> Result<()> {
        let row_bytes = self.first().settings.width() as usize * dtype.bytes();
        if out.len() != indices.len() * row_bytes {
            return Err(Error::Argument(
                "the output does not have the size of the rows".into(),
            ));
        }
        for (&index, mut room) in indices.iter().zip(out.chunks_exact_mut(row_bytes)) {
            let Located { rows, row, .. } = self.locate(index)?;
            let mut put = |bytes: &[u8]| {
                room.split_off_mut(..bytes.len())
                    .map(|place| place.copy_from_slice(bytes))
                    .is_some()
            };
            rows.for_each_piece(row, &mut |piece| {
                piece.bos.map(|id| put(&id.to_le_bytes()[..dtype.bytes()]));
                if rows.documents.dtype == dtype {
                    put(piece.stored);
                } else {
                    rows.documents
                        .dtype
                        .zip(piece.stored, 0.., |id, _| _ = put(&id.to_le_bytes()));
                }
                piece.eos.map(|id| put(&id.to_le_bytes()[..dtype.bytes()]));
            })?;
            let pad = rows.documents.pad;
            match dtype {
                Dtype::Uint16 => room.as_chunks_mut().0.fill((pad as u16).to_le_bytes()),
                Dtype::Uint32 => room.as_chunks_mut().0.fill(pad.to_le_bytes()),
            }
        }
        Ok(())
    }
}
