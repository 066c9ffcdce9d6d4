//! The documents of one split, across its shards, or of a caller's arrays.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use twox_hash::XxHash3_128;

use super::shard::{Memory, Shard, ShardFiles};
use super::{ListedShard, kind};
use crate::base::control::Control;
use crate::base::error::{Damage, check_index};
use crate::base::token::{Dtype, IdFormat, Markers};
use crate::{Error, Result};

/// Neighbouring documents of one shard: all of them, unless some are left out.
struct Stretch {
    shard: Arc<Shard>,
    /// Its documents and tokens, numbered within the shard.
    documents: Range<u64>,
    tokens: Range<u64>,
    /// Where they start within the split.
    first_document: u64,
    first_token: u64,
}

pub struct Documents {
    stretches: Vec<Stretch>,
    pub dtype: Dtype,
    pub markers: Markers,
    pub pad: u32,
    pub len: u64,
    pub tokens: u64,
}

/// The contents of a stretch. Documents and token positions are numbered within the split.
pub struct StretchView<'a> {
    stretch: &'a Stretch,
    tokens: &'a [u8],
    offsets: &'a [[u8; 8]],
    mask: Option<&'a [u8]>,
    /// Empty unless the documents are pairs.
    pairs: &'a [[u8; 8]],
    dtype: Dtype,
}

impl Documents {
    fn new(dtype: Dtype, markers: Markers, pad: u32) -> Self {
        Self {
            stretches: Vec::new(),
            dtype,
            markers,
            pad,
            len: 0,
            tokens: 0,
        }
    }

    fn push(&mut self, shard: Arc<Shard>, documents: Range<u64>, tokens: Range<u64>) {
        let (first_document, first_token) = (self.len, self.tokens);
        self.len += documents.end - documents.start;
        self.tokens += tokens.end - tokens.start;
        self.stretches.push(Stretch {
            shard,
            documents,
            tokens,
            first_document,
            first_token,
        });
    }

    fn push_whole(&mut self, shard: Shard) {
        let ShardFiles {
            documents, tokens, ..
        } = shard.files;
        self.push(Arc::new(shard), 0..documents, 0..tokens);
    }

    /// Opens no file.
    pub fn from_files(folder: &Path, shards: &[ListedShard], ids: IdFormat) -> Result<Self> {
        let mut documents = Self::new(ids.dtype, ids.markers(), ids.pad);
        for shard in shards {
            documents.push_whole(Shard::on_disk(ShardFiles::listed(folder, shard)?));
        }
        Ok(documents)
    }

    /// `offsets` is little-endian `u64`, from 0 to the token count.
    pub fn from_memory(tokens: Memory, offsets: Memory, ids: IdFormat) -> Self {
        let mut documents = Self::new(ids.dtype, ids.markers(), ids.pad);
        documents.push_whole(Shard::in_memory(tokens, offsets, ids.dtype));
        documents
    }

    /// Checks the files that bound documents, and the sides of pairs, against their hashes.
    pub fn check_offsets(&self) -> Result<()> {
        self.check_files(kind::OFFSETS)?;
        self.check_files(kind::PAIRS)
    }

    /// Checks any masks against their hashes.
    pub fn check_masks(&self) -> Result<()> {
        self.check_files(kind::MASK)
    }

    fn check_files(&self, kind: &str) -> Result<()> {
        self.stretches
            .chunk_by(|one, next| Arc::ptr_eq(&one.shard, &next.shard))
            .try_for_each(|of_one_shard| of_one_shard[0].shard.files.check(kind))
    }

    /// The same documents, but for those numbered in `excluded`, which rises.
    pub fn without(&self, excluded: &[u64]) -> Result<Self> {
        let mut kept = Self::new(self.dtype, self.markers, self.pad);
        let mut excluded = excluded.iter().copied().peekable();
        for (index, stretch) in self.stretches.iter().enumerate() {
            let (mut document, mut token) = (stretch.documents.start, stretch.tokens.start);
            let end = stretch.first_document + (stretch.documents.end - stretch.documents.start);
            while let Some(gone) = excluded.next_if(|&gone| gone < end) {
                let span = self.with_stretch(index, |view| view.span(gone))?;
                let in_shard = |token: u64| token - stretch.first_token + stretch.tokens.start;
                let gone = gone - stretch.first_document + stretch.documents.start;
                kept.push(
                    stretch.shard.clone(),
                    document..gone,
                    token..in_shard(span.start),
                );
                (document, token) = (gone + 1, in_shard(span.end));
            }
            kept.push(
                stretch.shard.clone(),
                document..stretch.documents.end,
                token..stretch.tokens.end,
            );
        }
        Ok(kept)
    }

    /// The documents whose ids between the markers are those of a document in one of `others`.
    pub fn shared_with(&self, others: &[&Self], control: &Control) -> Result<Vec<u64>> {
        let mut known = HashSet::new();
        for other in others {
            other.hash_texts(control, |_, hash| _ = known.insert(hash))?;
        }
        let mut shared = Vec::new();
        self.hash_texts(control, |document, hash| {
            shared.extend(known.contains(&hash).then_some(document))
        })?;
        Ok(shared)
    }

