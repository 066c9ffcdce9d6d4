//! The account of a finished part: all that a resume or a manifest needs of it.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Serialize, Serializer};

use super::narrowings::Narrowings;
use super::prepared::Prepared;
use super::tally::{SegmentRead, Tally};
use crate::base::error::BadRecord;
use crate::likeness::Hit;
use crate::read::Sign;
use crate::select::{Dealing, KeptCounts, Reason};
use crate::store::{Durability, ListedFile, ListedShard, sealed};
use crate::{Error, Result};

pub const RECEIPT_SUFFIX: &str = ".receipt";
pub const SURVEY_SUFFIX: &str = ".survey";

/// How many skipped records a receipt describes, and so a manifest.
pub const SKIPPED_EXAMPLES: usize = 5;

#[derive(Default, Serialize)]
pub struct Receipt {
    pub unit: u64,
    pub part: u64,
    pub is_last: bool,
    inputs: Vec<SegmentRead>,
    read: u64,
    dropped: BTreeMap<Reason, u64>,
    skipped: Vec<BadRecord>,
    signs: BTreeMap<Sign, Sighting>,
    /// These two are as in `Prepared`.
    valued_fields: u64,
    left_out_fields: u64,
    eos_texts: u64,
    documents_with_markers: u64,
    pub narrowings: Narrowings,
    /// By the name of their split.
    pub shards: BTreeMap<String, WrittenShard>,
    /// How many documents each passage of a benchmark has dropped.
    #[serde(serialize_with = "as_hit_counts")]
    hits: BTreeMap<Hit, u64>,
    dealing: Option<Dealing>,
    /// The keys that later documents are compared with. A survey has those of all that it may keep.
    pub keys: Option<ListedFile>,
    pub drops: Option<ListedFile>,
    /// A survey's receipt has these two, and no shards.
    pub survey: Option<Survey>,
    pub spool: Option<ListedFile>,
}

#[derive(Default, Serialize)]
pub struct Survey {
    /// The most that each split can get of the part.
    pub candidates: Vec<KeptCounts>,
    /// An error has cut it short.
    pub has_failed: bool,
}

#[derive(Serialize)]
struct HitCount {
    #[serde(flatten)]
    hit: Hit,
    documents: u64,
}

fn as_hit_counts<S: Serializer>(hits: &BTreeMap<Hit, u64>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(
        hits.iter()
            .map(|(&hit, &documents)| HitCount { hit, documents }),
    )
}

#[derive(Serialize)]
struct Sighting {
    first_source: u64,
    count: u64,
}

#[derive(Serialize)]
pub struct WrittenShard {
    pub listed: ListedShard,
    pub text_bytes: u64,
}

impl Receipt {
    /// What the names of the part's files start with.
    pub fn stem(&self) -> String {
        format!("{:06}-{:06}", self.unit, self.part)
    }

    pub fn file_name(&self) -> String {
        match self.survey {
            Some(_) => self.stem() + SURVEY_SUFFIX,
            None => self.stem() + RECEIPT_SUFFIX,
        }
    }

    /// Counts a block that `tally` has just entered.
    pub fn account(&mut self, block: &Prepared, tally: &Tally) {
        let so_far = tally.so_far();
        for &(_, sign) in &block.signs {
            let first = Sighting {
                first_source: so_far.source,
                count: 0,
            };
            self.signs.entry(sign).or_insert(first).count += 1;
        }
        self.valued_fields |= block.valued_fields;
        self.left_out_fields |= block.left_out_fields;
        // Only the furthest place in each source is kept.
        self.inputs.pop_if(|last| last.source == so_far.source);
        self.inputs.push(so_far);
        self.read += block.documents.len() as u64;
        for problem in block
            .problems
            .iter()
            .take(SKIPPED_EXAMPLES - self.skipped.len())
        {
            self.skipped.push(tally.describe(block, problem));
        }
        for (&reason, count) in &block.totals.dropped {
            *self.dropped.entry(reason).or_default() += count;
        }
        for &(_, hit) in &block.hits {
            *self.hits.entry(hit).or_default() += 1;
        }
        self.dealing = block.dealing;
        self.eos_texts += block.totals.eos_texts;
        self.documents_with_markers += block.totals.documents_with_markers;
    }

    /// The files that it lists must be synced by now.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let json = serde_json::to_vec(self).map_err(Error::internal)?;
        let path = folder.join(self.file_name());
        sealed::write(&path, &json, Durability::Expendable)
    }
}
