//! The documents of one split, across its shards, or of a caller's arrays, or some of either.

use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::Arc;

use twox_hash::XxHash3_128;

use super::checked::fetch_for;
use super::content::{Access, SharedBytes};
use super::shard::{Shard, ShardFiles};
use super::stretch::{DocumentRef, StoredTokens, Stretch};
use super::{ListedShard, SharedTable, kind};
use crate::Result;
use crate::base::error::check_index;
use crate::base::memory;
use crate::base::token::{Dtype, IdFormat, Markers};

/// A chosen document: how many tokens those before it have, and its place among the stretches.
type Pick = [[u8; 8]; 2];

/// The blocks of so many remote documents are fetched together.
const FETCHED_TOGETHER: usize = 1 << 20;

pub struct Documents {
    stretches: Vec<Stretch>,
    /// Without these, it has all documents of the stretches in their order. One more pick than
    /// there are documents says where the last ends.
    picks: Option<SharedTable>,
    pub dtype: Dtype,
    pub markers: Markers,
    pub pad: u32,
    pub len: u64,
    pub tokens: u64,
}

impl Documents {
    fn new(ids: IdFormat) -> Self {
        Self {
            stretches: Vec::new(),
            picks: None,
            dtype: ids.dtype,
            markers: ids.markers(),
            pad: ids.pad,
            len: 0,
            tokens: 0,
        }
    }

    fn emptied(&self) -> Self {
        Self {
            stretches: Vec::new(),
            picks: None,
            len: 0,
            tokens: 0,
            ..*self
        }
    }

    fn push(&mut self, mut stretch: Stretch) {
        (stretch.first_place, stretch.first_token) = (self.len, self.tokens);
        self.len += stretch.documents.end - stretch.documents.start;
        self.tokens += stretch.tokens.end - stretch.tokens.start;
        self.stretches.push(stretch);
    }

    fn push_whole(&mut self, shard: Shard) {
        self.push(Stretch {
            documents: 0..shard.files.documents,
            tokens: 0..shard.files.tokens,
            shard: Arc::new(shard),
            shard_start: self.len,
            first_place: 0,
            first_token: 0,
        });
    }

    /// Opens no file.
    pub fn from_files(access: &Access, shards: &[ListedShard], ids: IdFormat) -> Result<Self> {
        let mut documents = Self::new(ids);
        for shard in shards {
            documents.push_whole(Shard::stored(ShardFiles::listed(access, shard)?));
        }
        Ok(documents)
    }

    /// `offsets` is little-endian `u64`, from 0 to the token count.
    pub fn from_memory(tokens: SharedBytes, offsets: SharedBytes, ids: IdFormat) -> Self {
        let mut documents = Self::new(ids);
        documents.push_whole(Shard::in_memory(tokens, offsets, ids.dtype));
        documents
    }

    fn access(&self) -> Option<&Access> {
        Some(&self.stretches.first()?.shard.files.access)
    }

