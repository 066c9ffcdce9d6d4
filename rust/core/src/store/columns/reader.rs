//! Reads what a split knows of its documents besides their tokens: columns and sources.
//!
//! A mapped file is kept for one call. What is read is first checked against its block hashes,
//! once, since a damaged column would choose the wrong documents or give the wrong labels.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::OnceBox;

use super::ColumnType;
use super::section::ColumnSection;
use crate::base::error::{Damage, check_index};
use crate::store::checked::{CheckedFile, fetch_for, with_blocks_at_hand};
use crate::store::content::{ContentRef, FileContent};
use crate::store::{Access, ListedShard, ORIGIN_BYTES, kind};
use crate::{Error, Result};

struct ColumnShard {
    listed: ListedShard,
    first_document: u64,
    /// For each of its columns, and last for its origins.
    is_checked: Vec<AtomicBool>,
    /// Its columns and its origins, where those are not mapped.
    opened: [OnceBox<Arc<CheckedFile>>; 2],
}

pub struct Columns {
    access: Access,
    shards: Vec<ColumnShard>,
    len: u64,
}

/// The origins of one shard. Documents are numbered within the shard.
struct ShardOrigins<'a> {
    file: FileContent,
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
    pub fn new(access: Access, listed: Vec<ListedShard>) -> Self {
        let (mut shards, mut len) = (Vec::new(), 0);
        for listed in listed {
            let first_document = len;
            len += listed.documents;
            let is_checked = (0..=listed.columns.len()).map(|_| false.into()).collect();
            shards.push(ColumnShard {
                listed,
                first_document,
                is_checked,
                opened: Default::default(),
            });
        }
        Self {
            access,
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
        let shard = &self.shards[shard];
        let columns = &shard.listed.columns;
        let Some(number) = columns.iter().position(|it| it.name == name) else {
            return Ok(None);
        };
        let start: u64 = columns[..number].iter().map(|it| it.bytes).sum();
        let bytes = start..start + columns[number].bytes;
        let (file, path) = self.open(shard, kind::COLUMNS, bytes.clone(), number)?;
        let types = columns[number].types;
        ColumnSection::new(file, path, bytes, types, shard.listed.documents).map(Some)
    }

    /// Fetches together, from all shards of a remote bale, a column or without one the origins.
    pub fn fetch_whole(&self, name: Option<&str>) -> Result<()> {
        if !self.access.is_remote() {
            return Ok(());
        }
        fetch_for(self.shards.len(), |shard| {
            match name {
                None => (self.origins(shard)?.file.borrowed())
                    .expect_bytes(self.shards[shard].origins()),
                Some(name) => self
                    .section(shard, name)?
                    .iter()
                    .for_each(ColumnSection::expect_all),
            }
            Ok(())
        })
    }

    /// For each document of the shard, its source's number, which is below `sources`.
    pub fn sources(&self, shard: usize, sources: usize) -> Result<Vec<usize>> {
        let origins = self.origins(shard)?;
        let documents = 0..origins.shard.listed.documents;
        documents.map(|it| origins.source(it, sources)).collect()
    }

    fn origins(&self, shard: usize) -> Result<ShardOrigins<'_>> {
        let shard = &self.shards[shard];
        let part = shard.listed.columns.len();
        let (file, path) = self.open(shard, kind::ORIGINS, shard.origins(), part)?;
        Ok(ShardOrigins { file, path, shard })
    }

    /// A file of which `bytes` will be read. `part` is their place in `is_checked`.
    fn open(
        &self,
        shard: &ColumnShard,
        kind: &str,
        bytes: Range<u64>,
        part: usize,
    ) -> Result<(FileContent, PathBuf)> {
        let path = self.access.path(&shard.listed.file(kind)?.name);
        let opened = &shard.opened[usize::from(kind == kind::ORIGINS)];
        if let Some(file) = opened.get() {
            return Ok((FileContent::Checked(file.clone()), path));
        }
        let (content, is_checked) = (
            self.access.open(&shard.listed, kind)?,
            &shard.is_checked[part],
        );
        match (content.borrowed(), &self.access) {
            (ContentRef::Mapped(all), Access::Mapped(folder)) if !is_checked.load(Relaxed) => {
                shard.listed.check_range(folder, kind, all, bytes)?;
                is_checked.store(true, Relaxed);
            }
            (ContentRef::Checked(file), _) => _ = opened.set(Box::new(file.clone())),
            _ => {}
        }
        Ok((content, path))
    }

    /// What `read` makes of each of `documents`. It is given what `open` has made of the
    /// document's shard, and its number within that.
    fn collect<S, T: Default>(
        &self,
        documents: &[i64],
        open: impl Fn(usize) -> Result<S>,
        read: impl Fn(&S, u64, &mut T) -> Result<()>,
    ) -> Result<T> {
        let read_one = |document: i64, opened: &mut BTreeMap<usize, S>, out: &mut T| {
            let document = check_index("document", document, self.len)?;
            let shard = (self.shards).partition_point(|it| it.first_document <= document) - 1;
            let content = match opened.entry(shard) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => slot.insert(open(shard)?),
            };
            read(content, document - self.shards[shard].first_document, out)
        };
        let mut surveyed = BTreeMap::new();
        let look = |item: usize| read_one(documents[item], &mut surveyed, &mut T::default());
        with_blocks_at_hand(documents.len(), look, || {
            let (mut opened, mut out) = (BTreeMap::new(), T::default());
            for &document in documents {
                read_one(document, &mut opened, &mut out)?;
            }
            Ok(out)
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
        let read = |section: &Option<ColumnSection>, document, out: &mut Gathered| {
            let section = match section {
                Some(section) if section.has_value(document)? => Some(section),
                _ => None,
            };
            out.present.push(section.is_some());
            match (wanted, section) {
                (None, _) => {}
                (Some(ColumnType::Text), _) => {
                    if let Some(section) = section {
                        out.text.extend_from_slice(&section.text(document)?);
                    }
                    out.words.push(out.text.len() as u64);
                }
                (Some(wanted), Some(section)) => {
                    out.words.push(section.number_as(wanted, document)?)
                }
                (Some(_), None) => out.words.push(0),
            }
            Ok(())
        };
        let mut gathered = self.collect(documents, |shard| self.section(shard, name), read)?;
        if wanted == Some(ColumnType::Text) {
            gathered.words.insert(0, 0);
        }
        Ok(gathered)
    }

    /// The number of the source of each of `documents`.
    pub fn gather_sources(&self, sources: usize, documents: &[i64]) -> Result<Vec<usize>> {
        let open = |shard| self.origins(shard);
        self.collect(documents, open, |origins, document, out: &mut Vec<_>| {
            out.push(origins.source(document, sources)?);
            Ok(())
        })
    }

    /// The number of each document's source, and its line as its shard stores it.
    pub fn gather_origins(&self, sources: usize, documents: &[i64]) -> Result<Vec<(usize, u64)>> {
        let open = |shard| self.origins(shard);
        self.collect(documents, open, |origins, document, out: &mut Vec<_>| {
            let line = origins.file.borrowed().word(2 * document + 1)?;
            out.push((origins.source(document, sources)?, line));
            Ok(())
        })
    }
}

impl ColumnShard {
    fn origins(&self) -> Range<u64> {
        0..self.listed.documents * ORIGIN_BYTES
    }
}

impl ShardOrigins<'_> {
    #[inline]
    fn source(&self, document: u64, sources: usize) -> Result<usize> {
        let stored = self.file.borrowed().word(2 * document)?;
        let source = stored.saturating_add(self.shard.listed.source_offset);
        if source >= sources as u64 {
            let document = self.shard.first_document + document;
            return Err(Error::damaged(&self.path, Damage::Origin { document }));
        }
        Ok(source as usize)
    }
}
