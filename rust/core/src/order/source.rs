//! Which row each draw from one source gives: the rest of its current pass, then whole passes.

use serde::Deserialize;

use super::{MixtureOrder, Shuffle};
use crate::{Error, Result};

/// Rows that were laid out together, and how many of them the pass had served when it last grew.
#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PassPart {
    pub rows: u64,
    pub taken: u64,
}

/// Where a source stands.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceCursor {
    /// Without one, rows keep their order.
    pub seed: Option<u64>,
    /// The source's number in a mixture.
    pub number: Option<u64>,
    /// See `Shuffle::new`.
    pub block: Option<u64>,
    /// See `Shuffle::with_window`.
    pub window: Option<u64>,
    /// How many passes came before the one of `parts`.
    pub passes: u64,
    /// The rows that this pass began with, then those of each append.
    pub parts: Vec<PassPart>,
    /// The rows of each later pass.
    pub rows: u64,
    /// The draws since `parts` were counted.
    pub drawn: u64,
}

impl SourceCursor {
    /// The first part has the key of a whole pass, so an append leaves its order as it was.
    fn shuffled(&self, pass: u64, part: usize, rows: u64, position: u64) -> u64 {
        let Some(seed) = self.seed else {
            return position;
        };
        let later_part = (part > 0).then_some(part as u64);
        let words = [seed, pass]
            .into_iter()
            .chain(self.number)
            .chain(later_part);
        Shuffle::new(rows, words, self.block)
            .with_window(self.window)
            .at(position)
    }
}

/// Its indices count the parts' rows end to end, and then, if there are several, a later pass's.
pub struct SourceOrder {
    cursor: SourceCursor,
    /// The first index of each part, and of a later pass.
    starts: Vec<u64>,
    /// The rows that the pass has left.
    left: u64,
    /// How the parts take turns, unless they come one after another.
    turns: Option<MixtureOrder>,
}

impl SourceOrder {
    pub fn new(cursor: SourceCursor) -> Result<Self> {
        let parts = &cursor.parts;
        let is_sound = parts.iter().all(|part| part.taken <= part.rows)
            && (parts.len() > 1 || parts.first().is_some_and(|only| only.rows == cursor.rows));
        if !is_sound || cursor.rows == 0 {
            return Err(Error::Argument("a source's rows do not add up".into()));
        }
        let mut starts = vec![0];
        for part in parts {
            starts.push(starts[starts.len() - 1] + part.rows);
        }
        if parts.len() == 1 {
            starts[1] = 0;
        }
        let rests: Vec<u64> = parts.iter().map(|part| part.rows - part.taken).collect();
        let left = rests.iter().sum();
        let take_turns = cursor.seed.is_some() && left > 0;
        let turns = take_turns.then(|| MixtureOrder::new(rests)).transpose()?;
        Ok(Self {
            cursor,
            starts,
            left,
            turns,
        })
    }

    /// How many indices it has.
    pub fn indices(&self) -> u64 {
        self.starts[self.cursor.parts.len()] + self.cursor.rows
    }

    /// The index that it gives `draw` draws after its cursor.
    pub fn at(&self, draw: u64) -> u64 {
        let (cursor, draw) = (&self.cursor, self.cursor.drawn + draw);
        if let Some(later) = draw.checked_sub(self.left) {
            let pass = cursor.passes + 1 + later / cursor.rows;
            let row = cursor.shuffled(pass, 0, cursor.rows, later % cursor.rows);
            return self.starts[cursor.parts.len()] + row;
        }
        let (number, before) = match &self.turns {
            Some(turns) => turns.at(draw),
            None => self.in_turn(draw),
        };
        let part = cursor.parts[number];
        self.starts[number] + cursor.shuffled(cursor.passes, number, part.rows, part.taken + before)
    }

    /// The part of a draw where they come one after another, and how often it was drawn before.
    fn in_turn(&self, mut draw: u64) -> (usize, u64) {
        let mut number = 0;
        for part in &self.cursor.parts {
            match draw.checked_sub(part.rows - part.taken) {
                Some(rest) => (number, draw) = (number + 1, rest),
                None => break,
            }
        }
        (number, draw)
    }

    /// At the cursor: how many passes lie before the last draw's, and the rows taken of its parts.
    pub fn progress(&self) -> (u64, Vec<u64>) {
        let cursor = &self.cursor;
        if let Some(last) = cursor.drawn.checked_sub(self.left + 1) {
            let passes = cursor.passes + 1 + last / cursor.rows;
            return (passes, vec![last % cursor.rows + 1]);
        }
        let mut taken: Vec<u64> = cursor.parts.iter().map(|part| part.taken).collect();
        if let Some(turns) = &self.turns {
            for (taken, draws) in taken.iter_mut().zip(turns.draws(cursor.drawn)) {
                *taken += draws;
            }
        } else {
            let (current, draws) = self.in_turn(cursor.drawn);
            for (number, taken) in taken.iter_mut().enumerate().take(current + 1) {
                *taken = match number < current {
                    true => cursor.parts[number].rows,
                    false => *taken + draws,
                };
            }
        }
        (cursor.passes, taken)
    }
}
