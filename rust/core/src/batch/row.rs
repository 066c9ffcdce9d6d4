//! One whole row, gathered from its pieces, and each of its fields.

use std::ops::Range;

use super::view::Located;
use crate::base::cpu::{Isa, prefetch};
use crate::base::token::IGNORED_LABEL;
use crate::layout::RowSettings;
use crate::store::Documents;
use crate::{Error, Result};

const CACHE_LINE: usize = 64;

/// A field with one value for each position of each row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    InputIds,
    /// Labels, or with `shift` targets.
    Targets,
    PositionIds,
    AttentionMask,
    SegmentIds,
    /// The supervised tokens of a pair's side, and whatever follows the last of them.
    CompletionMask,
}

impl Field {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "input_ids" => Self::InputIds,
            "labels" | "targets" => Self::Targets,
            "position_ids" => Self::PositionIds,
            "attention_mask" => Self::AttentionMask,
            "segment_ids" => Self::SegmentIds,
            "completion_mask" => Self::CompletionMask,
            _ => return Err(Error::Argument(format!("no field is named {name:?}"))),
        })
    }
}

pub struct WholeRow {
    ids: Vec<u32>,
    /// Which of the real tokens are supervised. It may be empty if all are.
    mask: Vec<u8>,
    /// How many tokens are not padding.
    pub real: usize,
    /// Where the pieces start.
    pub starts: Vec<usize>,
    /// The places of excluded documents' pieces, which hold padding.
    blanks: Vec<Range<usize>>,
    /// The cache lines of the next row. Waiting for them takes as long as writing this one, so
    /// they are asked for in between.
    upcoming: Vec<*const u8>,
}

impl WholeRow {
    pub fn new(width: usize) -> Self {
        Self {
            ids: vec![0; width],
            mask: Vec::new(),
            real: 0,
            starts: Vec::new(),
            blanks: Vec::new(),
            upcoming: Vec::new(),
        }
    }

    pub fn gather(&mut self, isa: Isa, located: Option<&Located>, pad: u32) -> Result<()> {
        self.real = 0;
        self.starts.clear();
        self.mask.clear();
        self.blanks.clear();
        if let Some(found @ &Located { rows, row, .. }) = located {
            let dtype = rows.documents.dtype;
            rows.for_each_piece(row, &mut |piece| {
                let start = self.real;
                self.starts.push(start);
                if let Some(bos) = piece.bos {
                    self.ids[self.real] = bos;
                    self.real += 1;
                }
                let (stored, mask) = (piece.stored.ids()?, piece.stored.mask()?);
                if let Some(mask) = &mask {
                    // A repeated BOS is not supervised.
                    self.mask.resize(self.real, 0);
                    self.mask.extend_from_slice(mask);
                }
                let room = &mut self.ids[self.real..][..piece.stored.count() as usize];
                self.real += room.len();
                isa.run(
                    #[inline(always)]
                    || dtype.zip(&stored, room, |id, slot| *slot = id),
                );
                if let Some(eos) = piece.eos {
                    self.ids[self.real] = eos;
                    self.real += 1;
                    // An answer that was cut must not teach a model to stop there.
                    self.mask.extend(mask.map(|_| 0));
                }
                if found.is_excluded(piece.number) {
                    self.blanks.push(start..self.real);
                }
                Ok(())
            })?;
        }
        self.ids[self.real..].fill(pad);
        if !self.blanks.is_empty() {
            self.mask.resize(self.real, 1);
            for blank in &self.blanks {
                self.ids[blank.clone()].fill(pad);
                self.mask[blank.clone()].fill(0);
            }
        }
        Ok(())
    }

    /// Notes the next row's cache lines, to be prefetched. A fault is left for that row's own turn.
    pub fn note_upcoming(&mut self, next: Option<Located>) {
        self.upcoming.clear();
        if let Some(Located { rows, row, .. }) = next
            && rows.documents.is_mapped()
        {
            let _ = rows.for_each_piece(row, &mut |piece| {
                let (stored, mask) = (piece.stored.ids()?, piece.stored.mask()?);
                for bytes in [&stored, mask.as_deref().unwrap_or_default()] {
                    self.upcoming
                        .extend(bytes.chunks(CACHE_LINE).map(<[u8]>::as_ptr));
                }
                Ok(())
            });
        }
        self.upcoming.reverse();
    }

