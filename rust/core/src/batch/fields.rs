//! The fields of a training batch. Boundaries and padding come from lengths, never from ids.

use super::row::{Field, WholeRow};
use super::view::{FILLER, View};
use crate::base::cpu::Isa;
use crate::{Error, Result};

#[derive(Debug, Default, PartialEq)]
pub struct BatchSummary {
    /// Where the segments start and end over the flattened batch.
    pub bounds: Vec<i64>,
    pub num_targets: u64,
    pub row_index: Vec<i64>,
    pub source_id: Vec<i64>,
}

/// How many columns the fields of these rows have: `seq_len`, unless the layout trims them.
pub fn batch_length(view: &View, indices: &[i64]) -> Result<usize> {
    let settings = &view.first().settings;
    if !settings.trim {
        return Ok(settings.seq_len as usize);
    }
    let mut longest = 0;
    for &index in indices.iter().filter(|&&index| index != FILLER) {
        let found = view.locate(index)?;
        let extents = found.rows.extents(found.row)?;
        longest = longest.max(extents.iter().map(|extent| extent.tokens).sum());
    }
    Ok(longest.saturating_sub(settings.shift.into()).max(1) as usize)
}

/// `out` is `[fields, rows, length]`, where `length` is from `batch_length` up to `seq_len`.
/// With `fillers`, the index -1 gives a row of padding.
pub fn fill_fields(
    isa: Isa,
    view: &View,
    indices: &[i64],
    fillers: bool,
    fields: &[Field],
    length: usize,
    out: &mut [i64],
) -> Result<BatchSummary> {
    if out.len() != fields.len() * indices.len() * length {
        return Err(Error::Argument(
            "the output does not have the size of the batch".into(),
        ));
    }
    let mut summary = BatchSummary {
        bounds: vec![0],
        ..BatchSummary::default()
    };
    let mut row = WholeRow::new(view.first().settings.width() as usize);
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
        row.note_upcoming(next.and_then(|&next| view.locate(next).ok()));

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
        summary.num_targets += isa.run(
            #[inline(always)]
            || row.targets(settings),
        ) as u64;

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

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Arc;

    use super::*;
    use crate::base::token::{Dtype, IdFormat};
    use crate::layout::{Layout, Overflow, RowSettings, Rows, Tail};
    use crate::store::{Access, Algorithm, Documents, ListedFile, ListedShard, kind};

    /// One shard of those files, each named for its kind.
    fn written(folder: &Path, files: &[(&str, &[u8])], offsets: &[u64]) -> ListedShard {
        let listed = |&(kind, content): &(&str, &[u8])| {
            std::fs::write(folder.join(kind), content).unwrap();
            let file = ListedFile {
                name: kind.into(),
                bytes: content.len() as u64,
                algorithm: Algorithm::Blake3,
                hash: blake3::hash(content).into(),
            };
            (kind.into(), file)
        };
        ListedShard {
            documents: offsets.len() as u64 - 1,
            tokens: offsets[offsets.len() - 1],
            files: files.iter().map(listed).collect(),
            ..ListedShard::default()
        }
    }

    #[test]
    fn the_best_instruction_set_agrees_with_the_portable_one() {
        let mut random = fastrand::Rng::with_seed(9);
        let fields = [
            Field::InputIds,
            Field::Targets,
            Field::PositionIds,
            Field::AttentionMask,
            Field::SegmentIds,
            Field::CompletionMask,
        ];
        for round in 0..100 {
            let dtype = [Dtype::Uint16, Dtype::Uint32][round % 2];
            let offsets: Vec<u64> = (0..20)
                .map(|n| n * 100 + random.u64(..=n.min(1) * 99))
                .collect();
            let tokens: Vec<u8> = (0..offsets[19] as usize * dtype.bytes())
                .map(|_| random.u8(..))
                .collect();
            let run = random.u64(1..100);
            let mask: Vec<u8> = (0..offsets[19]).map(|at| (at / run % 2) as u8).collect();
            let mut files = vec![
                (kind::TOKENS, &tokens[..]),
                (kind::OFFSETS, bytemuck::cast_slice(&offsets)),
            ];
            files.extend(random.bool().then_some((kind::MASK, &mask[..])));
            let folder = tempfile::tempdir().unwrap();
            let shard = written(folder.path(), &files, &offsets);
            let ids = IdFormat {
                dtype,
                bos: None,
                eos: None,
                pad: 7,
            };
            let access = Access::Mapped(folder.path().into());
            let documents = Documents::from_files(&access, &[shard], ids).unwrap();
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
                trim: false,
            };
            let view = View::single(Rows::new(Arc::new(documents), settings, None).unwrap());
            let indices: Vec<i64> = (FILLER..view.rows() as i64).collect();
            let [best, portable] = [Isa::best(), Isa::PORTABLE].map(|isa| {
                let mut out = vec![random.i64(..); fields.len() * indices.len() * seq_len as usize];
                (
                    fill_fields(
                        isa,
                        &view,
                        &indices,
                        true,
                        &fields,
                        seq_len as usize,
                        &mut out,
                    )
                    .unwrap(),
                    out,
                )
            });
            assert_eq!(best, portable);
        }
    }
}