    fn hash_texts(&self, control: &Control, mut visit: impl FnMut(u64, u128)) -> Result<()> {
        let bos_tokens = u64::from(self.markers.bos.is_some());
        let eos_tokens = u64::from(self.markers.eos.is_some());
        self.walk(0..self.len, |view, document| {
            // Documents made from arrays may be too short to hold their markers.
            let span = view.span(document)?;
            let start = span.end.min(span.start + bos_tokens);
            let end = start.max(span.end.saturating_sub(eos_tokens));
            visit(document, XxHash3_128::oneshot(view.stored(start..end)));
            control.check()
        })
    }

    fn with_stretch<R>(
        &self,
        index: usize,
        read: impl FnOnce(&StretchView) -> Result<R>,
    ) -> Result<R> {
        let stretch = &self.stretches[index];
        stretch.shard.with_contents(self.dtype, |bytes| {
            let (first, end) = (
                stretch.documents.start as usize,
                stretch.documents.end as usize,
            );
            read(&StretchView {
                stretch,
                tokens: bytes.tokens,
                offsets: &bytes.offsets.as_chunks().0[first..=end],
                mask: bytes.mask,
                pairs: bytes
                    .pairs
                    .map_or(&[], |all| &all.as_chunks().0[first..end]),
                dtype: self.dtype,
            })
        })
    }

    pub fn with_document<R>(
        &self,
        document: u64,
        read: impl FnOnce(&StretchView) -> Result<R>,
    ) -> Result<R> {
        check_index("document", document, self.len)?;
        self.with_stretch(
            self.stretches
                .partition_point(|stretch| stretch.first_document <= document)
                - 1,
            read,
        )
    }

    pub fn with_token<R>(
        &self,
        token: u64,
        read: impl FnOnce(&StretchView) -> Result<R>,
    ) -> Result<R> {
        check_index("token", token, self.tokens)?;
        self.with_stretch(
            self.stretches
                .partition_point(|stretch| stretch.first_token <= token)
                - 1,
            read,
        )
    }

    /// Calls `visit` with the stretch and the number of each of `documents`.
    pub fn walk(
        &self,
        documents: Range<u64>,
        mut visit: impl FnMut(&StretchView, u64) -> Result<()>,
    ) -> Result<()> {
        let mut next = documents.start;
        while next < documents.end {
            next = self.with_document(next, |view| {
                let end = view.documents_end().min(documents.end);
                (next..end).try_for_each(|document| visit(view, document))?;
                Ok(end)
            })?;
        }
        Ok(())
    }

    /// Calls `visit` with the number and token range of each of `documents`.
    pub fn for_each(
        &self,
        documents: Range<u64>,
        mut visit: impl FnMut(u64, Range<u64>) -> Result<()>,
    ) -> Result<()> {
        self.walk(documents, |view, document| {
            visit(document, view.span(document)?)
        })
    }

    /// Writes the token count of each of the documents at `indices`.
    pub fn lengths(&self, indices: &[i64], out: &mut [i64]) -> Result<()> {
        let mut slots = out.iter_mut();
        self.visit(indices, |stored| {
            if let Some(slot) = slots.next() {
                *slot = (stored.len() / self.dtype.bytes()) as i64;
            }
        })
    }

    /// The stored bytes of the documents at `indices`, end to end.
    pub fn gather(&self, indices: &[i64]) -> Result<Vec<u8>> {
        let mut tokens = Vec::new();
        self.visit(indices, |stored| tokens.extend_from_slice(stored))?;
        Ok(tokens)
    }

    /// A byte for each token of a document: 1 if it is supervised, else 0.
    pub fn mask(&self, document: u64) -> Result<Vec<u8>> {
        self.with_document(document, |view| {
            let span = view.span(document)?;
            Ok(match view.mask(span.clone()) {
                Some(mask) => mask.iter().map(|&byte| byte.min(1)).collect(),
                None => vec![1; (span.end - span.start) as usize],
            })
        })
    }

    /// How many of all tokens are supervised.
    pub fn supervised(&self) -> Result<u64> {
        let of_stretch = |view: &StretchView| {
            let tokens = view.stretch.first_token..view.tokens_end();
            let all = tokens.end - tokens.start;
            Ok(view
                .mask(tokens)
                .map_or(all, |mask| Self::count_supervised(mask) as u64))
        };
        (0..self.stretches.len())
            .map(|index| self.with_stretch(index, of_stretch))
            .sum()
    }

    /// Sums that stay within a byte let a vector hold the most of them.
    #[inline(always)]
    pub fn count_supervised(mask: &[u8]) -> usize {
        let add = |sum: u8, byte: &u8| sum.wrapping_add(u8::from(*byte != 0));
        let count = |bytes: &[u8]| usize::from(bytes.iter().fold(0, add));
        let (steps, rest) = mask.as_chunks::<128>();
        let mut total = count(rest);
        for step in steps {
            total += count(step);
        }
        total
    }

