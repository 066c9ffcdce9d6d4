//! Reads all of a shard's tokens and offsets, once.

use std::path::Path;

use sha2::{Digest, Sha256};

use super::scan::first_fault;
use crate::control::Control;
use crate::cpu::Isa;
use crate::error::Damage;
use crate::store::{self, DocumentsHash, ShardFiles};
use crate::token::{Dtype, Markers};
use crate::{Error, Result};

/// Small enough to still be in the cache when it is scanned.
const STEP_BYTES: usize = 1 << 17;

pub struct ShardCheck {
    pub files: ShardFiles,
    pub tokens_sha256: String,
    pub offsets_sha256: String,
    pub first_document: u64,
    pub dtype: Dtype,
    pub markers: Markers,
    pub vocab_size: u64,
}

/// Faults of structure come before checksums, because they can name a document.
pub fn verify_shard(check: &ShardCheck, control: &Control) -> Result<DocumentsHash> {
    let ShardCheck { files, dtype, .. } = check;
    let (tokens, offsets) = files.map(*dtype)?;
    let offsets_hold = store::to_hex(&Sha256::digest(&offsets)) == check.offsets_sha256;
    let damaged = |path: &Path, damage| Err(Error::damaged(path, damage));

    let (mut hasher, mut hash) = (Sha256::new(), DocumentsHash::default());
    let (mut hashed, mut at) = (0, 0);
    let offsets = offsets
        .as_chunks()
        .0
        .iter()
        .map(|&offset| u64::from_le_bytes(offset));
    for (number, (start, end)) in (0..).zip(offsets.clone().zip(offsets.skip(1))) {
        let document = check.first_document + number;
        let ends_right = if number + 1 == files.documents {
            end == files.tokens
        } else {
            end < files.tokens
        };
        if start != at || end <= start + check.markers.count() || !ends_right {
            return damaged(&files.offsets_path, Damage::Offsets { document });
        }
        at = end;
        let end = end as usize * dtype.bytes();
        // Hashing goes first: it is slow enough to hide the wait for memory.
        while hashed < end {
            let step = &tokens[hashed..tokens.len().min(hashed + STEP_BYTES)];
            control.check()?;
            control.advance(step.len() as u64, (step.len() / dtype.bytes()) as u64);
            hasher.update(step);
            hashed += step.len();
        }
        let stored = &tokens[start as usize * dtype.bytes()..end];
        match check.fault(stored, document) {
            Some(damage) if offsets_hold => return damaged(&files.tokens_path, damage),
            Some(_) => return damaged(&files.offsets_path, Damage::Offsets { document }),
            None => hash.push(DocumentsHash::of(stored)),
        }
    }
    if !offsets_hold {
        return damaged(&files.offsets_path, Damage::Checksum);
    }
    if store::to_hex(&hasher.finalize()) != check.tokens_sha256 {
        return damaged(&files.tokens_path, Damage::Checksum);
    }
    Ok(hash)
}

impl ShardCheck {
    fn fault(&self, stored: &[u8], document: u64) -> Option<Damage> {
        let (dtype, limit) = (self.dtype, self.vocab_size);
        // Maps are page-aligned, so the casts cannot fail.
        let outside = match dtype {
            Dtype::Uint16 => {
                first_fault::<u16>(Isa::best(), bytemuck::cast_slice(stored), limit, None)
            }
            Dtype::Uint32 => {
                first_fault::<u32>(Isa::best(), bytemuck::cast_slice(stored), limit, None)
            }
        };
        if let Some(position) = outside {
            let id = dtype.get(stored, position)?.into();
            return Some(Damage::Id {
                document,
                position: position as u64,
                id,
                limit,
            });
        }
        let last = stored.len() / dtype.bytes() - 1;
        let markers = [
            ("BOS", self.markers.bos, 0),
            ("EOS", self.markers.eos, last),
        ];
        let missing = markers
            .into_iter()
            .find(|&(_, id, at)| id.is_some() && dtype.get(stored, at) != id);
        missing.map(|(marker, ..)| Damage::Marker { document, marker })
    }
}
