//! One piece of one document a row. The plan holds, for each document, the rows up to its last.

use super::plan::Emit;
use super::{Piece, RowSettings, Stats};
use crate::store::Documents;
use crate::{Error, Result};

/// How many tokens of text a piece holds, and how many markers go before them.
fn room(documents: &Documents, settings: &RowSettings) -> Result<(u64, u64)> {
    let (width, markers) = (settings.width(), documents.markers.count());
    if width <= markers {
        return Err(Error::Argument(format!(
            "a padded row of {width} leaves no room beside {markers} markers"
        )));
    }
    Ok((width - markers, documents.markers.bos.is_some().into()))
}

fn piece_count(documents: &Documents, length: u64, room: u64) -> u64 {
    length
        .saturating_sub(documents.markers.count())
        .div_ceil(room)
        .max(length.min(1))
}

pub fn plan(documents: &Documents, settings: &RowSettings, emit: Emit) -> Result<Stats> {
    let (room, bos) = room(documents, settings)?;
    let (mut stats, mut ends) = (Stats::default(), Vec::new());
    documents.for_each(0..documents.len, |document, span| {
        let length = span.end - span.start;
        let rows = stats.admit(
            settings.overflow,
            document,
            length,
            piece_count(documents, length, room),
            bos + room,
        )?;
        stats.rows += rows;
        stats.tokens_repeated += bos * rows.saturating_sub(1);
        ends.push(stats.rows);
        if ends.len() == 1 << 16 {
            emit(&ends)?;
            ends.clear();
        }
        Ok(())
    })?;
    emit(&ends)?;
    stats.tokens += stats.tokens_repeated;
    Ok(stats)
}

pub fn piece(
    documents: &Documents,
    settings: &RowSettings,
    ends: &[[u8; 8]],
    row: u64,
    visit: &mut dyn FnMut(Piece),
) -> Result<()> {
    let (room, bos) = room(documents, settings)?;
    let document = ends.partition_point(|&end| u64::from_le_bytes(end) <= row);
    let number = row
        - ends[..document]
            .last()
            .map_or(0, |&end| u64::from_le_bytes(end));
    let document = document as u64;
    documents.with_document(document, |shard| {
        let span = shard.span(document)?;
        let pieces = piece_count(documents, span.end - span.start, room);
        if number >= pieces {
            return Err(shard.bad_offsets(document));
        }
        let text = span.start + bos + number * room;
        let start = if number == 0 { span.start } else { text };
        let end = if number + 1 == pieces {
            span.end
        } else {
            text + room
        };
        let bos = documents.markers.bos.filter(|_| number > 0);
        visit(Piece {
            document,
            bos,
            offset: start - span.start,
            stored: shard.stored(start..end),
        });
        Ok(())
    })
}
