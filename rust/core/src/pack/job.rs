//! What one call into the pipeline is to do.

use serde::Deserialize;

use crate::base::settings::{OnError, PackSettings};
use crate::read::{Extent, Reading, Segment};
use crate::select::Selection;
use crate::store::SideFiles;
use crate::{Error, Result};

/// Each unit that is open may have a shard for each split, and each of those holds three files and
/// their chunks. There can be this many, or one for each thread.
const MOST_OPEN_SHARDS: usize = 64;

/// A set of fields is the bits of one word.
const MAX_FIELDS: usize = 64;

/// The settings, and all that follows from them.
#[derive(Deserialize)]
#[serde(try_from = "PackSettings")]
pub struct Recipe {
    pub reading: Reading,
    pub selection: Selection,
}

impl TryFrom<PackSettings> for Recipe {
    type Error = Error;

    fn try_from(settings: PackSettings) -> Result<Self> {
        let mut reading = Reading::new(&settings)?;
        let selection = Selection::new(settings, &mut reading)?;
        if reading.text_fields == 0 || reading.fields.len() > MAX_FIELDS {
            return Err(Error::Argument(format!(
                "--field needs a name, and with --where and --keep may name up to {MAX_FIELDS}"
            )));
        }
        Ok(Self { reading, selection })
    }
}

impl Recipe {
    pub fn settings(&self) -> &PackSettings {
        &self.selection.settings
    }

    pub fn side_files(&self) -> SideFiles<'_> {
        SideFiles {
            mask: self.reading.ingredients.is_some(),
            pairs: self.settings().preference,
            columns: &self.settings().keep,
        }
    }

    pub fn most_open_units(&self, threads: usize) -> usize {
        let most_shards = MOST_OPEN_SHARDS.max(threads);
        most_shards.div_ceil(self.selection.splits.len())
    }

    pub fn skips_errors(&self) -> bool {
        self.settings().on_error == OnError::Skip
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    #[serde(rename = "settings")]
    pub recipe: Recipe,
    pub units: Vec<Unit>,
    /// The size that the plan cut units to.
    pub unit_bytes: u64,
    pub threads: usize,
    /// Plain text that is full of this was meant to be divided at it.
    pub eos_text: Option<String>,
    /// Whether each part is to list the documents that it drops.
    pub logs_drops: bool,
}

impl Job {
    /// A unit starts new shards, and leaves a receipt, after reading this much. The extra block
    /// keeps a unit that was cut to size from rolling over for its last few lines.
    pub fn part_bytes(&self) -> u64 {
        self.unit_bytes + self.recipe.reading.block_bytes as u64
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unit {
    pub index: u64,
    pub holdout: Option<usize>,
    pub segments: Vec<Segment>,
    /// The number of the first part still to write.
    pub first_part: u64,
    pub resume: Option<Resume>,
    /// The number of the part before which a survey pauses. Only a job's last unit may have one.
    pub pause_at: Option<u64>,
}

/// How much of a unit's first segment the finished parts hold.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resume {
    pub extent: Extent,
    pub lines: u64,
}
