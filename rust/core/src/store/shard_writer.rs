//! Writes the files of one shard.

use std::path::{Path, PathBuf};

use super::{DocumentsHash, HashedFile, ListedShard, kind};
use crate::Result;

pub struct ShardWriter {
    folder: PathBuf,
    tokens: HashedFile,
    offsets: HashedFile,
    origins: HashedFile,
    /// Entries not yet written: writing them one by one would cost more than their bytes.
    pending_offsets: Vec<u64>,
    pending_origins: Vec<[u64; 2]>,
    listed: ListedShard,
}

impl ShardWriter {
    pub fn create(folder: &Path) -> Result<Self> {
        Ok(Self {
            folder: folder.into(),
            tokens: HashedFile::create(folder)?,
            offsets: HashedFile::create(folder)?,
            origins: HashedFile::create(folder)?,
            pending_offsets: vec![0],
            pending_origins: Vec::new(),
            listed: ListedShard::default(),
        })
    }

    /// Enters a document of so many tokens, which `write` then brings.
    pub fn add(&mut self, tokens: u64, hash: DocumentsHash, source: u64, line: u64) {
        self.listed.documents += 1;
        self.listed.tokens += tokens;
        self.listed.documents_hash.push(hash);
        self.pending_offsets.push(self.listed.tokens);
        self.pending_origins.push([source, line]);
    }

    /// Writes the tokens of the documents added since the last call.
    pub fn write(&mut self, tokens: &[u8]) -> Result<()> {
        self.tokens.write(tokens)?;
        self.offsets
            .write(bytemuck::cast_slice(&self.pending_offsets))?;
        self.origins
            .write(bytemuck::cast_slice(&self.pending_origins))?;
        self.pending_offsets.clear();
        self.pending_origins.clear();
        Ok(())
    }

    /// Syncs the files, and names them `stem` with their kind as the extension.
    pub fn finish(mut self, stem: &str) -> Result<ListedShard> {
        // The file of hashes has them in this order: that of the kinds' names.
        let mut files = [
            (kind::OFFSETS, self.offsets),
            (kind::ORIGINS, self.origins),
            (kind::TOKENS, self.tokens),
        ];
        for (_, file) in &mut files {
            file.flush()?;
        }
        let mut hashes = HashedFile::create(&self.folder)?;
        for (kind, file) in files {
            let (listed, blocks) = file.finish(format!("{stem}.{kind}"))?;
            hashes.write(blocks.as_flattened())?;
            self.listed.files.insert(kind.into(), listed);
        }
        let (listed, _) = hashes.finish(format!("{stem}.{}", kind::HASHES))?;
        self.listed.files.insert(kind::HASHES.into(), listed);
        Ok(self.listed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::token::{Dtype, IdFormat};
    use crate::store::{Documents, HASH_BLOCK_BYTES};

    #[test]
    fn a_written_shard_is_listed_truly_and_reads_back() {
        let folder = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(13);
        let documents: Vec<Vec<u8>> = (0..500)
            .map(|_| {
                (0..2 * random.usize(1..400))
                    .map(|_| random.u8(..))
                    .collect()
            })
            .collect();
        let mut writer = ShardWriter::create(folder.path()).unwrap();
        for group in documents.chunks(37) {
            for stored in group {
                writer.add(stored.len() as u64 / 2, DocumentsHash::of(stored), 4, 9);
            }
            writer.write(&group.concat()).unwrap();
        }
        let shard = writer.finish("stem").unwrap();

        let content = |kind| std::fs::read(folder.path().join(format!("stem.{kind}"))).unwrap();
        assert_eq!(folder.path().read_dir().unwrap().count(), 4);
        for (kind, file) in &shard.files {
            assert_eq!(file.bytes, content(&**kind).len() as u64);
            assert_eq!(blake3::hash(&content(kind)), file.hash);
        }
        let token_blocks = content(kind::TOKENS).len().div_ceil(HASH_BLOCK_BYTES);
        assert!(token_blocks > 2);
        assert_eq!(content(kind::HASHES).len(), 32 * (2 + token_blocks));
        let origins: &[u8] = bytemuck::cast_slice(&[[4_u64, 9]; 500]);
        assert!(content(kind::ORIGINS) == origins);

        let ids = IdFormat {
            dtype: Dtype::Uint16,
            bos: None,
            eos: None,
            pad: 0,
        };
        let read = Documents::from_files(folder.path(), &[shard], ids).unwrap();
        read.check_offsets().unwrap();
        for (index, stored) in (0..).zip(&documents) {
            assert_eq!(&read.gather(&[index]).unwrap(), stored);
        }
    }
}
