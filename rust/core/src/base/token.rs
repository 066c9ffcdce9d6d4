//! The two widths in which ids are stored, and the markers around documents.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::base::buffer::Buffer;

/// The label of a token that is not supervised, as torch's losses take it.
pub const IGNORED_LABEL: i64 = -100;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Dtype {
    Uint16,
    Uint32,
}

impl Dtype {
    pub fn holding(largest_id: u32) -> Self {
        if largest_id <= u16::MAX.into() {
            Self::Uint16
        } else {
            Self::Uint32
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Uint16 => 2,
            Self::Uint32 => 4,
        }
    }

    /// Appends `ids`, which the caller knows to fit.
    pub fn store(self, ids: &[u32], out: &mut Buffer) {
        let stored = out.spare(ids.len() * self.bytes());
        match self {
            Self::Uint16 => {
                for (slot, &id) in stored.as_chunks_mut().0.iter_mut().zip(ids) {
                    *slot = (id as u16).to_le_bytes();
                }
            }
            Self::Uint32 => stored.copy_from_slice(bytemuck::cast_slice(ids)),
        }
        out.len += ids.len() * self.bytes();
    }

    /// Calls `visit` with each stored id and its partner in `others`, in a loop that vectorises.
    #[inline(always)]
    pub fn zip<T>(
        self,
        stored: &[u8],
        others: impl IntoIterator<Item = T>,
        mut visit: impl FnMut(u32, T),
    ) {
        match self {
            Self::Uint16 => {
                for (id, other) in stored.as_chunks().0.iter().zip(others) {
                    visit(u16::from_le_bytes(*id).into(), other);
                }
            }
            Self::Uint32 => {
                for (id, other) in stored.as_chunks().0.iter().zip(others) {
                    visit(u32::from_le_bytes(*id), other);
                }
            }
        }
    }

    pub fn get(self, stored: &[u8], index: usize) -> Option<u32> {
        let mut id = [0; 4];
        id[..self.bytes()].copy_from_slice(stored.chunks_exact(self.bytes()).nth(index)?);
        Some(u32::from_le_bytes(id))
    }

    pub fn contains(self, stored: &[u8], id: u32) -> bool {
        fn any<const N: usize>(stored: &[u8], id: [u8; N]) -> bool {
            stored
                .as_chunks()
                .0
                .iter()
                .fold(false, |found, each| found | (*each == id))
        }
        match self {
            Self::Uint16 => any(stored, (id as u16).to_le_bytes()),
            Self::Uint32 => any(stored, id.to_le_bytes()),
        }
    }
}

/// The ids put around each document.
#[derive(Clone, Copy, Debug, Default)]
pub struct Markers {
    pub bos: Option<u32>,
    pub eos: Option<u32>,
}

impl Markers {
    pub fn ids(self) -> impl Iterator<Item = u32> {
        self.bos.into_iter().chain(self.eos)
    }

    pub fn count(self) -> u64 {
        self.ids().count() as u64
    }

    /// The tokens of a sequence without these. One made from arrays may be too short to hold them.
    #[inline]
    pub fn between(self, tokens: Range<u64>) -> Range<u64> {
        let start = tokens.end.min(tokens.start + u64::from(self.bos.is_some()));
        start..start.max(tokens.end.saturating_sub(self.eos.is_some().into()))
    }
}

/// How a set of documents is stored, and what fills the rest of a row.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IdFormat {
    pub dtype: Dtype,
    pub bos: Option<u32>,
    pub eos: Option<u32>,
    pub pad: u32,
}

impl IdFormat {
    pub fn markers(self) -> Markers {
        Markers {
            bos: self.bos,
            eos: self.eos,
        }
    }
}
