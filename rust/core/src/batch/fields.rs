//! The fields of a training batch. Boundaries and padding come from lengths, never from ids.

use super::view::{FILLER, Located, View};
use crate::base::cpu::{Isa, prefetch};
use crate::layout::RowSettings;
use crate::{Error, Result};

const IGNORED: i64 = -100;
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
}

impl Field {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "input_ids" => Self::InputIds,
            "labels" | "targets" => Self::Targets,
            "position_ids" => Self::PositionIds,
            "attention_mask" => Self::AttentionMask,
            "segment_ids" => Self::SegmentIds,
            _ => return Err(Error::Argument(format!("no field is named {name:?}"))),
        })
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Summary {
    /// Where the segments start and end over the flattened batch.
    pub bounds: Vec<i64>,
    pub num_targets: u64,
    pub row_index: Vec<i64>,
    pub source_id: Vec<i64>,
}

/// One whole row, and where its pieces start.
struct WholeRow {
    ids: Vec<u32>,
    real: usize,
    starts: Vec<usize>,
    /// The cache lines of the next row. Waiting for them takes as long as writing this one, so
    /// they are asked for in between.
    upcoming: Vec<*const u8>,
}

/// `out` is `[fields, rows, seq_len]`. With `fillers`, the index -1 gives a row of padding.
pub fn fill_fields(
    isa: Isa,
    view: &View,
    indices: &[i64],
    fillers: bool,
    fields: &[Field],
    out: &mut [i64],
) -> Result<Summary> {
    let (length, width) = (
        view.first().settings.seq_len as usize,
        view.first().settings.width() as usize,
    );
    if out.len() != fields.len() * indices.len() * length {
        return Err(Error::Argument(
            "the output does not have the size of the batch".into(),
        ));
    }
    let mut summary = Summary {
        bounds: vec![0],
        ..Summary::default()
    };
    let mut row = WholeRow {
        ids: vec![0; width],
        real: 0,
        starts: Vec::new(),
        upcoming: Vec::new(),
    };
    let mut ends = Vec::new();
    for (number, &index) in indices.iter().enumerate() {
        let located = (index != FILLER || !fillers)
            .then(|| view.locate(index))
            .transpose()?;
        summary
            .row_index
            .push(located.as_ref().map_or(FILLER, |found| found.index as i64));
        summary
            .source_id
            .push(located.as_ref().map_or(FILLER, |found| found.member as i64));
        let rows = located.as_ref().map_or(view.first(), |found| found.rows);
        row.gather(isa, located.as_ref(), rows.documents.pad)?;
        let next = indices.get(number + 1).filter(|&&next| next != FILLER);
        row.expect(next.and_then(|&next| view.locate(next).ok()));

        let settings = &rows.settings;
        if !settings.isolate {
            row.starts.truncate(1);
        }
        let padding = (settings.isolate && row.real > 0).then_some(row.real);
        ends.clear();
        ends.extend(
            row.starts
                .iter()
                .copied()
                .skip(1)
                .chain(padding)
                .filter(|&end| end < length)
                .chain([length]),
        );
        summary
            .bounds
            .extend(ends.iter().map(|end| (number * length + end) as i64));
        let firsts = if settings.isolate || settings.shift {
            row.starts.len()
        } else {
            0
        };
        summary.num_targets += (row.real - firsts) as u64;

        for (plane, &field) in fields.iter().enumerate() {
            let out = &mut out[(plane * indices.len() + number) * length..][..length];
            isa.run(
                #[inline(always)]
                || row.write(field, settings, &ends, out),
            );
        }
    }
    Ok(summary)
}

