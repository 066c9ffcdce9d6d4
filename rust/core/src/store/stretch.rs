//! Neighbouring documents of one shard, and each of them as it is stored.

use std::ops::Range;
use std::sync::Arc;

use super::shard::{Shard, ShardBytes, ShardFiles};
use super::{DocumentsHash, kind};
use crate::base::error::Damage;
use crate::base::token::Dtype;
use crate::{Error, Result};

/// All of a shard's documents, unless some are left out. A document's *place* counts through all
/// the stretches of its `Documents`.
#[derive(Clone)]
pub(super) struct Stretch {
    pub shard: Arc<Shard>,
    /// The number in its split of the shard's first document.
    pub shard_start: u64,
    /// Its documents and tokens, numbered within the shard.
    pub documents: Range<u64>,
    pub tokens: Range<u64>,
    /// How many of each the earlier stretches have.
    pub first_place: u64,
    pub first_token: u64,
}

/// A stretch with its files at hand.
pub(super) struct OpenStretch<'a> {
    stretch: &'a Stretch,
    bytes: ShardBytes<'a>,
    /// Only the stretch's own, and the end of the last.
    pub offsets: &'a [[u8; 8]],
    dtype: Dtype,
}

pub struct DocumentView<'a> {
    /// Among the documents that were asked, and in its whole split.
    pub index: u64,
    pub number: u64,
    /// In tokens.
    pub len: u64,
    pub stored: &'a [u8],
    pub mask: Option<&'a [u8]>,
    pair: Option<&'a [u8; 8]>,
    dtype: Dtype,
    files: &'a ShardFiles,
}

impl Stretch {
    pub fn places(&self) -> Range<u64> {
        self.first_place..self.first_place + (self.documents.end - self.documents.start)
    }

    /// Those of its documents in their split.
    pub fn numbers(&self) -> Range<u64> {
        self.shard_start + self.documents.start..self.shard_start + self.documents.end
    }

    #[inline]
    pub fn open<R>(&self, dtype: Dtype, read: impl FnOnce(&OpenStretch) -> Result<R>) -> Result<R> {
        self.shard.with_contents(dtype, |bytes| {
            let own = self.documents.start as usize..=self.documents.end as usize;
            read(&OpenStretch {
                stretch: self,
                offsets: &bytes.offsets.as_chunks().0[own],
                bytes,
                dtype,
            })
        })
    }
}

impl OpenStretch<'_> {
    /// The tokens in the shard of the document at `place`, checked to lie in this stretch.
    #[inline]
    pub fn span(&self, place: u64) -> Result<Range<u64>> {
        let (stretch, all) = (self.stretch, &self.stretch.tokens);
        let within = (place - stretch.first_place) as usize;
        // It lies within the stretch's tokens, and the first and last documents reach their ends.
        if let Some(&[start, end]) = self.offsets.get(within..within + 2)
            && let (start, end) = (u64::from_le_bytes(start), u64::from_le_bytes(end))
            && [all.start, start, end, all.end].is_sorted()
            && (within > 0 || start == all.start)
            && (within + 2 < self.offsets.len() || end == all.end)
        {
            return Ok(start..end);
        }
        let document = stretch.numbers().start + within as u64;
        let path = stretch.shard.files.path(kind::OFFSETS);
        Err(Error::damaged(&path, Damage::Offsets { document }))
    }

    #[inline(always)]
    pub fn document(&self, place: u64, index: u64) -> Result<DocumentView<'_>> {
        let (stretch, span) = (self.stretch, self.span(place)?);
        let (start, end, id_bytes) = (span.start as usize, span.end as usize, self.dtype.bytes());
        let in_shard = stretch.documents.start + (place - stretch.first_place);
        Ok(DocumentView {
            index,
            number: stretch.shard_start + in_shard,
            len: span.end - span.start,
            stored: &self.bytes.tokens[start * id_bytes..end * id_bytes],
            mask: self.bytes.mask.map(|mask| &mask[start..end]),
            pair: (self.bytes.pairs).and_then(|all| all.as_chunks().0.get(in_shard as usize)),
            dtype: self.dtype,
            files: &stretch.shard.files,
        })
    }
}

impl<'a> DocumentView<'a> {
    /// The stored bytes of some of its tokens, and their mask if it has one.
    #[inline]
    pub fn part(&self, tokens: Range<u64>) -> (&'a [u8], Option<&'a [u8]>) {
        let (start, end, id_bytes) = (
            tokens.start as usize,
            tokens.end as usize,
            self.dtype.bytes(),
        );
        let mask = self.mask.map(|mask| &mask[start..end]);
        (&self.stored[start * id_bytes..end * id_bytes], mask)
    }

    /// The tokens of a pair's chosen side and of its rejected one. Neither is empty.
    pub fn sides(&self) -> Result<[Range<u64>; 2]> {
        match self.pair.map(|&chosen| u64::from_le_bytes(chosen)) {
            Some(chosen) if (1..self.len).contains(&chosen) => Ok([0..chosen, chosen..self.len]),
            _ => Err(self.bad_pair()),
        }
    }

    pub fn hash(&self) -> DocumentsHash {
        DocumentsHash::of_entries(self.stored, self.mask, self.pair)
    }

    pub fn bad_offsets(&self) -> Error {
        let document = self.number;
        self.damaged(kind::OFFSETS, Damage::Offsets { document })
    }

    pub fn bad_mask(&self) -> Error {
        let document = self.number;
        self.damaged(kind::MASK, Damage::ChangedMask { document })
    }

    pub fn bad_pair(&self) -> Error {
        let document = self.number;
        self.damaged(kind::PAIRS, Damage::Boundary { document })
    }

    fn damaged(&self, kind: &str, damage: Damage) -> Error {
        Error::damaged(&self.files.path(kind), damage)
    }
}
