//! Anything that has numbered rows: one layout, a mixture of several, or several end to end.

use std::sync::Arc;

use crate::base::error::check_index;
use crate::base::token::Dtype;
use crate::layout::Rows;
use crate::order::DrawOrder;
use crate::store::checked::with_blocks_at_hand;
use crate::{Error, Result};

/// The index of a row that is all padding.
pub const FILLER: i64 = -1;

pub struct View {
    composition: Composition,
    len: u64,
}

enum Composition {
    Single {
        rows: Arc<Rows>,
        /// The documents that are served as padding, by their rising numbers in the whole split.
        excluded: Vec<u64>,
    },
    Mixture(Vec<Arc<View>>, Arc<DrawOrder>),
    /// With the first index of each view.
    Joined(Vec<Arc<View>>, Vec<u64>, Vec<RowLabel>),
}

/// What a batch says of the rows of a view that is joined to others.
#[derive(Clone, Copy)]
pub struct RowLabel {
    pub member: usize,
    pub first_index: u64,
}

pub struct Located<'a> {
    pub rows: &'a Rows,
    excluded: &'a [u64],
    pub row: u64,
    pub member: usize,
    /// The index within the member, which differs from `row` where that is a mixture too.
    pub index: u64,
}

impl Located<'_> {
    /// `number` is the document's in its whole split.
    pub fn is_excluded(&self, number: u64) -> bool {
        self.excluded.binary_search(&number).is_ok()
    }
}

impl View {
    pub fn single(rows: Rows) -> Self {
        Self {
            len: rows.size().0,
            composition: Composition::Single {
                rows: Arc::new(rows),
                excluded: Vec::new(),
            },
        }
    }

    pub fn mixture(members: Vec<Arc<View>>, order: Arc<DrawOrder>, len: u64) -> Result<Self> {
        Self::check_alike(&members, order.sources.len())?;
        let composition = Composition::Mixture(members, order);
        Ok(Self { composition, len })
    }

    pub fn joined(views: Vec<Arc<View>>, labels: Vec<RowLabel>) -> Result<Self> {
        Self::check_alike(&views, labels.len())?;
        let (mut starts, mut len) = (Vec::new(), 0);
        for view in &views {
            starts.push(len);
            len += view.len;
        }
        let composition = Composition::Joined(views, starts, labels);
        Ok(Self { composition, len })
    }

    fn check_alike(views: &[Arc<View>], count: usize) -> Result<()> {
        let shape = |view: &View| (view.first().settings.seq_len, view.first().settings.shift);
        let agree = views.iter().all(|view| shape(view) == shape(&views[0]));
        if !agree || views.is_empty() || views.len() != count {
            return Err(Error::Argument(
                "rows that are served together need one width, and a place for each member".into(),
            ));
        }
        Ok(())
    }

    /// The same rows, with some documents as padding. Each layout in turn takes a list of them.
    pub fn excluding(&self, lists: &mut dyn Iterator<Item = Vec<u64>>) -> Self {
        let mut each = |views: &[Arc<View>]| {
            let excluding = views.iter().map(|view| Arc::new(view.excluding(lists)));
            excluding.collect()
        };
        let composition = match &self.composition {
            Composition::Mixture(views, order) => Composition::Mixture(each(views), order.clone()),
            Composition::Joined(views, starts, labels) => {
                Composition::Joined(each(views), starts.clone(), labels.clone())
            }
            Composition::Single { rows, .. } => Composition::Single {
                rows: rows.clone(),
                excluded: lists.next().unwrap_or_default(),
            },
        };
        Self {
            composition,
            ..*self
        }
    }

    pub fn rows(&self) -> u64 {
        self.len
    }

    /// The layout whose width all rows have.
    pub fn first(&self) -> &Rows {
        match &self.composition {
            Composition::Single { rows, .. } => rows,
            Composition::Mixture(views, _) | Composition::Joined(views, ..) => views[0].first(),
        }
    }

    fn inner(&self) -> &[Arc<View>] {
        match &self.composition {
            Composition::Single { .. } => &[],
            Composition::Mixture(views, _) | Composition::Joined(views, ..) => views,
        }
    }

    /// Which of the inner views has a row, and its index there.
    fn descend(&self, index: u64) -> Result<(usize, u64)> {
        match &self.composition {
            Composition::Single { .. } => Ok((0, index)),
            Composition::Mixture(_, order) => order.at(index),
            Composition::Joined(_, starts, _) => {
                let number = starts.partition_point(|&start| start <= index) - 1;
                Ok((number, index - starts[number]))
            }
        }
    }

    pub fn locate(&self, index: impl Into<i128>) -> Result<Located<'_>> {
        let (number, index) = self.descend(check_index("row", index, self.len)?)?;
        match &self.composition {
            Composition::Single { rows, excluded } => Ok(Located {
                rows,
                excluded,
                row: index,
                member: 0,
                index,
            }),
            Composition::Mixture(views, _) => Ok(Located {
                member: number,
                index,
                ..views[number].locate(index)?
            }),
            Composition::Joined(views, _, labels) => Ok(Located {
                member: labels[number].member,
                index: labels[number].first_index + index,
                ..views[number].locate(index)?
            }),
        }
    }

    fn layouts(&self) -> usize {
        match self.inner() {
            [] => 1,
            views => views.iter().map(|view| view.layouts()).sum(),
        }
    }

    /// Which of all the layouts, in the members' order, a row comes from, and its first document.
    /// None if that document is excluded.
    pub fn first_document(&self, index: i64) -> Result<Option<(usize, u64)>> {
        let views = self.inner();
        if views.is_empty() {
            let (found, mut first) = (self.locate(index)?, None);
            found.rows.for_each_piece(found.row, &mut |piece| {
                first.get_or_insert((piece.number, piece.document));
                Ok(())
            })?;
            let served = first.filter(|&(number, _)| !found.is_excluded(number));
            return Ok(served.map(|(_, document)| (0, document)));
        }
        let (number, index) = self.descend(check_index("row", index, self.len)?)?;
        let earlier: usize = views[..number].iter().map(|view| view.layouts()).sum();
        let found = views[number].first_document(index as i64)?;
        Ok(found.map(|(layout, document)| (earlier + layout, document)))
    }

    /// Tells a survey what serving a row will read.
    pub fn expect_row(&self, index: i64) -> Result<()> {
        let Located { rows, row, .. } = self.locate(index)?;
        rows.for_each_piece(row, &mut |piece| {
            piece.stored.expect_both();
            Ok(())
        })
    }

    /// Runs `read`, which reads those rows. What they lack from a store is fetched all at once.
    pub fn with_rows<T>(&self, indices: &[i64], read: impl FnMut() -> Result<T>) -> Result<T> {
        with_blocks_at_hand(indices.len(), |item| self.expect_row(indices[item]), read)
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
                let stored = piece.stored.ids()?;
                piece.bos.map(|id| put(&id.to_le_bytes()[..dtype.bytes()]));
                if rows.documents.dtype == dtype {
                    put(&stored);
                } else {
                    rows.documents
                        .dtype
                        .zip(&stored, 0.., |id, _| _ = put(&id.to_le_bytes()));
                }
                piece.eos.map(|id| put(&id.to_le_bytes()[..dtype.bytes()]));
                Ok(())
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