impl WholeRow {
    fn gather(&mut self, isa: Isa, located: Option<&Located>, pad: u32) -> Result<()> {
        self.real = 0;
        self.starts.clear();
        if let Some(&Located { rows, row, .. }) = located {
            let dtype = rows.documents.dtype;
            rows.for_each_piece(row, &mut |piece| {
                self.starts.push(self.real);
                if let Some(bos) = piece.bos {
                    self.ids[self.real] = bos;
                    self.real += 1;
                }
                let room = &mut self.ids[self.real..][..piece.stored.len() / dtype.bytes()];
                self.real += room.len();
                isa.run(
                    #[inline(always)]
                    || dtype.zip(piece.stored, room, |id, slot| *slot = id),
                );
            })?;
        }
        self.ids[self.real..].fill(pad);
        Ok(())
    }

    /// A fault is left for that row's own turn.
    fn expect(&mut self, next: Option<Located>) {
        self.upcoming.clear();
        if let Some(Located { rows, row, .. }) = next {
            let _ = rows.for_each_piece(row, &mut |piece| {
                self.upcoming
                    .extend(piece.stored.chunks(CACHE_LINE).map(<[u8]>::as_ptr));
            });
        }
        self.upcoming.reverse();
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

    #[inline(always)]
    fn write(&mut self, field: Field, settings: &RowSettings, ends: &[usize], out: &mut [i64]) {
        let segments = [0]
            .iter()
            .chain(ends)
            .zip(ends)
            .map(|(&start, &end)| start..end);
        match field {
            Field::InputIds => self.widen(0, out),
            Field::Targets => {
                let shift = usize::from(settings.shift);
                let real = self.real.saturating_sub(shift);
                self.widen(shift, &mut out[..real]);
                out[real..].fill(IGNORED);
                for &start in self
                    .starts
                    .iter()
                    .filter(|&&start| settings.isolate && start >= shift)
                {
                    out[start - shift] = IGNORED;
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
            }
            Field::SegmentIds => {
                for (number, segment) in segments.enumerate() {
                    out[segment].fill(number as i64);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::base::token::{Dtype, IdFormat};
    use crate::layout::{Layout, Overflow, Rows, Tail};
    use crate::store::Documents;

    #[test]
    fn the_best_instruction_set_agrees_with_the_portable_one() {
        let mut random = fastrand::Rng::with_seed(9);
        let fields = [
            Field::InputIds,
            Field::Targets,
            Field::PositionIds,
            Field::AttentionMask,
            Field::SegmentIds,
        ];
        for round in 0..100 {
            let dtype = [Dtype::Uint16, Dtype::Uint32][round % 2];
            let offsets: Vec<u64> = (0..20)
                .map(|n| n * 100 + random.u64(..=n.min(1) * 99))
                .collect();
            let tokens: Vec<u8> = (0..offsets[19] as usize * dtype.bytes())
                .map(|_| random.u8(..))
                .collect();
            let offsets = bytemuck::cast_slice::<_, u8>(&offsets).to_vec();
            let ids = IdFormat {
                dtype,
                bos: None,
                eos: None,
                pad: 7,
            };
            let documents = Documents::from_memory(Box::new(tokens), Box::new(offsets), ids);
            let (seq_len, layout) = (
                random.u64(1..300),
                [Layout::Stream, Layout::Padded, Layout::BestFit][round % 3],
            );
            let (shift, isolate) = (random.bool(), random.bool());
            let settings = RowSettings {
                seq_len,
                layout,
                shift,
                isolate,
                overflow: Overflow::Split,
                stride: seq_len,
                tail: Tail::Pad,
            };
            let view = View::Single(Rows::new(Arc::new(documents), settings, None).unwrap());
            let indices: Vec<i64> = (FILLER..view.rows() as i64).collect();
            let [best, portable] = [Isa::best(), Isa::PORTABLE].map(|isa| {
                let mut out = vec![random.i64(..); fields.len() * indices.len() * seq_len as usize];
                (
                    fill_fields(isa, &view, &indices, true, &fields, &mut out).unwrap(),
                    out,
                )
            });
            assert_eq!(best, portable);
        }
    }
}
