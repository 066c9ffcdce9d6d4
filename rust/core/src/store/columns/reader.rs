//! Reads what a split knows of its documents besides their tokens: columns and sources.
//!
//! Files are mapped for one call. What is read of them is first checked against its block hashes,
//! once, since a damaged column would choose the wrong documents or give the wrong labels.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use memmap2::Mmap;

use super::{ColumnType, Types};
use crate::base::error::{Damage, check_index};
use crate::store::{ListedShard, ORIGIN_BYTES, kind, map};
use crate::{Error, Result};

struct ColumnShard {
    listed: ListedShard,
    first_document: u64,
    /// For each of its columns, and last for its origins.
    is_checked: Vec<AtomicBool>,
}

pub struct Columns {
    folder: PathBuf,
    shards: Vec<ColumnShard>,
    len: u64,
}

/// One column of one shard. Documents are numbered within the shard.
pub struct ColumnSection {
    file: Mmap,
    path: PathBuf,
    types: Types,
    numbers: Range<usize>,
    text_offsets: Range<usize>,
    present: Range<usize>,
    text: Range<usize>,
}

/// The origins of one shard. Documents are numbered within the shard.
struct ShardOrigins<'a> {
    file: Mmap,
    path: PathBuf,
    shard: &'a ColumnShard,
}

/// One column of some documents, laid out as Arrow has it.
#[derive(Default)]
pub struct Gathered {
    pub present: Vec<bool>,
    /// The bits of each number, or for text where each starts and the last ends.
    pub words: Vec<u64>,
    pub text: Vec<u8>,
}

impl Columns {
    /// Opens no file.
    pub fn new(folder: &Path, listed: Vec<ListedShard>) -> Self {
        let (mut shards, mut len) = (Vec::new(), 0);
        for listed in listed {
            let first_document = len;
            len += listed.documents;
            let is_checked = (0..=listed.columns.len()).map(|_| false.into()).collect();
            shards.push(ColumnShard {
                listed,
                first_document,
                is_checked,
            });
        }
        let folder = folder.into();
        Self {
            folder,
            shards,
            len,
        }
    }

    /// The documents of each shard, numbered within the split.
    pub fn shards(&self) -> impl Iterator<Item = Range<u64>> {
        let documents =
            |it: &ColumnShard| it.first_document..it.first_document + it.listed.documents;
        self.shards.iter().map(documents)
    }

    /// None if no document of the shard has a value there.
    pub fn section(&self, shard: usize, name: &str) -> Result<Option<ColumnSection>> {
        let ColumnShard {
            listed, is_checked, ..
        } = &self.shards[shard];
        let Some(number) = listed.columns.iter().position(|it| it.name == name) else {
            return Ok(None);
        };
        let start: u64 = listed.columns[..number].iter().map(|it| it.bytes).sum();
        let column = &listed.columns[number];
        let bytes = start as usize..(start + column.bytes) as usize;
        let (file, path) =
            self.checked(listed, kind::COLUMNS, bytes.clone(), &is_checked[number])?;
        ColumnSection::new(file, path, bytes, column.types, listed.documents as usize).map(Some)
    }

    /// For each document of the shard, its source's number, which is below `sources`.
    pub fn sources(&self, shard: usize, sources: usize) -> Result<Vec<usize>> {
        let origins = self.origins(shard)?;
        let documents = 0..origins.shard.listed.documents as usize;
        documents.map(|it| origins.source(it, sources)).collect()
    }

