//! Runs the units of a plan: reads, prepares, selects and hands the blocks on in order.

mod parts;
mod prepare;
mod sample;
mod schedule;
mod survey;
mod tally;
mod worker;

use std::path::Path;

use serde::Deserialize;

pub use survey::decide_surveyed;

use self::prepare::Prepared;
use crate::control::Control;
use crate::encode::{Tokenizer, Unencodable};
use crate::read::{Block, Extent, Opener, Reader, Reading, Segment};
use crate::select::{Judge, Progress, Selection, Selector};
use crate::token::{Dtype, Markers};
use crate::{Error, Result};

#[derive(Deserialize)]
pub struct Job {
    pub units: Vec<Unit>,
    pub reading: Reading,
    pub selection: Selection,
    pub markers: Markers,
    /// Plain text that is full of this was meant to be divided at it.
    pub eos_text: Option<String>,
    pub dtype: Dtype,
    pub transform: bool,
    pub skip_errors: bool,
    /// A unit starts new shards, and leaves a receipt, after reading this much.
    pub part_bytes: u64,
    pub threads: usize,
}

#[derive(Deserialize)]
pub struct Unit {
    pub index: u64,
    pub holdout: Option<usize>,
    pub segments: Vec<Segment>,
    /// The number of the first part still to write.
    pub first_part: u64,
    /// How much of the first segment the finished parts hold.
    pub resume: Option<Resume>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Resume {
    #[serde(flatten)]
    pub extent: Extent,
    pub lines: u64,
}

/// What the embedding program does for the pipeline, a block at a time.
pub trait Host: Opener {
    /// The results up to the first text that fails, and then its error.
    fn transform(&self, texts: &[&str]) -> Result<(Vec<Option<String>>, Option<Error>)>;
    /// Used when the engine has refused the tokenizer.
    fn encode(&self, texts: &[&str]) -> Result<Vec<Result<Vec<u32>, Unencodable>>>;
}

#[derive(Clone, Copy)]
pub enum Encoding<'a> {
    Native(&'a Tokenizer),
    ByHost,
    /// Documents stay text, for a tokenizer that is yet to be trained.
    Text,
}

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub job: &'a Job,
    pub host: &'a dyn Host,
    pub encoding: Encoding<'a>,
    pub control: &'a Control,
}

/// Where the blocks of each unit go, in order.
trait Sink: Sync {
    fn open<'s>(&'s self, unit: &'s Unit) -> Result<Box<dyn UnitSink + 's>>;
}

trait UnitSink: Send {
    fn write(&mut self, block: &Prepared) -> Result<()>;
}

impl Run<'_> {
    /// Writes shards and receipts into `folder`, going on from `progress`.
    pub fn pack(self, folder: &Path, progress: Progress) -> Result<()> {
        parts::write_parts(self, folder, self.selector(folder, progress)?)
    }

    /// Like `pack` for one unit, with the verdicts that `decide_surveyed` left for it.
    pub fn pack_decided(self, folder: &Path, survey: &Path) -> Result<()> {
        parts::write_parts(self, folder, Some(Box::new(survey::Decided::load(survey)?)))
    }

    /// Writes what the ordered step must know of one unit's documents.
    pub fn survey(self, survey: &Path) -> Result<()> {
        survey::write_survey(self, survey)
    }

    /// The kept train texts in order, or as even a sample of them as fits `most_bytes`.
    pub fn sample(self, most_bytes: usize) -> Result<Vec<String>> {
        sample::collect(
            self,
            self.selector(Path::new(""), Progress::default())?,
            most_bytes,
        )
    }

    fn selector(self, folder: &Path, progress: Progress) -> Result<Option<Box<dyn Judge>>> {
        let selection = &self.job.selection;
        let new = || Ok(Box::new(Selector::new(selection.clone(), folder, progress)?) as _);
        selection.is_ordered().then(new).transpose()
    }
}

/// Whether `segment` still has the bytes that an earlier run read.
pub fn is_unchanged(
    segment: &Segment,
    reading: &Reading,
    known: &Extent,
    opener: &dyn Opener,
    control: &Control,
) -> Result<bool> {
    Reader::open(segment, reading, opener, control)?.catch_up(known, &mut Block::default(), control)
}
