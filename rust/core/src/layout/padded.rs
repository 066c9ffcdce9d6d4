//! One piece of one document a row. The plan holds, for each document, the rows up to its last.

use super::cutter::Cutter;
use super::plan::{Emit, PlanWords};
use super::{Piece, RowSettings, Stats};
use crate::Result;
use crate::store::Documents;

pub fn plan(documents: &Documents, settings: &RowSettings, emit: Emit) -> Result<Stats> {
    let cutter = Cutter::between(documents.markers, settings.width())?;
    let (mut stats, mut ends) = (Stats::default(), PlanWords::new(emit));
    documents.walk(0..documents.len, |shard, document| {
        let span = shard.span(document)?;
        let (length, mask) = (span.end - span.start, shard.mask(span));
        let admitted = cutter.admit(&mut stats, settings.overflow, document, length, mask)?;
        stats.rows += admitted.pieces;
        ends.push(stats.rows)
    })?;
    ends.flush()?;
    Ok(stats)
}

pub fn piece(
    documents: &Documents,
    settings: &RowSettings,
    ends: &[[u8; 8]],
    row: u64,
    visit: &mut dyn FnMut(Piece),
) -> Result<()> {
    let cutter = Cutter::between(documents.markers, settings.width())?;
    let document = ends.partition_point(|&end| u64::from_le_bytes(end) <= row);
    let rows_before = row
        - ends[..document]
            .last()
            .map_or(0, |&end| u64::from_le_bytes(end));
    let document = document as u64;
    documents.with_document(document, |shard| {
        let span = shard.span(document)?;
        let length = span.end - span.start;
        let pieces = cutter.count(length);
        if rows_before >= pieces {
            return Err(shard.bad_offsets(document));
        }
        let number = match shard.mask(span.clone()) {
            None => rows_before,
            mask => cutter
                .with_targets(pieces, mask)
                .nth(rows_before as usize)
                .ok_or_else(|| shard.bad_mask(document))?,
        };
        let within = cutter.tokens(length, number);
        let tokens = span.start + within.start..span.start + within.end;
        visit(Piece {
            document,
            bos: documents.markers.bos.filter(|_| number > 0),
            offset: within.start,
            stored: shard.stored(tokens.clone()),
            mask: shard.mask(tokens),
        });
        Ok(())
    })
}
