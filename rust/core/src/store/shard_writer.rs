//! Writes the files of one shard. Runs of documents get their places in order, from their totals
//! alone, and any thread then fills those places.

use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::{ColumnWriter, Disk, DocumentsHash, FileSpan, HashedFile, ListedShard, kind};
use crate::Result;
use crate::base::control::Control;

/// A document's source, and its line there.
#[derive(Clone, Copy, Debug, Deserialize, Pod, Serialize, Zeroable)]
#[repr(C)]
pub struct Origin {
    pub source: u64,
    pub line: u64,
}

/// The totals of documents that follow one another in a shard.
#[derive(Clone, Copy, Default)]
pub struct Run {
    pub documents: u64,
    pub tokens: u64,
    stored_bytes: u64,
    hash: DocumentsHash,
}

impl Run {
    pub fn push(&mut self, tokens: u64, stored_bytes: usize, hash: DocumentsHash) {
        self.documents += 1;
        self.tokens += tokens;
        self.stored_bytes += stored_bytes as u64;
        self.hash.push(hash);
    }
}

/// Which of the optional files a shard has.
#[derive(Clone, Copy, Default)]
pub struct SideFiles<'a> {
    pub mask: bool,
    pub pairs: bool,
    /// By their names.
    pub columns: &'a [String],
}

/// Where a run goes in each file.
pub struct RunPlace {
    tokens: FileSpan,
    offsets: FileSpan,
    origins: FileSpan,
    mask: Option<FileSpan>,
    pairs: Option<FileSpan>,
    tokens_before: u64,
}

impl RunPlace {
    /// Each of the two gives the documents' entries in that file, and is read only if there is one.
    pub fn fill_side_files<'s>(
        &mut self,
        masks: impl Iterator<Item = &'s [u8]>,
        pairs: impl Iterator<Item = &'s [u8]>,
        control: &Control,
    ) {
        if let Some(span) = self.mask.take() {
            span.fill(masks, control);
        }
        if let Some(span) = self.pairs.take() {
            span.fill(pairs, control);
        }
    }

    /// `documents` gives each one's length in tokens, and `stored` all their ids in any pieces.
    pub fn fill<'s>(
        self,
        documents: impl Iterator<Item = (u64, Origin)>,
        stored: impl IntoIterator<Item = &'s [u8]>,
        control: &Control,
    ) {
        let (mut offsets, mut origins, mut end) = (Vec::new(), Vec::new(), self.tokens_before);
        // The shard's first run also says where it starts.
        if end == 0 {
            offsets.push(0);
        }
        for (tokens, origin) in documents {
            end += tokens;
            offsets.push(end);
            origins.push(origin);
        }
        self.offsets.fill([bytemuck::cast_slice(&offsets)], control);
        self.origins.fill([bytemuck::cast_slice(&origins)], control);
        self.tokens.fill(stored, control);
    }
}

pub struct ShardWriter {
    folder: PathBuf,
    disk: Disk,
    tokens: HashedFile,
    offsets: HashedFile,
    origins: HashedFile,
    mask: Option<HashedFile>,
    pairs: Option<HashedFile>,
    /// It takes the documents in the order of their runs.
    pub columns: ColumnWriter,
    listed: ListedShard,
}

impl ShardWriter {
    pub fn create(folder: &Path, disk: &Disk, side_files: SideFiles) -> Result<Self> {
        let create = || HashedFile::create(folder, disk);
        Ok(Self {
            folder: folder.into(),
            disk: disk.clone(),
            tokens: create()?,
            offsets: create()?,
            origins: create()?,
            mask: side_files.mask.then(create).transpose()?,
            pairs: side_files.pairs.then(create).transpose()?,
            columns: ColumnWriter::new(folder, side_files.columns),
            listed: ListedShard::default(),
        })
    }

    /// Puts `run`, which has at least one token, at the end of the shard.
    pub fn place(&mut self, run: &Run) -> Result<RunPlace> {
        let tokens_before = self.listed.tokens;
        let offsets = run.documents + u64::from(tokens_before == 0);
        self.listed.documents += run.documents;
        self.listed.tokens += run.tokens;
        self.listed.documents_hash.append(run.documents, run.hash);
        let mask = self.mask.as_mut().map(|file| file.extend(run.tokens));
        let pair_bytes = run.documents * size_of::<u64>() as u64;
        let pairs = self.pairs.as_mut().map(|file| file.extend(pair_bytes));
        Ok(RunPlace {
            mask: mask.transpose()?,
            pairs: pairs.transpose()?,
            tokens: self.tokens.extend(run.stored_bytes)?,
            offsets: self.offsets.extend(offsets * size_of::<u64>() as u64)?,
            origins: (self.origins).extend(run.documents * size_of::<Origin>() as u64)?,
            tokens_before,
        })
    }

    /// Waits until all places are filled. Then syncs the files, and names them `stem` with their
    /// kind as the extension.
    pub fn finish(mut self, stem: &str, control: &Control) -> Result<ListedShard> {
        let mut columns = None;
        if self.columns.has_values() {
            let file = columns.insert(HashedFile::create(&self.folder, &self.disk)?);
            self.listed.columns = self.columns.write_to(file, control)?;
        }
        // The file of hashes has them in this order: that of the kinds' names.
        let mut files = Vec::new();
        for (kind, file) in [
            (kind::COLUMNS, columns),
            (kind::MASK, self.mask),
            (kind::OFFSETS, Some(self.offsets)),
            (kind::ORIGINS, Some(self.origins)),
            (kind::PAIRS, self.pairs),
            (kind::TOKENS, Some(self.tokens)),
        ] {
            if let Some(file) = file {
                files.push((kind, file.close()?));
            }
        }
        let mut hashes = HashedFile::create(&self.folder, &self.disk)?;
        for (_, file) in &files {
            hashes.append(file.blocks.as_flattened(), control)?;
        }
        files.push((kind::HASHES, hashes.close()?));
        for (kind, file) in files {
            let listed = file.finish(format!("{stem}.{kind}"))?;
            self.listed.files.insert(kind.into(), listed);
        }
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
        let control = Control::default();
        let shard = Disk::serving(1, |disk| {
            let mut writer =
                ShardWriter::create(folder.path(), &disk, SideFiles::default()).unwrap();
            let mut places = Vec::new();
            for group in documents.chunks(37) {
                let mut run = Run::default();
                for ids in group {
                    run.push(ids.len() as u64 / 2, ids.len(), DocumentsHash::of(ids));
                }
                places.push((writer.place(&run).unwrap(), group));
            }
            random.shuffle(&mut places);
            let origin = Origin { source: 4, line: 9 };
            for (place, group) in places {
                let entries = group.iter().map(|ids| (ids.len() as u64 / 2, origin));
                place.fill(entries, group.iter().map(Vec::as_slice), &control);
            }
            writer.finish("stem", &control).unwrap()
        });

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
        let read = Documents::from_files(
            &crate::store::Access::Mapped(folder.path().into()),
            &[shard],
            ids,
        )
        .unwrap();
        read.check_offsets().unwrap();
        for (index, stored) in (0..).zip(&documents) {
            assert_eq!(&read.gather(&[index]).unwrap(), stored);
        }
    }
}
