//! The keys of all earlier documents, in memory.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

use super::key_table::SECTIONS;
use super::seen::{Footprint, Seen};
use super::{Keys, Lookups, Repeat, Selection, Sieve};
use crate::base::control::Control;
use crate::{Error, Result};

/// A file of keys, which the caller has checked against its hash.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyFile {
    pub holdout: Option<usize>,
    pub name: String,
}

/// What came before a run, and how many bytes the keys may take.
#[derive(Default)]
pub struct Recall {
    pub folder: PathBuf,
    pub files: Vec<KeyFile>,
    pub memory: Option<u64>,
}

/// Half of what this machine has, or its container may use. None if the system does not say.
pub fn default_memory() -> Option<u64> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let allowed = system.cgroup_limits().map(|limits| limits.total_memory);
    Some(allowed.unwrap_or(system.total_memory()) / 2).filter(|&half| half > 0)
}

pub struct KnownKeys {
    seen: Arc<Seen>,
    /// Without dedup a holdout may repeat itself, so each tells its own hashes from the others'.
    own: Vec<Seen>,
    is_dedup: bool,
    footprint: Footprint,
    memory: Option<u64>,
}

impl KnownKeys {
    pub fn new(selection: &Selection, recall: &Recall, control: &Control) -> Result<Self> {
        let (footprint, holdouts) = (Footprint::default(), &selection.settings.holdout);
        let known = Self {
            seen: Arc::new(Seen::new(&footprint)),
            own: holdouts.iter().map(|_| Seen::new(&footprint)).collect(),
            is_dedup: selection.settings.dedup,
            footprint,
            memory: recall.memory,
        };
        let layout = selection.key_layout();
        let path_of = |file: &KeyFile| recall.folder.join(&file.name);
        let counts = recall
            .files
            .iter()
            .map(|it| layout.records_in(&path_of(it)));
        let counts: Vec<u64> = counts.collect::<Result<_>>()?;
        let in_each_section = counts.iter().sum::<u64>() / SECTIONS as u64;
        for index in 0..SECTIONS {
            (known.seen.section(index)).reserve(in_each_section, layout.bands());
        }
        let sieve = known.sieve();
        for (file, count) in recall.files.iter().zip(counts) {
            layout.read(&path_of(file), 0..count, control, |all_keys, _| {
                if known.is_dedup {
                    sieve.repeats(&sieve.enqueue(Lookups::of(all_keys)));
                } else {
                    for &keys in all_keys {
                        known.look_up(file.holdout, keys);
                    }
                }
            })?;
        }
        Ok(known)
    }

    /// For the main sources, once all holdouts have been looked up.
    pub fn sieve(&self) -> Sieve {
        Sieve::new(self.seen.clone(), self.is_dedup)
    }

    /// Also remembers the keys, if later documents are to be compared with them.
    pub fn look_up(&self, holdout: Option<usize>, keys: Keys) -> Repeat {
        let remembers = self.is_dedup || holdout.is_some();
        let mut repeat = self.seen.meet(keys.hash, keys.each_band(), remembers);
        if let Some(holdout) = holdout.filter(|_| !self.is_dedup) {
            let is_new = !repeat.is_copy;
            let own = self.own[holdout].meet(keys.hash, keys.each_band(), is_new);
            repeat.is_copy &= !own.is_copy;
        }
        repeat
    }

    pub fn check_memory(&self) -> Result<()> {
        match self.memory {
            Some(most) if self.footprint.bytes() > most => Err(Error::OverBudget),
            _ => Ok(()),
        }
    }
}
