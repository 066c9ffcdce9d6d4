//! Which row of which source each position serves, from some position on.

use std::ops::Range;

use super::{MixtureOrder, SourceCursor, SourceOrder};
use crate::{Error, Result};

pub struct DrawOrder {
    mixture: MixtureOrder,
    pub sources: Vec<SourceOrder>,
    /// The position at which the sources stand at their cursors.
    origin: u64,
    /// How often these weights would have drawn each source before that.
    draws_before: Vec<u64>,
    /// The first index of each source, where all are counted end to end.
    starts: Vec<u64>,
}

impl DrawOrder {
    pub fn new(cursors: Vec<SourceCursor>, weights: Vec<u64>, origin: u64) -> Result<Self> {
        if cursors.len() != weights.len() {
            return Err(Error::Argument("each source needs a weight".into()));
        }
        let mixture = MixtureOrder::new(weights)?;
        let sources = cursors.into_iter().map(SourceOrder::new);
        let sources: Vec<_> = sources.collect::<Result<_>>()?;
        let mut starts = vec![0];
        for source in &sources {
            starts.push(starts[starts.len() - 1] + source.indices());
        }
        Ok(Self {
            draws_before: mixture.draws(origin),
            mixture,
            sources,
            origin,
            starts,
        })
    }

    /// The source at `position`, and the index that it gives there.
    pub fn at(&self, position: u64) -> Result<(usize, u64)> {
        if position < self.origin {
            let problem = format!("position {position} lies before this order begins");
            return Err(Error::Argument(problem));
        }
        let (source, draws) = self.mixture.at(position);
        let index = self.sources[source].at(draws - self.draws_before[source]);
        Ok((source, index))
    }

    /// The index at each position, with the sources' indices counted end to end.
    pub fn at_each(&self, positions: Range<u64>) -> Result<Vec<i64>> {
        positions
            .map(|position| {
                let (source, index) = self.at(position)?;
                Ok((self.starts[source] + index) as i64)
            })
            .collect()
    }
}
