//! Two rows for each pair that fits: its chosen side, then its rejected one.
//! The plan holds the numbers of those pairs.

use super::{LayoutStats, Piece, RowSettings};
use crate::Result;
use crate::store::{Documents, TableWriter};

pub fn plan(
    documents: &Documents,
    settings: &RowSettings,
    kept: &mut TableWriter,
) -> Result<LayoutStats> {
    let mut stats = LayoutStats::default();
    documents.visit(0..documents.len, |document| {
        let lengths = document.sides()?.map(|side| side.end - side.start);
        let tokens: u64 = lengths.iter().sum();
        if lengths.iter().all(|&length| length <= settings.width()) {
            stats.rows += 2;
            stats.tokens += tokens;
            kept.push(document.index)?;
        } else {
            stats.documents_dropped += 1;
            stats.tokens_dropped += tokens;
        }
        Ok(())
    })?;
    Ok(stats)
}

pub fn piece(
    documents: &Documents,
    settings: &RowSettings,
    kept: &[[u8; 8]],
    row: u64,
    visit: &mut dyn FnMut(Piece) -> Result<()>,
) -> Result<()> {
    documents.with_document(u64::from_le_bytes(kept[row as usize / 2]), |document| {
        let side = document.sides()?[row as usize % 2].clone();
        if side.end - side.start > settings.width() {
            return Err(document.bad_pair());
        }
        visit(Piece::of(&document, side))
    })
}
