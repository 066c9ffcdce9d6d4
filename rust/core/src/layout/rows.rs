//! The rows of one layout of one set of documents.

use std::path::Path;
use std::sync::Arc;

use super::plan::LayoutPlan;
use super::stream::Stream;
use super::{Layout, LayoutStats, Piece, PieceExtent, RowSettings, best_fit, padded, pairs};
use crate::Result;
use crate::base::error::check_index;
use crate::store::{Documents, TableWriter};

enum Arrangement {
    Stream(Stream),
    Padded(LayoutPlan),
    BestFit(LayoutPlan),
    Pairs(LayoutPlan),
}

pub struct Rows {
    pub documents: Arc<Documents>,
    pub settings: RowSettings,
    arrangement: Arrangement,
}

impl Rows {
    /// A plan is kept at `cache` and shared through it, or without one held in memory.
    pub fn new(
        documents: Arc<Documents>,
        settings: RowSettings,
        cache: Option<&Path>,
    ) -> Result<Self> {
        let planned =
            |plan: fn(&Documents, &RowSettings, &mut TableWriter) -> Result<LayoutStats>| {
                LayoutPlan::new(&documents, &settings, cache, |words| {
                    plan(&documents, &settings, words)
                })
            };
        let arrangement = match settings.layout {
            Layout::Stream => Arrangement::Stream(Stream::new(documents.tokens, &settings)),
            Layout::Padded => Arrangement::Padded(planned(padded::plan)?),
            Layout::BestFit => Arrangement::BestFit(planned(best_fit::plan)?),
            Layout::Pairs => Arrangement::Pairs(planned(pairs::plan)?),
        };
        Ok(Self {
            documents,
            settings,
            arrangement,
        })
    }

    /// The number of rows, and of real tokens in them, in constant time.
    pub fn size(&self) -> (u64, u64) {
        match &self.arrangement {
            Arrangement::Stream(stream) => (stream.rows, stream.tokens_in_rows()),
            Arrangement::Padded(plan) | Arrangement::BestFit(plan) | Arrangement::Pairs(plan) => {
                (plan.stats.rows, plan.stats.tokens)
            }
        }
    }

    pub fn stats(&self) -> Result<LayoutStats> {
        match &self.arrangement {
            Arrangement::Stream(stream) => stream.stats(&self.documents),
            Arrangement::Padded(plan) | Arrangement::BestFit(plan) | Arrangement::Pairs(plan) => {
                Ok(plan.stats)
            }
        }
    }

    /// Where the pieces of `row` lie in their documents, from left to right.
    pub fn extents(&self, row: u64) -> Result<Vec<PieceExtent>> {
        let mut extents = Vec::new();
        self.for_each_piece(row, &mut |piece| {
            extents.push(piece.extent());
            Ok(())
        })?;
        Ok(extents)
    }

    /// Visits the pieces of `row` from left to right. None is empty.
    #[inline(always)]
    pub fn for_each_piece(
        &self,
        row: u64,
        visit: &mut dyn FnMut(Piece) -> Result<()>,
    ) -> Result<()> {
        check_index("row", row, self.size().0)?;
        match &self.arrangement {
            Arrangement::Stream(stream) => stream.pieces(&self.documents, row, visit),
            Arrangement::Padded(plan) => {
                padded::piece(&self.documents, &self.settings, plan.words(), row, visit)
            }
            Arrangement::BestFit(plan) => {
                best_fit::pieces(&self.documents, &self.settings, plan, row, visit)
            }
            Arrangement::Pairs(plan) => {
                pairs::piece(&self.documents, &self.settings, plan.words(), row, visit)
            }
        }
    }
}
