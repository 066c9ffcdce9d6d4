//! Writes the three files of one shard.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::{DocumentsHash, FileRecord, Staged};
use crate::Result;
use crate::token::Dtype;

#[derive(Serialize)]
pub struct ShardRecord {
    pub documents: u64,
    pub tokens: u64,
    pub documents_hash: DocumentsHash,
    pub files: BTreeMap<&'static str, FileRecord>,
}

pub struct ShardWriter {
    dtype: Dtype,
    tokens: Staged,
    offsets: Staged,
    origins: Staged,
    /// Index entries not yet written: hashing them one by one would cost more than their bytes.
    pending: (Vec<u64>, Vec<[u64; 2]>),
    record: ShardRecord,
}

impl ShardWriter {
    pub fn create(folder: &Path, dtype: Dtype) -> Result<Self> {
        let documents_hash = DocumentsHash::default();
        Ok(Self {
            dtype,
            tokens: Staged::create(folder)?,
            offsets: Staged::create(folder)?,
            origins: Staged::create(folder)?,
            pending: (vec![0], Vec::new()),
            record: ShardRecord {
                documents: 0,
                tokens: 0,
                documents_hash,
                files: BTreeMap::new(),
            },
        })
    }

    /// Enters a document of `bytes` stored bytes, which `write` then brings.
    pub fn add(&mut self, bytes: usize, hash: DocumentsHash, source: u64, line: u64) {
        self.record.documents += 1;
        self.record.tokens += (bytes / self.dtype.bytes()) as u64;
        self.record.documents_hash.push(hash);
        self.pending.0.push(self.record.tokens);
        self.pending.1.push([source, line]);
    }

    /// Writes the tokens of the documents added since the last call.
    pub fn write(&mut self, tokens: &[u8]) -> Result<()> {
        self.tokens.write(tokens)?;
        self.offsets.write(bytemuck::cast_slice(&self.pending.0))?;
        self.origins.write(bytemuck::cast_slice(&self.pending.1))?;
        self.pending.0.clear();
        self.pending.1.clear();
        Ok(())
    }

    /// Syncs the files, and names them `stem` with their kind as the extension.
    pub fn commit(mut self, stem: &str) -> Result<ShardRecord> {
        let mut files = [
            ("tokens", self.tokens),
            ("offsets", self.offsets),
            ("origins", self.origins),
        ];
        files.iter_mut().try_for_each(|(_, file)| file.flush())?;
        for (kind, file) in files {
            self.record
                .files
                .insert(kind, file.commit(format!("{stem}.{kind}"))?);
        }
        Ok(self.record)
    }
}
