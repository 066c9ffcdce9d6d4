//! Two rows for each pair that fits: its chosen side, then its rejected one.
//! The plan holds the numbers of those pairs.

use super::plan::{Emit, PlanWords};
use super::{Piece, RowSettings, Stats};
use crate::Result;
use crate::store::Documents;

pub fn plan(documents: &Documents, settings: &RowSettings, emit: Emit) -> Result<Stats> {
    let (mut stats, mut kept) = (Stats::default(), PlanWords::new(emit));
    documents.walk(0..documents.len, |shard, document| {
        let lengths = shard.sides(document)?.map(|side| side.end - side.start);
        let tokens: u64 = lengths.iter().sum();
        if lengths.iter().all(|&length| length <= settings.width()) {
            stats.rows += 2;
            stats.tokens += tokens;
            kept.push(document)?;
        } else {
            stats.documents_dropped += 1;
            stats.tokens_dropped += tokens;
        }
        Ok(())
    })?;
    kept.flush()?;
    Ok(stats)
}

pub fn piece(
    documents: &Documents,
    settings: &RowSettings,
    kept: &[[u8; 8]],
    row: u64,
    visit: &mut dyn FnMut(Piece),
) -> Result<()> {
    let document = u64::from_le_bytes(kept[row as usize / 2]);
    documents.with_document(document, |shard| {
        let sides = shard.sides(document)?;
        let side = sides[row as usize % 2].clone();
        if side.end - side.start > settings.width() {
            return Err(shard.bad_pair(document));
        }
        visit(Piece {
            document,
            bos: None,
            offset: side.start - sides[0].start,
            stored: shard.stored(side.clone()),
            mask: shard.mask(side),
        });
        Ok(())
    })
}
