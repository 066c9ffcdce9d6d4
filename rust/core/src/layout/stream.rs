//! Documents end to end, a row every `stride` tokens. It needs no plan.

use super::{Piece, RowSettings, Stats, Tail};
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

    pub fn stats(&self, documents: &Documents) -> Result<Stats> {
        let (tokens, covered) = (self.tokens_in_rows(), self.covered(self.tokens));
        let mut stats = Stats {
            rows: self.rows,
            tokens,
            tokens_repeated: tokens - covered,
            tokens_dropped: self.tokens - covered,
            ..Stats::default()
        };
        documents.for_each(0..documents.len, |_, span| {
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
        visit: &mut dyn FnMut(Piece),
    ) -> Result<()> {
        let mut at = row * self.stride;
        let end = self.tokens.min(at + self.width);
        while at < end {
            documents.with_token(at, |shard| {
                let mut document = shard.document_at(at);
                while at < end.min(shard.tokens_end()) {
                    let span = shard.span(document)?;
                    if !(span.start..=span.end).contains(&at) {
                        return Err(shard.bad_offsets(document));
                    }
                    let stop = span.end.min(end);
                    if at < stop {
                        visit(Piece {
                            document,
                            bos: None,
                            offset: at - span.start,
                            stored: shard.stored(at..stop),
                            mask: shard.mask(at..stop),
                        });
                    }
                    (at, document) = (stop, document + 1);
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}
