//! One piece of one document a row. The plan holds, for each document, the rows up to its last.

use super::cutter::Cutter;
use super::{LayoutStats, Overflow, Piece, RowSettings};
use crate::Result;
use crate::store::{Documents, TableWriter};

pub fn plan(
    documents: &Documents,
    settings: &RowSettings,
    ends: &mut TableWriter,
) -> Result<LayoutStats> {
    let cutter = Cutter::between(documents.markers, settings.width())?;
    let mut stats = LayoutStats::default();
    documents.visit(0..documents.len, |document| {
        let admitted = cutter.admit(&mut stats, settings.overflow, &document)?;
        stats.rows += admitted.pieces;
        ends.push(stats.rows)
    })?;
    Ok(stats)
}

pub fn piece(
    documents: &Documents,
    settings: &RowSettings,
    ends: &[[u8; 8]],
    row: u64,
    visit: &mut dyn FnMut(Piece) -> Result<()>,
) -> Result<()> {
    let cutter = Cutter::between(documents.markers, settings.width())?;
    let index = ends.partition_point(|&end| u64::from_le_bytes(end) <= row);
    let earlier_rows = ends[..index]
        .last()
        .map_or(0, |&end| u64::from_le_bytes(end));
    let rows_before = row - earlier_rows;
    documents.with_document(index as u64, |document| {
        let pieces = cutter.count(document.len);
        if rows_before >= pieces {
            return Err(document.bad_offsets());
        }
        let number = match document.is_masked() {
            false => rows_before,
            true => cutter
                .with_targets(pieces, &document)?
                .nth(rows_before as usize)
                .ok_or_else(|| document.bad_mask())?,
        };
        let is_closed_early = settings.overflow == Overflow::TruncateText && pieces > 1;
        visit(Piece {
            bos: documents.markers.bos.filter(|_| number > 0),
            eos: documents.markers.eos.filter(|_| is_closed_early),
            ..Piece::of(&document, cutter.tokens(document.len, number))
        })
    })
}