    #[inline]
    pub fn is_mapped(&self) -> bool {
        self.access().is_none_or(Access::is_mapped)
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

    /// The documents in `runs`, which are in range. That takes no table, unless these have one.
    pub fn runs(
        &self,
        runs: impl Iterator<Item = Range<u64>>,
        cache: Option<&Path>,
    ) -> Result<Self> {
        if self.picks.is_some() {
            return self.picked(runs.flatten(), cache);
        }
        let mut kept = self.emptied();
        for mut run in runs {
            while !run.is_empty() {
                let whole = self.stretch_at(run.start);
                let end = run.end.min(whole.places().end);
                let tokens = whole.open(self.dtype, |open| {
                    Ok(open.span(run.start)?.start..open.span(end - 1)?.end)
                })?;
                if tokens.start > tokens.end {
                    self.with_document(run.start, |document| Err(document.bad_offsets()))?;
                }
                let in_shard = |place| whole.documents.start + (place - whole.first_place);
                kept.push(Stretch {
                    documents: in_shard(run.start)..in_shard(end),
                    tokens,
                    ..whole.clone()
                });
                run.start = end;
            }
        }
        Ok(kept)
    }

    /// The documents at `indices`. Their table is kept at `cache` and shared through it, or
    /// without one held in memory.
    pub fn picked(&self, indices: impl Iterator<Item = u64>, cache: Option<&Path>) -> Result<Self> {
        let table = SharedTable::new(cache, |words| {
            // Every copy of a bale shares the table, so a damaged copy must not make it.
            if cache.is_some() {
                self.check_files(kind::OFFSETS)?;
            }
            let (picks, mut tokens) = (self.picks(), 0);
            self.visit(indices, |document| {
                words.push(tokens)?;
                tokens += document.len;
                words.push(place_of(picks, document.index))
            })?;
            words.extend(&[tokens, 0])
        })?;
        let words = table.words();
        Ok(Self {
            stretches: self.stretches.clone(),
            len: words.len() as u64 / 2 - 1,
            tokens: u64::from_le_bytes(words[words.len() - 2]),
            picks: Some(table),
            ..*self
        })
    }

    #[inline]
    fn picks(&self) -> Option<&[Pick]> {
        self.picks.as_ref().map(|table| table.words().as_chunks().0)
    }

    /// The indices in the order in which their documents are stored, or None if that is theirs.
    pub fn stored_order(&self) -> Option<Vec<u64>> {
        let places = (0..self.len).map(|index| place_of(self.picks(), index));
        if self.picks.is_none() || places.clone().is_sorted() {
            return None;
        }
        let mut by_place = Vec::new();
        memory::reserve(&mut by_place, self.len as usize);
        by_place.extend(places.zip(0..self.len));
        by_place.sort_unstable_by_key(|&(place, _)| place);
        Some(by_place.into_iter().map(|(_, index)| index).collect())
    }

    #[inline]
    fn stretch_at(&self, place: u64) -> &Stretch {
        &self.stretches[self.stretches.partition_point(|it| it.first_place <= place) - 1]
    }

    /// Calls `visit` with each of the documents at `indices`, until it breaks.
    #[inline]
    pub fn visit_while(
        &self,
        mut indices: impl Iterator<Item = u64>,
        mut visit: impl FnMut(DocumentRef) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let picks = self.picks();
        let mut next = || {
            let index = indices
                .next()
                .map(|index| check_index("document", index, self.len));
            Result::Ok(
                index
                    .transpose()?
                    .map(|index| (index, place_of(picks, index))),
            )
        };
        let mut coming = next()?;
        while let Some((_, place)) = coming {
            let stretch = self.stretch_at(place);
            let places = stretch.places();
            stretch.open(self.dtype, |open| {
                while let Some((index, place)) = coming.filter(|it| places.contains(&it.1)) {
                    let document = open.document(place, index)?;
                    // Rows are found by the table, so it must still agree with the offsets.
                    if picks.is_some_and(|picks| length_in(picks, index) != document.len) {
                        return Err(document.bad_offsets());
                    }
                    coming = match visit(document)? {
                        ControlFlow::Continue(()) => next()?,
                        ControlFlow::Break(()) => None,
                    };
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// For a `visit` that reads no more than offsets and pairs.
    #[inline]
    pub fn visit(
        &self,
        indices: impl Iterator<Item = u64>,
        visit: impl FnMut(DocumentRef) -> Result<()>,
    ) -> Result<()> {
        self.visit_reading(indices, None, visit)
    }

    /// `expect` says beforehand what `visit` will read of a document.
    #[inline]
    pub fn visit_reading(
        &self,
        mut indices: impl Iterator<Item = u64>,
        expect: Option<fn(&StoredTokens)>,
        mut visit: impl FnMut(DocumentRef) -> Result<()>,
    ) -> Result<()> {
        let mut go_on = |document: DocumentRef| visit(document).map(ControlFlow::Continue);
        if !self.access().is_some_and(Access::is_remote) {
            return self.visit_while(indices, go_on);
        }
        loop {
            let group: Vec<u64> = indices.by_ref().take(FETCHED_TOGETHER).collect();
            if group.is_empty() {
                return Ok(());
            }
            self.fetch(&group, expect)?;
            self.visit_while(group.into_iter(), &mut go_on)?;
        }
    }

    fn fetch(&self, indices: &[u64], expect: Option<fn(&StoredTokens)>) -> Result<()> {
        fetch_for(indices.len(), |item| {
            let place = place_of(
                self.picks(),
                check_index("document", indices[item], self.len)?,
            );
            self.stretch_at(place).open(self.dtype, |open| {
                open.expect_entries(place);
                Ok(())
            })
        })?;
        let Some(expect) = expect else { return Ok(()) };
        fetch_for(indices.len(), |item| {
            self.with_document(indices[item], |document| {
                expect(&document.whole());
                Ok(())
            })
        })
    }

    #[inline]
    pub fn with_document(
        &self,
        index: u64,
        read: impl FnOnce(DocumentRef) -> Result<()>,
    ) -> Result<()> {
        let place = place_of(self.picks(), check_index("document", index, self.len)?);
        let stretch = self.stretch_at(place);
        stretch.open(self.dtype, |open| read(open.document(place, index)?))
    }

    /// The index of the document that holds `token`, and how many of its tokens come before that.
    pub fn document_at(&self, token: u64) -> Result<(u64, u64)> {
        check_index("token", token, self.tokens)?;
        if let Some(picks) = self.picks() {
            let start_of = |index: u64| Ok(u64::from_le_bytes(picks[index as usize][0]));
            let index = last_start_up_to(token, self.len, 0..self.tokens, start_of)?;
            return Ok((index, token - start_of(index)?));
        }
        let stretches = &self.stretches;
        let stretch = &stretches[stretches.partition_point(|it| it.first_token <= token) - 1];
        stretch.open(self.dtype, |open| {
            let in_shard = token - stretch.first_token + stretch.tokens.start;
            let start_of = |index: u64| open.start(stretch.first_place + index);
            let count = stretch.documents.end - stretch.documents.start;
            let index = last_start_up_to(in_shard, count, stretch.tokens.clone(), start_of)?;
            let place = stretch.first_place + index;
            let span = open.span(place)?;
            if !span.contains(&in_shard) {
                return Err(open.document(place, place)?.bad_offsets());
            }
            Ok((place, in_shard - span.start))
        })
    }

    /// A hash of which documents of their split these are, in which order.
    pub fn selection_hash(&self) -> Result<u128> {
        let (mut hasher, mut open) = (XxHash3_128::new(), 0..0);
        let mut close = |run: Range<u64>| {
            if !run.is_empty() {
                hasher.write(bytemuck::cast_slice(&[run.start, run.end]));
            }
        };
        let mut push = |numbers: Range<u64>| match numbers.start == open.end {
            true => open.end = numbers.end,
            false => close(std::mem::replace(&mut open, numbers)),
        };
        if self.picks.is_some() {
            self.visit(0..self.len, |document| {
                push(document.number..document.number + 1);
                Ok(())
            })?;
        } else {
            self.stretches.iter().map(Stretch::numbers).for_each(push);
        }
        close(open);
        Ok(hasher.finish_128())
    }
}

#[inline]
fn place_of(picks: Option<&[Pick]>, index: u64) -> u64 {
    picks.map_or(index, |picks| u64::from_le_bytes(picks[index as usize][1]))
}

#[inline]
fn length_in(picks: &[Pick], index: u64) -> u64 {
    let start_of = |index: u64| u64::from_le_bytes(picks[index as usize][0]);
    start_of(index + 1) - start_of(index)
}

/// The last of `count` documents, which have `tokens`, that starts at `token` or before.
#[inline]
fn last_start_up_to(
    token: u64,
    count: u64,
    tokens: Range<u64>,
    start_of: impl Fn(u64) -> Result<u64>,
) -> Result<u64> {
    // Two guesses by the mean length come close, in far fewer cache misses than halving takes.
    let density = count as f64 / (tokens.end - tokens.start) as f64;
    let guess = |from: u64, its_start: u64| {
        let further = (token as f64 - its_start as f64) * density;
        ((from as f64 + further) as u64).min(count)
    };
    let first = guess(0, tokens.start);
    let (near, mut reach) = (guess(first, start_of(first)?), 8);
    let (mut low, mut high) = loop {
        let (low, high) = (near.saturating_sub(reach), count.min(near + reach));
        if (low == 0 || start_of(low)? <= token) && (high == count || token < start_of(high)?) {
            break (low, high);
        }
        reach *= 4;
    };
    while high - low > 1 {
        let middle = low.midpoint(high);
        let has_started = start_of(middle)? <= token;
        low = std::hint::select_unpredictable(has_started, middle, low);
        high = std::hint::select_unpredictable(has_started, high, middle);
    }
    Ok(low)
}
