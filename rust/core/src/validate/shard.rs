//! Reads all files of a shard, once.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use super::document::StoredDocument;
use super::scan::whole_items;
use crate::base::backports::array_windows;
use crate::base::control::Control;
use crate::base::error::{Damage, DamagedBlocks};
use crate::base::token::IdFormat;
use crate::store::{
    BlockHash, DocumentsHash, FileCheck, HASH_BLOCK_BYTES, ListedShard, ORIGIN_BYTES, kind,
};
use crate::{Error, Result};

const OFFSET_BYTES: u64 = 8;
const PAIR_BYTES: u64 = 8;

pub struct ShardCheck<'a> {
    pub folder: &'a Path,
    pub shard: &'a ListedShard,
    /// The number of the shard's first document within its split.
    pub first_document: u64,
    pub ids: IdFormat,
    pub vocab_size: u64,
}

impl ShardCheck<'_> {
    /// Faults of structure come before hashes, because they name the very document.
    pub fn run(&self, control: &Control) -> Result<()> {
        let mut tokens = FileCheck::open(self.folder, self.shard.file(kind::TOKENS)?)?;
        let mut files = BTreeMap::new();
        for kind in self.shard.files.keys().map(String::as_str) {
            if kind != kind::HASHES && kind != kind::TOKENS {
                files.insert(kind, self.hashed(kind, control)?);
            }
        }
        let scanned = self.scan(&mut tokens, &files, control);
        // A fault ends the scan early, and the rest of the file may be damaged too.
        tokens.hash_up_to(usize::MAX, control)?;
        files.insert(kind::TOKENS, tokens);

        let blocks = match self.shard.files.contains_key(kind::HASHES) {
            true => self.check_blocks(&files, &self.hashed(kind::HASHES, control)?),
            false => Ok(()),
        };
        let documents_hash = match scanned {
            Ok(hash) => blocks.map(|()| hash)?,
            Err(fault) => return Err(with_blocks(fault, blocks)),
        };
        files.values().try_for_each(|file| file.verdict())?;

        if documents_hash != self.shard.documents_hash {
            let tokens = &files[kind::TOKENS];
            return Err(Error::damaged(&tokens.path, Damage::Fingerprint));
        }
        Ok(())
    }

    fn hashed(&self, kind: &str, control: &Control) -> Result<FileCheck<'_>> {
        let mut file = FileCheck::open(self.folder, self.shard.file(kind)?)?;
        file.hash_up_to(usize::MAX, control)?;
        Ok(file)
    }

    /// Checks each document, and hashes the tokens on the way. `others` are hashed already.
    fn scan(
        &self,
        tokens: &mut FileCheck,
        others: &BTreeMap<&str, FileCheck>,
        control: &Control,
    ) -> Result<DocumentsHash> {
        self.shard.file(kind::OFFSETS)?;
        let offsets = &others[kind::OFFSETS];
        // Format 1, which has no block hashes, gives no meaning to a side file.
        let has_side_files = self.shard.files.contains_key(kind::HASHES);
        let content = |kind| Some(&*others.get(kind).filter(|_| has_side_files)?.content);
        let (mask, pairs) = (content(kind::MASK), content(kind::PAIRS));

        let (id_bytes, markers) = (self.ids.dtype.bytes(), self.ids.markers().count());
        let token_count = (tokens.content.len() / id_bytes) as u64;
        let bad_offsets = |document| Error::damaged(&offsets.path, Damage::Offsets { document });
        let bounds: &[u64] = whole_items(&offsets.content);
        let (mut hash, mut reached) = (DocumentsHash::default(), 0);
        for (number, &[start, end]) in (0..).zip(array_windows(bounds)) {
            let document = self.first_document + number;
            let ends_right = if number + 1 == self.shard.documents {
                end == token_count
            } else {
                end < token_count
            };
            if start != reached || end <= start + markers || !ends_right {
                return Err(bad_offsets(document));
            }
            reached = end;
            // Hashing goes first, and brings the bytes into the cache for the rest.
            tokens.hash_up_to(end as usize * id_bytes, control)?;
            let (start, end) = (start as usize, end as usize);
            let stored = StoredDocument {
                number: document,
                tokens: &tokens.content[start * id_bytes..end * id_bytes],
                mask: mask.map(|mask| &mask[start..end]),
                pair: pairs.map(|pairs| &pairs.as_chunks().0[number as usize]),
            };
            if let Err((kind, damage)) = stored.check(self.ids, self.vocab_size) {
                // A marker is also missing from a document whose offsets have moved.
                if offsets.verdict().is_err() {
                    return Err(bad_offsets(document));
                }
                let side_file = mask.and_then(|_| side_file_behind(&damage, others));
                let file = side_file.or(others.get(kind)).unwrap_or(tokens);
                return Err(Error::damaged(&file.path, damage));
            }
            hash.push(stored.hash());
        }
        control.advance(0, token_count);
        Ok(hash)
    }

    /// Compares the files' blocks with the hashes that the shard keeps for them.
    fn check_blocks(&self, files: &BTreeMap<&str, FileCheck>, kept: &FileCheck) -> Result<()> {
        kept.verdict()?;
        let not_their_hashes = || Error::damaged(&kept.path, Damage::BlockHashes);
        let mut kept_hashes: &[BlockHash] = whole_items(&kept.content);
        for (&kind, file) in files {
            let found = file.block_hashes();
            let expected = kept_hashes
                .split_off(..found.len())
                .ok_or_else(not_their_hashes)?;
            let differing: Vec<usize> = (0..found.len())
                .filter(|&block| found[block] != expected[block])
                .collect();
            let (Some(&first), Some(&last)) = (differing.first(), differing.last()) else {
                continue;
            };
            if file.verdict().is_ok() {
                return Err(not_their_hashes());
            }
            let bounds = whole_items(&files[kind::OFFSETS].content);
            let damaged = DamagedBlocks {
                count: differing.len(),
                blocks: first..=last,
                documents: self.documents_in(kind, first..=last, bounds),
            };
            return Err(Error::damaged(&file.path, Damage::Blocks(damaged)));
        }
        match kept_hashes {
            [] => Ok(()),
            _ => Err(not_their_hashes()),
        }
    }

    /// The documents that some blocks of one of the shard's files hold a part of.
    fn documents_in(
        &self,
        kind: &str,
        blocks: RangeInclusive<usize>,
        bounds: &[u64],
    ) -> Option<RangeInclusive<u64>> {
        let first_byte = (blocks.start() * HASH_BLOCK_BYTES) as u64;
        let last_byte = ((blocks.end() + 1) * HASH_BLOCK_BYTES - 1) as u64;
        let document_at = |token: u64| {
            let begun = bounds.partition_point(|&start| start <= token);
            begun.saturating_sub(1) as u64
        };
        let id_bytes = self.ids.dtype.bytes() as u64;
        let (first, last) = match kind {
            kind::TOKENS => (
                document_at(first_byte / id_bytes),
                document_at(last_byte / id_bytes),
            ),
            kind::MASK => (document_at(first_byte), document_at(last_byte)),
            kind::PAIRS => (first_byte / PAIR_BYTES, last_byte / PAIR_BYTES),
            // An offset also ends the document before it.
            kind::OFFSETS => (
                (first_byte / OFFSET_BYTES).saturating_sub(1),
                last_byte / OFFSET_BYTES,
            ),
            kind::ORIGINS => (first_byte / ORIGIN_BYTES, last_byte / ORIGIN_BYTES),
            _ => return None,
        };
        let last = last.min(self.shard.documents.saturating_sub(1));
        Some(self.first_document + first..=self.first_document + last)
    }
}

/// The damaged side file, if any, that may have caused a fault which shows in another file.
/// A moved boundary, for one, puts a pair's markers out of place.
fn side_file_behind<'a>(
    damage: &Damage,
    files: &'a BTreeMap<&str, FileCheck<'a>>,
) -> Option<&'a FileCheck<'a>> {
    if matches!(damage, Damage::Id { .. } | Damage::MaskByte { .. }) {
        return None;
    }
    [kind::PAIRS, kind::MASK]
        .into_iter()
        .filter_map(|kind| files.get(kind))
        .find(|file| file.verdict().is_err())
}

/// Adds to a fault of structure which blocks of its file are damaged, where that is known.
fn with_blocks(fault: Error, blocks: Result<()>) -> Error {
    match (fault, blocks) {
        (
            Error::Damaged { path, damage },
            Err(Error::Damaged {
                path: blocks_path,
                damage: Damage::Blocks(blocks),
            }),
        ) if path == blocks_path => Error::damaged(&path, Damage::InBlocks(damage.into(), blocks)),
        (fault, _) => fault,
    }
}
