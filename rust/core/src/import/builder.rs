//! Gives documents the markers that they lack, and writes them as one shard.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::base::buffer::Buffer;
use crate::base::control::Control;
use crate::base::token::{IdFormat, Markers};
use crate::select::Reason;
use crate::store::{Disk, DocumentsHash, ListedShard, Origin, Run, ShardWriter, SideFiles};

/// Ids are read, and handed to the shard, in steps that stay in a processor's cache.
pub(super) const STEP_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    pub ids: IdFormat,
    pub vocab_size: u64,
    /// The source's number in the bale.
    pub source: u64,
    /// What the names of the shard's files start with.
    pub stem: String,
}

#[derive(Clone, Copy)]
pub struct Import<'a> {
    pub folder: &'a Path,
    pub target: &'a Target,
    pub control: &'a Control,
}

/// The account of one piece.
#[derive(Default, Serialize)]
pub struct Imported {
    shard: Option<ListedShard>,
    pub(super) read: u64,
    dropped: BTreeMap<Reason, u64>,
    /// How many lines, rows or documents of its source it covers.
    pub(super) lines: u64,
    /// The documents that were given a marker, though they held it further in.
    with_inner_marker: u64,
    /// For a flat file: how many markers it met, and whether tokens precede the file's first or
    /// follow its last.
    pub(super) markers: u64,
    pub(super) starts_open: bool,
    pub(super) ends_open: bool,
}

pub(super) struct ShardBuilder<'a> {
    import: Import<'a>,
    disk: Disk,
    writer: Option<ShardWriter>,
    /// The documents that are yet to be handed to `writer`.
    run: Run,
    stored: Buffer,
    masks: Vec<u8>,
    entries: Vec<(u64, Origin)>,
    pub account: Imported,
}

impl Import<'_> {
    pub(super) fn build(
        self,
        fill: impl FnOnce(&mut ShardBuilder) -> Result<()>,
    ) -> Result<Imported> {
        Disk::serving(1, |disk| {
            let mut builder = ShardBuilder {
                import: self,
                disk,
                writer: None,
                run: Run::default(),
                stored: Buffer::default(),
                masks: Vec::new(),
                entries: Vec::new(),
                account: Imported::default(),
            };
            fill(&mut builder)?;
            builder.flush()?;
            if let Some(writer) = builder.writer {
                builder.account.shard = Some(writer.finish(&self.target.stem, self.control)?);
            }
            Ok(builder.account)
        })
    }
}

impl ShardBuilder<'_> {
    /// A document as its source bounds it, in the bale's dtype. It may have the markers in `known`
    /// at its ends, which give way to the bale's. All have a mask, or none.
    pub fn push(
        &mut self,
        ids: &[u8],
        mask: Option<&[u8]>,
        known: Markers,
        line: u64,
    ) -> Result<()> {
        let IdFormat {
            dtype, bos, eos, ..
        } = self.import.target.ids;
        let length = ids.len() / dtype.bytes();
        let is_at =
            |at: usize, marker: Option<u32>| marker.is_some() && dtype.get(ids, at) == marker;
        let start = usize::from(is_at(0, known.bos));
        let end = length - usize::from(length > start && is_at(length - 1, known.eos));
        if (start..end).all(|at| is_at(at, known.bos) || is_at(at, known.eos)) {
            return self.push_body(&[], None, line);
        }
        let body = &ids[start * dtype.bytes()..end * dtype.bytes()];
        let holds = |marker: Option<u32>| marker.is_some_and(|id| dtype.contains(body, id));
        if (start == 0 && holds(bos)) || (end == length && holds(eos)) {
            self.account.with_inner_marker += 1;
        }
        // A new EOS is supervised where the token before it is.
        let mask = mask.map(|mask| MaskParts {
            bos: if start > 0 { mask[0] } else { 0 },
            body: &mask[start..end],
            eos: mask.last().copied().unwrap_or(0),
        });
        self.push_body(body, mask, line)
    }

    /// What lies between a document's markers.
    pub fn push_body(&mut self, body: &[u8], mask: Option<MaskParts>, line: u64) -> Result<()> {
        let Target { ids, source, .. } = *self.import.target;
        self.account.read += 1;
        if body.is_empty() {
            return self.drop_for(Reason::NoTokens);
        }
        let (start, mask_start) = (self.stored.len, self.masks.len());
        if let Some(mask) = &mask {
            self.masks.extend(ids.bos.map(|_| mask.bos));
            self.masks.extend(mask.body);
            self.masks.extend(ids.eos.map(|_| mask.eos));
            if !self.masks[mask_start + 1..].contains(&1) {
                self.masks.truncate(mask_start);
                return self.drop_for(Reason::Unsupervised);
            }
        }
        ids.dtype.store(ids.bos.as_slice(), &mut self.stored);
        self.stored.push(body);
        ids.dtype.store(ids.eos.as_slice(), &mut self.stored);

        let stored = &self.stored.filled()[start..];
        let tokens = (stored.len() / ids.dtype.bytes()) as u64;
        let mask = mask.map(|_| &self.masks[mask_start..]);
        self.run.push(
            tokens,
            stored.len(),
            DocumentsHash::of_entries(stored, mask, None),
        );
        self.entries.push((tokens, Origin { source, line }));
        match self.stored.len >= STEP_BYTES {
            true => self.flush(),
            false => Ok(()),
        }
    }

    fn drop_for(&mut self, reason: Reason) -> Result<()> {
        *self.account.dropped.entry(reason).or_default() += 1;
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let Import {
            folder, control, ..
        } = self.import;
        control.check()?;
        if self.entries.is_empty() {
            return Ok(());
        }
        let side_files = SideFiles {
            mask: !self.masks.is_empty(),
            ..SideFiles::default()
        };
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => none.insert(ShardWriter::create(folder, &self.disk, side_files)?),
        };
        let run = std::mem::take(&mut self.run);
        let mut place = writer.place(&run)?;
        place.fill_side_files(
            std::iter::once(&self.masks[..]),
            std::iter::empty(),
            control,
        );
        place.fill(self.entries.drain(..), [self.stored.filled()], control);
        self.stored.clear();
        self.masks.clear();
        control.advance(0, run.tokens);
        Ok(())
    }
}

/// A document's mask: what each marker gets, and the rest.
pub(super) struct MaskParts<'a> {
    bos: u8,
    body: &'a [u8],
    eos: u8,
}
