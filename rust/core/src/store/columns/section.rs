//! One column of one shard.

use std::ops::Range;
use std::path::PathBuf;

use super::{ColumnType, TypeSet};
use crate::base::error::Damage;
use crate::store::Bytes;
use crate::store::content::FileContent;
use crate::{Error, Result};

/// Where a column's parts lie in its shard's file. Documents are numbered within the shard.
pub struct ColumnSection {
    file: FileContent,
    path: PathBuf,
    types: TypeSet,
    numbers: Range<u64>,
    text_offsets: Range<u64>,
    present: Range<u64>,
    text: Range<u64>,
}

impl ColumnSection {
    /// `bytes` lie within the file.
    pub(super) fn new(
        file: FileContent,
        path: PathBuf,
        bytes: Range<u64>,
        types: TypeSet,
        documents: u64,
    ) -> Result<Self> {
        let mut end = bytes.start;
        let mut next = |is_there: bool, length: u64| {
            let start = end;
            end += if is_there { length } else { 0 };
            start..end
        };
        let numbers = next(types.preferred() != Some(ColumnType::Text), documents * 8);
        let text_offsets = next(types.has(ColumnType::Text), (documents + 1) * 8);
        let present = next(true, documents);
        if end > bytes.end {
            return Err(Error::damaged(&path, Damage::Column));
        }
        Ok(Self {
            file,
            path,
            types,
            numbers,
            text_offsets,
            present,
            text: end..bytes.end,
        })
    }

    /// Tells a survey that all of it will be read.
    pub(super) fn expect_all(&self) {
        self.file
            .borrowed()
            .expect_bytes(self.numbers.start..self.text.end);
    }

    /// Those of `bytes`, which are counted within `part`.
    #[inline]
    fn within(&self, part: &Range<u64>, bytes: Range<u64>) -> Result<Bytes<'_>> {
        if bytes.start > bytes.end || bytes.end > part.end - part.start {
            return Err(Error::damaged(&self.path, Damage::Column));
        }
        (self.file.borrowed()).bytes(part.start + bytes.start..part.start + bytes.end)
    }

    /// A byte for each document: 0 where it has no value.
    pub fn present(&self) -> Result<Bytes<'_>> {
        self.file.borrowed().bytes(self.present.clone())
    }

    #[inline]
    pub(super) fn has_value(&self, document: u64) -> Result<bool> {
        Ok(self.within(&self.present, document..document + 1)?[0] != 0)
    }

    /// The type of `numbers`.
    pub fn stored_type(&self) -> Option<ColumnType> {
        self.types.preferred()
    }

    /// Eight bytes for each document.
    pub fn numbers(&self) -> Result<Bytes<'_>> {
        self.file.borrowed().bytes(self.numbers.clone())
    }

    /// Other shards may have made floats of a column in which this one has integers.
    #[inline]
    pub(super) fn number_as(&self, wanted: ColumnType, document: u64) -> Result<u64> {
        let bytes = self.within(&self.numbers, 8 * document..8 * (document + 1))?;
        let bits = u64::from_le_bytes(bytes.as_chunks().0[0]);
        Ok(match (self.stored_type(), wanted) {
            (Some(ColumnType::Int64), ColumnType::Float64) => (bits as i64 as f64).to_bits(),
            (Some(ColumnType::Uint64), ColumnType::Float64) => (bits as f64).to_bits(),
            _ => bits,
        })
    }

    #[inline]
    pub fn text(&self, document: u64) -> Result<Bytes<'_>> {
        let bounds = self.within(&self.text_offsets, 8 * document..8 * (document + 2))?;
        let [start, end] = [0, 1].map(|at| u64::from_le_bytes(bounds.as_chunks().0[at]));
        self.within(&self.text, start..end)
    }
}