    /// How many of the labels or targets are not ignored.
    #[inline(always)]
    pub fn targets(&self, settings: &RowSettings) -> usize {
        let unpredicted: &[usize] = if settings.isolate || settings.shift {
            &self.starts
        } else {
            &[]
        };
        if self.mask.is_empty() {
            return self.real - unpredicted.len();
        }
        let lost = unpredicted.iter().filter(|&&start| self.mask[start] != 0);
        Documents::count_supervised(&self.mask) - lost.count()
    }

    #[inline(always)]
    fn widen(&mut self, from: usize, out: &mut [i64]) {
        let ids = &self.ids[from..][..out.len()];
        let ((steps, rest), (slots, rest_slots)) =
            (ids.as_chunks::<32>(), out.as_chunks_mut::<32>());
        for (ids, slots) in steps.iter().zip(slots) {
            if let Some(line) = self.upcoming.pop() {
                prefetch(line);
            }
            *slots = std::array::from_fn(|at| ids[at].into());
        }
        for (&id, slot) in rest.iter().zip(rest_slots) {
            *slot = id.into();
        }
    }

    /// As `widen`, but for the tokens that are not supervised. Masks come in long runs, so most
    /// steps are all of one kind and need no choice for each token.
    #[inline(always)]
    fn widen_supervised(&mut self, from: usize, out: &mut [i64]) {
        let label = |id: u32, byte: u8| if byte == 0 { IGNORED_LABEL } else { id.into() };
        let (steps, rest) = self.ids[from..][..out.len()].as_chunks::<32>();
        let (masks, rest_mask) = self.mask[from..][..out.len()].as_chunks::<32>();
        let (slots, rest_slots) = out.as_chunks_mut::<32>();
        for ((ids, mask), slots) in steps.iter().zip(masks).zip(slots) {
            if let Some(line) = self.upcoming.pop() {
                prefetch(line);
            }
            if *mask == [0; 32] {
                *slots = [IGNORED_LABEL; 32];
            } else if *mask == [1; 32] {
                *slots = std::array::from_fn(|at| ids[at].into());
            } else {
                *slots = std::array::from_fn(|at| label(ids[at], mask[at]));
            }
        }
        for ((&id, &byte), slot) in rest.iter().zip(rest_mask).zip(rest_slots) {
            *slot = label(id, byte);
        }
    }

    /// `ends` are those of the row's segments.
    #[inline(always)]
    pub fn write(&mut self, field: Field, settings: &RowSettings, ends: &[usize], out: &mut [i64]) {
        let segments = [0]
            .iter()
            .chain(ends)
            .zip(ends)
            .map(|(&start, &end)| start..end);
        match field {
            Field::InputIds => self.widen(0, out),
            Field::Targets => {
                let shift = usize::from(settings.shift);
                let (real, padding) = out.split_at_mut(self.real.saturating_sub(shift));
                if self.mask.is_empty() {
                    self.widen(shift, real);
                } else {
                    self.widen_supervised(shift, real);
                }
                padding.fill(IGNORED_LABEL);
                for &start in self
                    .starts
                    .iter()
                    .filter(|&&start| settings.isolate && start >= shift)
                {
                    out[start - shift] = IGNORED_LABEL;
                }
            }
            Field::PositionIds => {
                for segment in segments {
                    for (position, slot) in out[segment].iter_mut().enumerate() {
                        *slot = position as i64;
                    }
                }
            }
            Field::AttentionMask => {
                let (real, padding) = out.split_at_mut(self.real.min(out.len()));
                real.fill(1);
                padding.fill(0);
                self.zero_blanks(out);
            }
            Field::SegmentIds => {
                for (number, segment) in segments.enumerate() {
                    out[segment].fill(number as i64);
                }
            }
            Field::CompletionMask => {
                let (real, padding) = out.split_at_mut(self.real.min(out.len()));
                let last = self.mask.iter().rposition(|&byte| byte != 0);
                real.fill(1);
                for (slot, &byte) in real.iter_mut().zip(&self.mask[..last.unwrap_or(0)]) {
                    *slot = (byte != 0).into();
                }
                padding.fill(0);
                self.zero_blanks(out);
            }
        }
    }

    fn zero_blanks(&self, out: &mut [i64]) {
        for blank in &self.blanks {
            let end = blank.end.min(out.len());
            out[blank.start..end].fill(0);
        }
    }
}
