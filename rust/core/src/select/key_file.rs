//! The keys by which documents are compared, and the files that hold them in the order read.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use bytemuck::{Pod, Zeroable};

use super::seen::memory_for;
use crate::base::control::Control;
use crate::likeness::{BANDS, Bands};
use crate::store::Origin;
use crate::{Error, Result};

const RECORDS_READ_AT_ONCE: u64 = 4096;
/// What a record has in place of bands. No band's key is even.
const NO_BANDS: Bands = [0; BANDS];

#[derive(Clone, Copy)]
pub struct Keys<'a> {
    pub hash: u128,
    /// Only under near dedup, and not for a very short text.
    pub bands: Option<&'a Bands>,
}

impl Keys<'_> {
    /// Each band's number and key.
    pub fn each_band(&self) -> impl Iterator<Item = (u8, u64)> {
        (0..).zip(self.bands.into_iter().flatten().copied())
    }
}

/// How every record starts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RecordStart {
    hash: [u8; 16],
    origin: Origin,
}

/// The form of one pack's records.
#[derive(Clone, Copy)]
pub struct KeyLayout {
    pub has_bands: bool,
}

impl KeyLayout {
    /// How many bands each record has.
    pub fn bands(self) -> usize {
        if self.has_bands { BANDS } else { 0 }
    }

    pub fn record_bytes(self) -> u64 {
        (size_of::<RecordStart>() + self.bands() * size_of::<u64>()) as u64
    }

    /// What the keys of so many documents take, in tables that were made for them.
    pub fn memory_for(self, documents: u64) -> u64 {
        memory_for::<u128>(documents) + memory_for::<u64>(documents * self.bands() as u64)
    }

    pub fn push(self, keys: Keys, origin: Origin, out: &mut Vec<u8>) {
        let hash = keys.hash.to_le_bytes();
        out.extend(bytemuck::bytes_of(&RecordStart { hash, origin }));
        if self.has_bands {
            out.extend(bytemuck::bytes_of(keys.bands.unwrap_or(&NO_BANDS)));
        }
    }

    pub fn records_in(self, path: &Path) -> Result<u64> {
        Ok(path.metadata().map_err(Error::io(path))?.len() / self.record_bytes())
    }

    /// Hands those `records` of a file to `visit`, a few thousand at a time. The file is not
    /// mapped, because its pages would count as the pack's memory.
    pub fn read(
        self,
        path: &Path,
        records: Range<u64>,
        control: &Control,
        mut visit: impl FnMut(&[Keys], &[Origin]),
    ) -> Result<()> {
        let mut file = File::open(path).map_err(Error::io(path))?;
        let start = SeekFrom::Start(records.start * self.record_bytes());
        file.seek(start).map_err(Error::io(path))?;
        let record_words = self.record_bytes() as usize / size_of::<u64>();
        let mut words = Vec::<u64>::new();
        for first in records.clone().step_by(RECORDS_READ_AT_ONCE as usize) {
            control.check()?;
            let count = RECORDS_READ_AT_ONCE.min(records.end - first);
            words.resize(count as usize * record_words, 0);
            let outcome = file.read_exact(bytemuck::cast_slice_mut(&mut words));
            outcome.map_err(Error::io(path))?;
            let (keys, origins): (Vec<_>, Vec<_>) = words.chunks(record_words).map(parsed).unzip();
            visit(&keys, &origins);
        }
        Ok(())
    }
}

fn parsed(record: &[u64]) -> (Keys<'_>, Origin) {
    let (start, bands) = record.split_at(size_of::<RecordStart>() / size_of::<u64>());
    let start: &RecordStart = bytemuck::from_bytes(bytemuck::cast_slice(start));
    let keys = Keys {
        hash: u128::from_le_bytes(start.hash),
        bands: bands.first_chunk().filter(|&bands| *bands != NO_BANDS),
    };
    (keys, start.origin)
}
