//! Writes the drop log: a line of JSON for each document that the parts have dropped.

use std::collections::HashMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::drops::{Dropped, Grounds};
use crate::base::control::Control;
use crate::likeness::Benchmarks;
use crate::select::{KeyLayout, Reason};
use crate::store::{Durability, FrameReader, Origin, Staged};
use crate::{Error, Result};

/// What a drop takes while it waits for its match, with the room that a list and a map leave.
const WAITING_BYTES: u64 = 256;
/// Each batch of drops costs a reading of the keys, so a tiny budget does not shrink it further.
const LEAST_WAITING: u64 = 1 << 16;

/// A file of drops or of keys, with what is to be added to its origins.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OffsetFile {
    name: String,
    source_offset: u64,
    line_offset: u64,
}

impl OffsetFile {
    fn placed(&self, origin: Origin) -> Origin {
        Origin {
            source: origin.source + self.source_offset,
            line: origin.line + self.line_offset,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DropLog {
    /// The names of all the bale's sources.
    sources: Vec<String>,
    /// Both are in the order read.
    drops: Vec<OffsetFile>,
    keys: Vec<OffsetFile>,
    memory: u64,
}

#[derive(Serialize)]
struct LoggedDrop<'a> {
    source: &'a str,
    line: u64,
    reason: Reason,
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    matched: Option<LoggedMatch<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'a str>,
}

#[derive(Serialize)]
struct LoggedMatch<'a> {
    source: &'a str,
    line: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    passage: Option<String>,
}

/// The first document to have each key.
type Firsts = HashMap<u128, Origin, foldhash::fast::RandomState>;

struct LogWriter<'a> {
    log: &'a DropLog,
    path: &'a Path,
    folder: &'a Path,
    layout: KeyLayout,
    benchmarks: Option<&'a Benchmarks>,
    control: &'a Control,
    out: Staged,
}

impl DropLog {
    /// The file at `path` is whole or as it was. The others are in `folder`. `control` counts lines.
    pub fn write(
        &self,
        path: &Path,
        folder: &Path,
        layout: KeyLayout,
        benchmarks: Option<&Benchmarks>,
        control: &Control,
    ) -> Result<()> {
        let mut writer = LogWriter {
            log: self,
            path,
            folder,
            layout,
            benchmarks,
            control,
            out: Staged::beside(path).map_err(naming(path))?,
        };
        let most_waiting = (self.memory / WAITING_BYTES).max(LEAST_WAITING) as usize;
        let mut waiting = Vec::new();
        for file in &self.drops {
            let mut reader = FrameReader::open(&folder.join(&file.name))?;
            while !reader.is_at_end()? {
                for mut dropped in reader.read::<Vec<Dropped>>()? {
                    dropped.origin = file.placed(dropped.origin);
                    waiting.push(dropped);
                }
                if waiting.len() >= most_waiting {
                    writer.write_all(&waiting)?;
                    waiting.clear();
                }
            }
        }
        writer.write_all(&waiting)?;
        (writer.out.finish(path, Durability::Synced)).map_err(naming(path))
    }
}

/// The log has a random name until it is whole, and that would mean nothing to the user.
fn naming(log: &Path) -> impl FnOnce(Error) -> Error {
    move |error| match error {
        Error::Io { source, .. } => Error::io(log)(source),
        other => other,
    }
}

impl LogWriter<'_> {
    fn write_all(&mut self, drops: &[Dropped]) -> Result<()> {
        let (firsts, mut line) = (self.firsts_for(drops)?, Vec::new());
        for dropped in drops {
            self.control.check()?;
            line.clear();
            serde_json::to_writer(&mut line, &self.logged(dropped, &firsts))
                .map_err(Error::internal)?;
            line.push(b'\n');
            self.out.write(&line).map_err(naming(self.path))?;
            self.control.advance(1, 0);
        }
        Ok(())
    }

    fn firsts_for(&self, drops: &[Dropped]) -> Result<Firsts> {
        let mut sought = foldhash::HashSet::default();
        for dropped in drops {
            if let Some(Grounds::Key(key)) = dropped.grounds {
                sought.insert(key);
            }
        }
        let mut firsts = Firsts::default();
        for file in &self.log.keys {
            if sought.is_empty() {
                break;
            }
            let path = self.folder.join(&file.name);
            let records = 0..self.layout.records_in(&path)?;
            (self.layout).read(&path, records, self.control, |all_keys, origins| {
                for (keys, &origin) in all_keys.iter().zip(origins) {
                    let bands = keys.each_band().map(|(_, key)| u128::from(key));
                    for key in bands.chain([keys.hash]).filter(|key| sought.remove(key)) {
                        firsts.insert(key, file.placed(origin));
                    }
                }
            })?;
        }
        Ok(firsts)
    }

    fn name_of(&self, origin: Origin) -> &str {
        let name = self.log.sources.get(origin.source as usize);
        name.map_or("", String::as_str)
    }

    fn logged<'s>(&'s self, dropped: &'s Dropped, firsts: &Firsts) -> LoggedDrop<'s> {
        let (mut matched, mut cause) = (None, None);
        match &dropped.grounds {
            Some(Grounds::Key(key)) => {
                matched = firsts.get(key).map(|&first| LoggedMatch {
                    source: self.name_of(first),
                    line: first.line,
                    passage: None,
                });
            }
            Some(Grounds::Passage(hit)) => {
                let provenance = self.benchmarks.map(|it| it.provenance(*hit));
                matched = provenance.map(|provenance| LoggedMatch {
                    source: provenance.source,
                    line: provenance.line,
                    passage: Some(provenance.passage),
                });
            }
            Some(Grounds::Problem(problem)) => cause = Some(&**problem),
            None => {}
        }
        LoggedDrop {
            source: self.name_of(dropped.origin),
            line: dropped.origin.line,
            reason: dropped.reason,
            matched,
            cause,
        }
    }
}
