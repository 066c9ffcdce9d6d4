//! Documents end to end, a row every `stride` tokens. It needs no plan.

use std::ops::ControlFlow;

use super::{LayoutStats, Piece, RowSettings, Tail};
use crate::Result;
use crate::store::Documents;

pub struct Stream {
    pub rows: u64,
    tokens: u64,
    width: u64,
    stride: u64,
}

impl Stream {
    pub fn new(tokens: u64, settings: &RowSettings) -> Self {
        let (width, stride) = (settings.width(), settings.stride.max(1));
        let rows = tokens
            .checked_sub(width)
            .map_or(0, |spare| spare / stride + 1);
        let mut stream = Self {
            rows,
            tokens,
            width,
            stride,
        };
        let has_tail = stream.end() < tokens && rows * stride < tokens;
        stream.rows += u64::from(has_tail && settings.tail == Tail::Pad);
        stream
    }

    /// Where the last row's tokens end.
    fn end(&self) -> u64 {
        self.rows
            .checked_sub(1)
            .map_or(0, |last| self.tokens.min(last * self.stride + self.width))
    }

    pub fn tokens_in_rows(&self) -> u64 {
        self.rows.checked_sub(1).map_or(0, |last| {
            last * self.width + (self.end() - last * self.stride)
        })
    }

    /// How many of the tokens before `position` are in some row.
    fn covered(&self, position: u64) -> u64 {
        let position = position.min(self.end());
        position / self.stride * self.stride.min(self.width)
            + (position % self.stride).min(self.width)
    }

    pub fn stats(&self, documents: &Documents) -> Result<LayoutStats> {
        let (tokens, covered) = (self.tokens_in_rows(), self.covered(self.tokens));
        let mut stats = LayoutStats {
            rows: self.rows,
            tokens,
            tokens_repeated: tokens - covered,
            tokens_dropped: self.tokens - covered,
            ..LayoutStats::default()
        };
        let mut span = 0..0;
        documents.visit(0..documents.len, |document| {
            span = span.end..span.end + document.len;
            match self.covered(span.end) - self.covered(span.start) {
                0 => stats.documents_dropped += 1,
                kept if kept < span.end - span.start => stats.documents_truncated += 1,
                _ => {
                    let last_row_in = (span.start / self.stride).min(self.rows - 1);
                    stats.documents_cut +=
                        u64::from(span.end > last_row_in * self.stride + self.width);
                }
            }
            Ok(())
        })?;
        Ok(stats)
    }

    pub fn pieces(
        &self,
        documents: &Documents,
        row: u64,
        visit: &mut dyn FnMut(Piece) -> Result<()>,
    ) -> Result<()> {
        let start = row * self.stride;
        let mut room = self.tokens.min(start + self.width) - start;
        let (first, mut offset) = documents.document_at(start)?;
        documents.visit_while(first..documents.len, |document| {
            let taken = room.min(document.len - offset);
            if taken > 0 {
                visit(Piece::of(&document, offset..offset + taken))?;
            }
            (room, offset) = (room - taken, 0);
            Ok(match room {
                0 => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            })
        })
    }
}
