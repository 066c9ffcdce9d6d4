//! Neighbouring documents of one shard, and each of them as it is stored.

use std::ops::Range;
use std::sync::Arc;

use super::content::Bytes;
use super::shard::{Shard, ShardBytes};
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
}

/// One document in its shard. Nothing but its offsets has been read.
pub struct DocumentRef<'a> {
    /// Its index in the `Documents` that it was taken from.
    pub index: u64,
    /// Its number in its whole split.
    pub number: u64,
    /// In tokens.
    pub len: u64,
    in_shard: u64,
    first_token: u64,
    bytes: &'a ShardBytes<'a>,
}

/// Neighbouring tokens of a shard.
pub struct StoredTokens<'a> {
    tokens: Range<u64>,
    bytes: &'a ShardBytes<'a>,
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
            read(&OpenStretch {
                stretch: self,
                bytes,
            })
        })
    }
}

impl OpenStretch<'_> {
    #[inline(always)]
    fn in_shard(&self, place: u64) -> u64 {
        self.stretch.documents.start + (place - self.stretch.first_place)
    }

    /// Where in the shard the document at `place` starts, or the one before it ends. Unchecked.
    #[inline(always)]
    pub fn start(&self, place: u64) -> Result<u64> {
        self.bytes.offsets.word(self.in_shard(place))
    }

    /// Tells a survey that the entries of the document at `place` will be read.
    pub fn expect_entries(&self, place: u64) {
        let start = 8 * self.in_shard(place);
        self.bytes.offsets.expect_bytes(start..start + 16);
        if let Some(pairs) = self.bytes.pairs {
            pairs.expect_bytes(start..start + 8);
        }
    }

    /// The tokens in the shard of the document at `place`, checked to lie in this stretch.
    #[inline(always)]
    pub fn span(&self, place: u64) -> Result<Range<u64>> {
        let (stretch, all, in_shard) = (self.stretch, &self.stretch.tokens, self.in_shard(place));
        let (start, end) = (self.start(place)?, self.start(place + 1)?);
        // It lies within the stretch's tokens, and the first and last documents reach their ends.
        if [all.start, start, end, all.end].is_sorted()
            && (in_shard > stretch.documents.start || start == all.start)
            && (in_shard + 1 < stretch.documents.end || end == all.end)
        {
            return Ok(start..end);
        }
        let document = stretch.shard_start + in_shard;
        let path = stretch.shard.files.path(kind::OFFSETS);
        Err(Error::damaged(&path, Damage::Offsets { document }))
    }

    #[inline(always)]
    pub fn document(&self, place: u64, index: u64) -> Result<DocumentRef<'_>> {
        let (span, in_shard) = (self.span(place)?, self.in_shard(place));
        Ok(DocumentRef {
            index,
            number: self.stretch.shard_start + in_shard,
            len: span.end - span.start,
            in_shard,
            first_token: span.start,
            bytes: &self.bytes,
        })
    }
}

impl<'a> StoredTokens<'a> {
    #[inline(always)]
    pub fn count(&self) -> u64 {
        self.tokens.end - self.tokens.start
    }

    #[inline(always)]
    fn id_bytes(&self) -> Range<u64> {
        let each = self.bytes.dtype.bytes() as u64;
        self.tokens.start * each..self.tokens.end * each
    }

    /// As they are stored.
    #[inline(always)]
    pub fn ids(&self) -> Result<Bytes<'a>> {
        self.bytes.tokens.bytes(self.id_bytes())
    }

    /// A byte for each, if the shard has a mask.
    #[inline(always)]
    pub fn mask(&self) -> Result<Option<Bytes<'a>>> {
        (self.bytes.mask.map(|mask| mask.bytes(self.tokens.clone()))).transpose()
    }

    /// These three tell a survey what will be read.
    pub fn expect_ids(&self) {
        self.bytes.tokens.expect_bytes(self.id_bytes());
    }

    pub fn expect_mask(&self) {
        if let Some(mask) = self.bytes.mask {
            mask.expect_bytes(self.tokens.clone());
        }
    }

    pub fn expect_both(&self) {
        self.expect_ids();
        self.expect_mask();
    }
}

impl<'a> DocumentRef<'a> {
    /// Some of its tokens, counted from its first.
    #[inline(always)]
    pub fn part(&self, tokens: Range<u64>) -> StoredTokens<'a> {
        StoredTokens {
            tokens: self.first_token + tokens.start..self.first_token + tokens.end,
            bytes: self.bytes,
        }
    }

    #[inline(always)]
    pub fn whole(&self) -> StoredTokens<'a> {
        self.part(0..self.len)
    }

    #[inline(always)]
    pub fn is_masked(&self) -> bool {
        self.bytes.mask.is_some()
    }

    #[inline(always)]
    pub fn is_pair(&self) -> bool {
        self.bytes.pairs.is_some()
    }

    fn pair(&self) -> Result<Option<u64>> {
        (self.bytes.pairs.map(|pairs| pairs.word(self.in_shard))).transpose()
    }

    /// The tokens of a pair's chosen side and of its rejected one. Neither is empty.
    pub fn sides(&self) -> Result<[Range<u64>; 2]> {
        match self.pair()? {
            Some(chosen) if (1..self.len).contains(&chosen) => Ok([0..chosen, chosen..self.len]),
            _ => Err(self.bad_pair()),
        }
    }

    pub fn hash(&self) -> Result<DocumentsHash> {
        let (whole, pair) = (self.whole(), self.pair()?.map(u64::to_le_bytes));
        Ok(DocumentsHash::of_entries(
            &whole.ids()?,
            whole.mask()?.as_deref(),
            pair.as_ref(),
        ))
    }

    pub fn bad_offsets(&self) -> Error {
        let document = self.number;
        self.damaged(kind::OFFSETS, Damage::Offsets { document })
    }

    pub fn bad_id(&self, position: u64, id: u32, limit: u64) -> Error {
        let damage = Damage::Id {
            document: self.number,
            position,
            id: id.into(),
            limit,
        };
        self.damaged(kind::TOKENS, damage)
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
        Error::damaged(&self.bytes.files.path(kind), damage)
    }
}