    /// Writes the token count of the chosen side of each of the pairs at `indices`.
    pub fn chosen_lengths(&self, indices: &[i64], out: &mut [i64]) -> Result<()> {
        indices.iter().zip(out).try_for_each(|(&index, slot)| {
            let document = check_index("document", index, self.len)?;
            let [chosen, _] = self.with_document(document, |view| view.sides(document))?;
            *slot = (chosen.end - chosen.start) as i64;
            Ok(())
        })
    }

    fn visit(&self, indices: &[i64], mut visit: impl FnMut(&[u8])) -> Result<()> {
        indices.iter().try_for_each(|&index| {
            let document = check_index("document", index, self.len)?;
            self.with_document(document, |view| {
                view.span(document).map(|span| visit(view.stored(span)))
            })
        })
    }
}

impl StretchView<'_> {
    fn documents_end(&self) -> u64 {
        self.stretch.first_document + (self.stretch.documents.end - self.stretch.documents.start)
    }

    pub fn tokens_end(&self) -> u64 {
        self.stretch.first_token + (self.stretch.tokens.end - self.stretch.tokens.start)
    }

    fn damaged(&self, kind: &str, damage: Damage) -> Error {
        Error::damaged(&self.stretch.shard.files.path(kind), damage)
    }

    pub fn bad_offsets(&self, document: u64) -> Error {
        self.damaged(kind::OFFSETS, Damage::Offsets { document })
    }

    pub fn bad_mask(&self, document: u64) -> Error {
        self.damaged(kind::MASK, Damage::ChangedMask { document })
    }

    pub fn bad_pair(&self, document: u64) -> Error {
        self.damaged(kind::PAIRS, Damage::Boundary { document })
    }

    /// The tokens of `document`, checked to lie in this stretch.
    #[inline]
    pub fn span(&self, document: u64) -> Result<Range<u64>> {
        let index = (document - self.stretch.first_document) as usize;
        let all = &self.stretch.tokens;
        // It lies within the stretch's tokens, and the first and last documents reach their ends.
        if let Some(&[start, end]) = self.offsets.get(index..index + 2)
            && let (start, end) = (u64::from_le_bytes(start), u64::from_le_bytes(end))
            && [all.start, start, end, all.end].is_sorted()
            && (index > 0 || start == all.start)
            && (index + 2 < self.offsets.len() || end == all.end)
        {
            return Ok(self.stretch.first_token + (start - all.start)
                ..self.stretch.first_token + (end - all.start));
        }
        Err(self.bad_offsets(document))
    }

    /// The tokens of a pair's chosen side and of its rejected one. Neither is empty.
    pub fn sides(&self, document: u64) -> Result<[Range<u64>; 2]> {
        let span = self.span(document)?;
        let entry = self
            .pairs
            .get((document - self.stretch.first_document) as usize);
        match entry.map(|&chosen| u64::from_le_bytes(chosen)) {
            Some(chosen) if (1..span.end - span.start).contains(&chosen) => Ok([
                span.start..span.start + chosen,
                span.start + chosen..span.end,
            ]),
            _ => Err(self.bad_pair(document)),
        }
    }

    fn in_shard(&self, token: u64) -> u64 {
        token - self.stretch.first_token + self.stretch.tokens.start
    }

    /// The document that holds `token`.
    pub fn document_at(&self, token: u64) -> u64 {
        let token = self.in_shard(token);
        let last = self.offsets.len() - 1;
        let offset = |index: usize| u64::from_le_bytes(self.offsets[index]);
        // Two guesses by the mean length come close, in far fewer cache misses than halving takes.
        let density = last as f64 / (self.stretch.tokens.end - self.stretch.tokens.start) as f64;
        let guess = |from: usize| {
            let further = (token as f64 - offset(from) as f64) * density;
            ((from as f64 + further) as usize).min(last)
        };
        let (near, mut reach) = (guess(guess(0)), 8);
        let (low, high) = loop {
            let (low, high) = (near.saturating_sub(reach), last.min(near + reach));
            if (low == 0 || offset(low) <= token) && (high == last || token < offset(high)) {
                break (low, high);
            }
            reach *= 4;
        };
        let started =
            self.offsets[low..=high].partition_point(|&offset| u64::from_le_bytes(offset) <= token);
        self.stretch.first_document + (low + started).saturating_sub(1) as u64
    }

    /// The bytes of `tokens`, which lie within this stretch.
    #[inline]
    pub fn stored(&self, tokens: Range<u64>) -> &[u8] {
        let byte = |token: u64| self.in_shard(token) as usize * self.dtype.bytes();
        &self.tokens[byte(tokens.start)..byte(tokens.end)]
    }

    /// The mask of `tokens`, which lie within this stretch, if the documents have one.
    #[inline]
    pub fn mask(&self, tokens: Range<u64>) -> Option<&[u8]> {
        let bytes = self.in_shard(tokens.start) as usize..self.in_shard(tokens.end) as usize;
        self.mask.map(|mask| &mask[bytes])
    }
}