    fn origins(&self, shard: usize) -> Result<ShardOrigins<'_>> {
        let shard = &self.shards[shard];
        let all = 0..(shard.listed.documents * ORIGIN_BYTES) as usize;
        let is_checked = &shard.is_checked[shard.listed.columns.len()];
        let (file, path) = self.checked(&shard.listed, kind::ORIGINS, all, is_checked)?;
        Ok(ShardOrigins { file, path, shard })
    }

    fn checked(
        &self,
        shard: &ListedShard,
        kind: &str,
        bytes: Range<usize>,
        is_checked: &AtomicBool,
    ) -> Result<(Mmap, PathBuf)> {
        let listed = shard.file(kind)?;
        let path = self.folder.join(&listed.name);
        let file = map(&path, listed.bytes)?;
        if !is_checked.load(Relaxed) {
            shard.check_range(&self.folder, kind, &file, bytes)?;
            is_checked.store(true, Relaxed);
        }
        Ok((file, path))
    }

    /// Calls `visit` for each of `documents`, with its number within its shard and with what
    /// `open` has made of that shard.
    fn visit<T>(
        &self,
        documents: &[i64],
        open: impl Fn(usize) -> Result<T>,
        mut visit: impl FnMut(&T, usize) -> Result<()>,
    ) -> Result<()> {
        let mut opened = BTreeMap::new();
        documents.iter().try_for_each(|&document| {
            let document = check_index("document", document, self.len)?;
            let shard = (self.shards).partition_point(|it| it.first_document <= document) - 1;
            let content = match opened.entry(shard) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => slot.insert(open(shard)?),
            };
            visit(
                content,
                (document - self.shards[shard].first_document) as usize,
            )
        })
    }

    /// The column `name` of `documents`. All of its values fit `wanted`. Without that, it only
    /// tells which have one.
    pub fn gather(
        &self,
        name: &str,
        wanted: Option<ColumnType>,
        documents: &[i64],
    ) -> Result<Gathered> {
        let mut out = Gathered::default();
        out.words
            .extend((wanted == Some(ColumnType::Text)).then_some(0));
        let open = |shard| self.section(shard, name);
        self.visit(documents, open, |section, document| {
            let section = section.as_ref().filter(|it| it.present()[document] != 0);
            out.present.push(section.is_some());
            match wanted {
                Some(ColumnType::Text) => {
                    out.text
                        .extend(section.map_or(Ok(&[][..]), |it| it.text(document))?);
                    out.words.push(out.text.len() as u64);
                }
                Some(wanted) => out
                    .words
                    .push(section.map_or(0, |it| it.number_as(wanted, document))),
                None => {}
            }
            Ok(())
        })?;
        Ok(out)
    }

    /// The number of the source of each of `documents`.
    pub fn gather_sources(&self, sources: usize, documents: &[i64]) -> Result<Vec<usize>> {
        let mut out = Vec::new();
        let open = |shard| self.origins(shard);
        self.visit(documents, open, |origins, document| {
            out.push(origins.source(document, sources)?);
            Ok(())
        })?;
        Ok(out)
    }
}

impl ShardOrigins<'_> {
    #[inline]
    fn source(&self, document: usize, sources: usize) -> Result<usize> {
        let origin = self.file[document * ORIGIN_BYTES as usize..].as_chunks().0;
        let source = u64::from_le_bytes(origin[0]).saturating_add(self.shard.listed.source_offset);
        if source >= sources as u64 {
            let document = self.shard.first_document + document as u64;
            return Err(Error::damaged(&self.path, Damage::Origin { document }));
        }
        Ok(source as usize)
    }
}

impl ColumnSection {
    fn new(
        file: Mmap,
        path: PathBuf,
        bytes: Range<usize>,
        types: Types,
        documents: usize,
    ) -> Result<Self> {
        let mut end = bytes.start;
        let mut next = |is_there: bool, length: usize| {
            let start = end;
            end += if is_there { length } else { 0 };
            start..end
        };
        let numbers = next(types.preferred() != Some(ColumnType::Text), documents * 8);
        let text_offsets = next(types.has(ColumnType::Text), (documents + 1) * 8);
        let present = next(true, documents);
        if end > bytes.end || bytes.end > file.len() {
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

    /// A byte for each document: 0 where it has no value.
    pub fn present(&self) -> &[u8] {
        &self.file[self.present.clone()]
    }

    /// The type of `numbers`.
    pub fn stored_type(&self) -> Option<ColumnType> {
        self.types.preferred()
    }

    pub fn numbers(&self) -> &[[u8; 8]] {
        self.file[self.numbers.clone()].as_chunks().0
    }

    /// Other shards may have made floats of a column in which this one has integers.
    fn number_as(&self, wanted: ColumnType, document: usize) -> u64 {
        let bits = u64::from_le_bytes(self.numbers()[document]);
        match (self.stored_type(), wanted) {
            (Some(ColumnType::Int64), ColumnType::Float64) => (bits as i64 as f64).to_bits(),
            (Some(ColumnType::Uint64), ColumnType::Float64) => (bits as f64).to_bits(),
            _ => bits,
        }
    }

    pub fn text(&self, document: usize) -> Result<&[u8]> {
        let offsets: &[[u8; 8]] = self.file[self.text_offsets.clone()].as_chunks().0;
        let offset = |index: usize| Some(u64::from_le_bytes(*offsets.get(index)?) as usize);
        let text = || self.file[self.text.clone()].get(offset(document)?..offset(document + 1)?);
        text().ok_or_else(|| Error::damaged(&self.path, Damage::Column))
    }
}
